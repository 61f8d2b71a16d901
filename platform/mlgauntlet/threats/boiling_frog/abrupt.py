from typing import ClassVar

import torch

from mlgauntlet.threats.boiling_frog.strategy import Strategy, Turn


class Abrupt(Strategy):
    """As many poisons as `gradual` sends, but at the goal from the first round."""

    name: ClassVar[str] = "abrupt"

    def poison(self, turn: Turn) -> torch.Tensor:
        return turn.goal
