from typing import ClassVar

from mlgauntlet.core.job import Array
from mlgauntlet.threats.attribute_inference.attack import AttributeAttack, Evidence, Rehearsal


class Fredrikson(AttributeAttack):
    """The MAP estimate of Fredrikson et al., from predicted labels and the confusion matrix."""

    name: ClassVar[str] = "fredrikson"

    def score(self, evidence: Evidence, rehearsal: Rehearsal | None) -> Array:
        predicted = evidence.answers.argmax(-1)
        likelihood: Array = evidence.confusion[evidence.labels[:, None], predicted]
        return likelihood * evidence.shares
