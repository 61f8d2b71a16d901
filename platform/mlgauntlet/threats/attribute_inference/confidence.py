from typing import ClassVar

import numpy as np

from mlgauntlet.core.job import Array
from mlgauntlet.threats.attribute_inference.attack import AttributeAttack, Evidence, Rehearsal


class Confidence(AttributeAttack):
    """The value with the surest right answer, or else the least sure wrong one (Mehnaz et al.)."""

    name: ClassVar[str] = "confidence"

    def score(self, evidence: Evidence, rehearsal: Rehearsal | None) -> Array:
        is_right = evidence.answers.argmax(-1) == evidence.labels[:, None]
        confidence = np.exp(evidence.answers.max(-1))
        return np.asarray(np.where(is_right, confidence, -confidence))
