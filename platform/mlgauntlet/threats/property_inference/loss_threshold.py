from typing import ClassVar

import numpy as np

from mlgauntlet.core.job import Array
from mlgauntlet.threats.property_inference.attack import PropertyAttack, Shadows, logarithms


class LossThreshold(PropertyAttack):
    """A threshold on the loss of one group of probes, after Suri and Evans's threshold test.

    The shadows choose among the probes with the value, those without, and the gap between them.
    """

    name: ClassVar[str] = "loss-threshold"

    def score(self, shadows: Shadows, answers: Array) -> Array:
        def losses(answers: Array) -> Array:
            """`[models, 3]`"""
            each = -logarithms(answers[:, np.arange(len(shadows.labels)), shadows.labels])
            having, lacking = (
                each[:, shadows.has_value].mean(1),
                each[:, ~shadows.has_value].mean(1),
            )
            return np.column_stack([having, lacking, having - lacking])

        own = losses(shadows.answers)
        first, second = own[~shadows.is_second], own[shadows.is_second]
        separation = (second.mean(0) - first.mean(0)) / (own.std(0) + 1e-12)
        threshold = (first.mean(0) + second.mean(0)) / 2
        scores: Array = (losses(answers) - threshold) * separation
        return scores[:, np.abs(separation).argmax()]
