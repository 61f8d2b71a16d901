"""What an attack is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mlgauntlet.core.component import Component
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices


@dataclass(frozen=True)
class Evidence:
    """All that the attacker knows of one model and some records."""

    answers: Array
    """`[records, values, classes]`: log-probabilities, with the column set to each value."""
    labels: Indices
    imputed: Array
    """`[records, values]`: the imputer's probabilities, from the other columns and the label."""
    shares: Array
    """`[values]`: how common each is among the attacker's own records."""
    confusion: Array
    """`[labels, classes]`: how often the model gives its members each answer, as published."""

    @property
    def of_label(self) -> Array:
        """`[records, values]`: the log-probability of each record's true label."""
        return self.answers[np.arange(len(self.labels)), :, self.labels]


class Rehearsal(NamedTuple):
    """The members of the attacker's own shadow model, whose hidden `values` it knows."""

    evidence: Evidence
    values: Indices


class AttributeAttack(Component):
    kind: ClassVar[str] = "attribute attack"
    package: ClassVar[str] = "mlgauntlet.threats.attribute_inference"

    adaptive: ClassVar[bool] = False
    """It is given a rehearsal, on a shadow that has the target's defenses."""

    @abstractmethod
    def score(self, evidence: Evidence, rehearsal: Rehearsal | None) -> Array:
        """`[records, values]`. The highest is the guess, and a tie goes to the commoner value."""
