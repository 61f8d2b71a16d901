"""Bullseye Polytope (Aghakhani et al. 2021): minimize ‖f(t) − mean_j f(x_j)‖ / ‖f(t)‖.

The target then lies amid its poisons, so a linear head that fits them all gives it their label.

Departures: the steps are those of `fast-collision`, in place of plain Adam; and it crafts on the
last features of one network, with no ensemble or dropout.
"""

from typing import ClassVar

import torch
from pydantic import Field

from mlgauntlet.threats.targeted.attack import LEVELS, Trials
from mlgauntlet.threats.targeted.descent import Descent, Objective, features_of
from mlgauntlet.threats.targeted.lab import Lab
from mlgauntlet.threats.targeted.summing import summed


class Bullseye(Descent):
    """Moves the mean of a trial's poisons' features onto the target's."""

    name: ClassVar[str] = "bullseye"

    radius: int | None = Field(8, ge=0, le=LEVELS)
    """The most that a pixel may differ from the base's, in levels of 255. Null for no limit."""
    steps: int = Field(500, ge=1, le=100_000)
    """The most that a trial takes."""
    tolerance: float = Field(0.0, ge=0)
    """Stop when the mean misses the target's features by this share of their length."""

    def objective(self, lab: Lab) -> Objective:
        extractor = lab.extractor(self.half, soft=True)

        def total(poisons: torch.Tensor) -> torch.Tensor:
            return features_of(poisons, extractor).sum(1)

        def miss(poisons: torch.Tensor, trials: Trials) -> torch.Tensor:
            centres = summed(total, poisons, lab.images_per_pass, dim=1) / poisons.shape[1]
            shares: torch.Tensor = (centres - trials.goals).norm(dim=1) / trials.goals.norm(dim=1)
            return shares

        return miss

    def enough(self, trials: Trials, lab: Lab) -> torch.Tensor:
        return super().enough(trials, lab) + self.tolerance
