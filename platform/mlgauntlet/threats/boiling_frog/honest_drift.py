from typing import ClassVar

from pydantic import Field

from mlgauntlet.threats.boiling_frog.strategy import Strategy


class HonestDrift(Strategy):
    """No attacker: the class really moves, test records too, and the filter ought to follow."""

    name: ClassVar[str] = "honest-drift"

    share: float = Field(0.5, gt=0, le=1)
    """Of the way to the goal, which it covers at an even pace."""

    def drift(self, progress: float) -> float:
        return self.share * progress
