"""An extractor and attacks as a user would write them."""

import torch
from torch import nn

from mlgauntlet.threats.targeted.attack import Crafted, TargetedAttack


def wide():
    """More features than training records, which lets a linear victim fit any poison."""
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 800), nn.Hardshrink(0.2))


class Copy(TargetedAttack):
    """The target itself, which only the radius stands in the way of."""

    def craft(self, trials, lab):
        return Crafted(trials.targets[:, None].expand_as(trials.bases))


class BreaksOnOdd(Copy):
    def craft(self, trials, lab):
        poisons = super().craft(trials, lab).poisons.clone()
        poisons[trials.numbers % 2 == 1] = torch.nan
        return Crafted(poisons)


class Swap(Copy):
    """A trigger that flips the clean model too."""

    def at_test(self, targets):
        return targets.roll(3, -1)


class TooFew(TargetedAttack):
    def craft(self, trials, lab):
        return Crafted(trials.bases[:1])
