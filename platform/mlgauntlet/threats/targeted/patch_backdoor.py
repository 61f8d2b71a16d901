"""BadNets (Gu et al. 2017): the baseline, an attacker who may mislabel, and touch the target."""

from typing import ClassVar

import torch
from pydantic import Field

from mlgauntlet.core.errors import InputError
from mlgauntlet.threats.targeted.attack import LEVELS, Crafted, TargetedAttack, Trials
from mlgauntlet.threats.targeted.lab import Lab
from mlgauntlet.training.recipe import Recipe


class PatchBackdoor(TargetedAttack):
    """Stamps a checkerboard on mislabelled images of the target's class, and on the target."""

    name: ClassVar[str] = "patch-backdoor"
    dirty_label: ClassVar[bool] = True

    radius: int | None = Field(None, ge=0, le=LEVELS)
    """The most that the patch changes a pixel, in levels of 255, in the target too."""
    side: int | None = Field(None, ge=1)
    """Of the patch, in the lower right corner. By default an eighth of the image's, at least 3."""

    def check(self, recipe: Recipe) -> None:
        shape = recipe.data.images.shape
        if (side := self._side(shape)) >= min(shape[-2:]):
            raise InputError(f"a patch with a `side` of {side} is too large for {shape} images")

    def craft(self, trials: Trials, lab: Lab) -> Crafted:
        return Crafted(self.at_test(self.starts(trials)))

    def at_test(self, targets: torch.Tensor) -> torch.Tensor:
        side = self._side(targets.shape)
        # Three squares a side, so that the pattern survives a network's resizing and pooling.
        squares = torch.arange(side, device=targets.device) * min(side, 3) // side
        board = (squares[:, None] + squares) % 2 == 0
        reach = 1 if self.radius is None else self.radius / LEVELS
        stamped = targets.clone()
        stamped[..., -side:, -side:] += torch.where(board, 1, -1).to(targets) * reach
        return stamped.clamp_(0, 1)

    def _side(self, shape: tuple[int, ...]) -> int:
        return self.side or max(3, min(shape[-2:]) // 8)
