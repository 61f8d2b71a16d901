"""What an attack is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlgauntlet.core.component import Component
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices

LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Shadows:
    """The attacker's own models, and the probes that every model is asked about."""

    answers: Array
    """`[models, probes, classes]`: probabilities."""
    is_second: Array
    """`[models]`: which were trained at the second ratio."""
    labels: Indices
    """`[probes]`"""
    has_value: Array
    """`[probes]`: which are of the category whose share is in question."""


class PropertyAttack(Component):
    kind: ClassVar[str] = "property attack"
    package: ClassVar[str] = "mlgauntlet.threats.property_inference"

    @abstractmethod
    def score(self, shadows: Shadows, answers: Array) -> Array:
        """From the victims' answers, a score each. Above zero means the second ratio.

        A victim is judged alone: an attacker who meets one model has no others to rank it among.
        """


def logarithms(answers: Array) -> Array:
    """Finite, even where a defense rounds a probability to zero."""
    return np.asarray(np.log(answers.clip(LEAST_PROBABILITY)))
