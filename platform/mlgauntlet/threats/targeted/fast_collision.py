"""Poison Frogs' collision (Shafahi et al. 2018), reached in far fewer steps.

It minimizes ‖f(x) − f(t)‖ within an ℓ∞ ball, not under a penalty, and by Adam. The gradient passes
each ReLU by a smooth slope, so that it also sees the units that a step would turn on.
"""

from typing import ClassVar

import torch
from pydantic import Field

from mlgauntlet.threats.targeted.attack import Crafted, Trials
from mlgauntlet.threats.targeted.descent import Descent, Objective, features_of
from mlgauntlet.threats.targeted.lab import Lab


class FastCollision(Descent):
    """Moves each poison's features onto the target's, by Adam."""

    name: ClassVar[str] = "fast-collision"

    closeness: float = Field(0.45, ge=0)
    """Stop at this share of the distance from the target to its nearest clean training record."""

    def craft(self, trials: Trials, lab: Lab) -> Crafted:
        return super().craft(trials.singly(), lab)

    def objective(self, lab: Lab) -> Objective:
        extractor = lab.extractor(self.half, soft=True)

        def distance(poisons: torch.Tensor, trials: Trials) -> torch.Tensor:
            gap = features_of(poisons, extractor)[:, 0] - trials.goals
            lengths: torch.Tensor = torch.linalg.vector_norm(gap, dim=1)
            return lengths

        return distance

    def enough(self, trials: Trials, lab: Lab) -> torch.Tensor:
        """A victim parts poison from target more readily the closer the target's neighbours are."""
        return self.closeness * torch.cdist(trials.goals, lab.clean_features).amin(1)
