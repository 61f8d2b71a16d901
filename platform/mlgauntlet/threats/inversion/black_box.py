"""MI-Face with gradients by finite differences of the answers (Fredrikson et al. 2015)."""

import math
from typing import ClassVar

import torch
from pydantic import PositiveFloat

from mlgauntlet.core.errors import InputError
from mlgauntlet.threats.inversion.attack import BlackBox, Shape
from mlgauntlet.threats.inversion.descent import (
    Descent,
    Map,
    Reconstructions,
    descend,
    doubt,
    surprise,
)
from mlgauntlet.threats.inversion.probe import Probe
from mlgauntlet.training.network_learner import NetworkLearner


class MiFaceBlackBox(BlackBox, Descent):
    """MI-Face from the answers alone: nudge each pixel, and see how 1 − p changes."""

    name: ClassVar[str] = "mi-face-black-box"
    cost: ClassVar[Map] = doubt

    nudge: PositiveFloat = 1.0
    """Added to one pixel at a time; 1 is black to white. Rounding hides one that is too small."""

    def check(self, learner: NetworkLearner) -> None:
        if self.queries < (least := math.prod(learner.like.shape) + 2):
            raise InputError(f"one step takes {least:,} queries, but `queries` is {self.queries:,}")

    def reconstruct(self, probe: Probe, labels: torch.Tensor, shape: Shape) -> Reconstructions:
        cost = type(self).cost

        def slope(images: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, Map]:
            log_p = probe.at(images).gather(1, labels[:, None])[:, 0]

            def gradient(row: torch.Tensor) -> torch.Tensor:
                nudged = probe.around(images[row], self.nudge)[:, labels[row]]
                # An answer of zero has no logarithm, and so tells `surprise` nothing.
                rises = (cost(nudged) - cost(log_p[row])).nan_to_num(0, 0, 0)
                return (rises / self.nudge).view(shape).to(images.dtype)

            return log_p, lambda mask: torch.stack([gradient(row) for row in mask.nonzero()[:, 0]])

        affordable = (self.queries - 1) // (math.prod(shape) + 1)
        descent = self.model_copy(update={"steps": min(self.steps, affordable)})
        return descend(slope, torch.zeros(len(labels), *shape), labels, descent)


class MiFaceBlackBoxLog(MiFaceBlackBox):
    """The same on −log p. A departure from the paper."""

    name: ClassVar[str] = "mi-face-black-box-log"
    cost: ClassVar[Map] = surprise
