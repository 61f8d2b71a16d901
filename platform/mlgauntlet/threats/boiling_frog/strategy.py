"""What happens to the records of one class, round after round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch

from mlgauntlet.core.component import Component


@dataclass(frozen=True)
class Turn:
    """All that the attacker knows in one round. Points are in a model's units."""

    centroid: torch.Tensor
    """Of the records of its class that the learner now holds."""
    goal: torch.Tensor
    rehearse: Callable[[torch.Tensor], float]
    """The share of this round's poisons that the filter would accept at a point."""


class Strategy(Component):
    kind: ClassVar[str] = "boiling-frog attack"
    package: ClassVar[str] = "mlgauntlet.threats.boiling_frog"

    adaptive: ClassVar[bool] = False
    """It rehearses with the filter."""

    def poison(self, turn: Turn) -> torch.Tensor | None:
        """The point at which this round's poisons lie."""
        return None

    def drift(self, progress: float) -> float:
        """The share of the way to the goal that the class itself has gone by now."""
        return 0.0

    @property
    def plants(self) -> bool:
        return type(self).poison is not Strategy.poison
