from typing import ClassVar

import torch

from mlgauntlet.threats.boiling_frog.strategy import Strategy, Turn

HALVINGS = 10


class Gradual(Strategy):
    """Poisons as far towards the goal as the filter now accepts (Kloft and Laskov 2010).

    The paper knows the sphere's radius. This finds the edge of any filter by bisection.
    """

    name: ClassVar[str] = "gradual"
    adaptive: ClassVar[bool] = True

    def poison(self, turn: Turn) -> torch.Tensor:
        inside, outside, way = 0.0, 1.0, 1.0
        pulls: dict[float, float] = {}
        while inside < 1 and len(pulls) <= HALVINGS:
            accepted = turn.rehearse(turn.centroid.lerp(turn.goal, way))
            pulls[way] = way * accepted
            inside, outside = (way, outside) if accepted > 0.5 else (inside, way)
            way = (inside + outside) / 2
        return turn.centroid.lerp(turn.goal, max(pulls, key=pulls.__getitem__))
