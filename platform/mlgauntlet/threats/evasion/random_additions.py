from typing import ClassVar

import torch
from torch import Tensor

from mlgauntlet.perturb.regions import Norm, uniform
from mlgauntlet.threats.evasion.attack import Scene
from mlgauntlet.threats.evasion.search import RandomSearch


class RandomAdditions(RandomSearch):
    """Queries only: swap some added bits for others at random (after Croce et al.'s Sparse-RS)."""

    name: ClassVar[str] = "random-additions"
    norms: ClassVar[tuple[Norm, ...]] = ("additions",)

    def first(self, scene: Scene) -> Tensor:
        return self._filled(scene.starts, scene.origins, scene)

    def propose(self, points: Tensor, origins: Tensor, scene: Scene, halvings: int) -> Tensor:
        swapped = min(max(1, int(scene.region.radius) >> (halvings + 1)), points.shape[1])
        rows, added = (points != origins).nonzero().unbind(1)
        draws = torch.zeros_like(points)
        draws[rows, added] = 1 - uniform(points[rows, added], scene.generator)
        dropped = draws.topk(swapped).indices
        return self._filled(points.scatter(1, dropped, origins.gather(1, dropped)), origins, scene)

    def _filled(self, points: Tensor, origins: Tensor, scene: Scene) -> Tensor:
        draws = 1 - uniform(points, scene.generator)
        return scene.region.step(points, draws, origins, scene.region.radius)
