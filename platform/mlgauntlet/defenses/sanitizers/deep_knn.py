from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from pydantic import PositiveInt

from mlgauntlet.core.data import Inputs
from mlgauntlet.core.defense import Pile
from mlgauntlet.core.errors import InputError
from mlgauntlet.defenses.sanitizers.base import Geometric, Region, Score, Verdict
from mlgauntlet.defenses.sanitizers.neighbours import STRIP, Neighbours


class DeepKnn(Geometric):
    """Drop a record if another label beats its own among its neighbours (Peri et al. 2020)."""

    name: ClassVar[str] = "deep-knn"

    space: Literal["inputs", "features"] = "features"
    """`features` are what the last layer reads, in a model first trained without the filter."""
    k: PositiveInt = 11
    """Neighbours that vote: over twice the poisons of one attack, and under the smallest class."""

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        return _Outvoted(Neighbours(rows, self.k), labels, classes)

    def judge(self, scores: torch.Tensor, labels: torch.Tensor, classes: int) -> Verdict:
        return scores <= 0, torch.zeros(classes)

    def region(self, pile: Pile) -> Region:
        raise InputError(f"{self.title} counts votes, so it has no region with a gradient")


@dataclass(frozen=True)
class _Outvoted(Score):
    """By how many votes the leading label beats the record's own."""

    neighbours: Neighbours
    votes: torch.Tensor
    classes: int

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return self._deficits(self.neighbours.of(rows), labels)

    def of_own(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return self._deficits(self.neighbours.of_own(), labels)

    def _deficits(self, strips: Iterable[torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
        parts = []
        for voters, own in zip(strips, labels.split(STRIP), strict=True):
            tally = torch.zeros(len(own), self.classes)
            tally.scatter_add_(1, self.votes[voters], torch.ones(voters.shape))
            parts.append(tally.amax(1) - tally.gather(1, own[:, None])[:, 0])
        return torch.cat(parts)
