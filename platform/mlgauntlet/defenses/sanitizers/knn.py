from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import torch
from pydantic import PositiveInt

from mlgauntlet.core.data import Inputs
from mlgauntlet.defenses.sanitizers.base import Geometric, Ranking, Score
from mlgauntlet.defenses.sanitizers.neighbours import Neighbours
from mlgauntlet.defenses.sanitizers.rows import distances


class Knn(Geometric, Ranking):
    """Drop the records farthest from their k-th neighbour of any class (Koh et al. 2022)."""

    name: ClassVar[str] = "knn"

    k: PositiveInt = 5
    """A record is no neighbour to itself, but its copies are."""

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        return _Isolation(rows, Neighbours(rows, self.k))


@dataclass(frozen=True)
class _Isolation(Score):
    records: Inputs
    neighbours: Neighbours

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return self._to_last(rows, self.neighbours.of(rows))

    def of_own(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return self._to_last(rows, self.neighbours.of_own())

    def _to_last(self, rows: Inputs, strips: Iterable[torch.Tensor]) -> torch.Tensor:
        return distances(rows, self.records, torch.cat([each[:, -1].clone() for each in strips]))
