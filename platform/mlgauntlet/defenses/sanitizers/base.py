"""What the sanitizers share: whom they are fitted on, what they look at, and how many they drop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field

from mlgauntlet.core.data import Data, Inputs
from mlgauntlet.core.defense import Defense, Pile
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices
from mlgauntlet.defenses.sanitizers.lineup import features, lineup
from mlgauntlet.defenses.sanitizers.rows import as_rows

Verdict = tuple[torch.Tensor, torch.Tensor]
"""Which records are kept, and each class's threshold."""


class Score(ABC):
    """Fitted to some records. The higher it is, the more suspicious is a record."""

    @abstractmethod
    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        """Of new records."""

    def of_own(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        """Of the very records that it was fitted to."""
        return self(rows, labels)


@dataclass(frozen=True)
class Region:
    """The records that a fitted sanitizer accepts."""

    score: Score
    thresholds: torch.Tensor
    """The highest score kept in each class. Minus infinity for a class that it never saw."""

    def excess(self, rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The score over the threshold, as a share of it: at most 0 inside. It has a gradient."""
        scores = self.score(rows.flatten(1), labels.cpu())
        limits = self.thresholds[labels.cpu()].to(scores)
        return (scores - limits) / limits.abs().where(limits.isfinite() & (limits != 0), 1)


class Sanitizer(Defense):
    """Scores each member, and drops those over their class's threshold."""

    oracle: bool = False
    """Fit the statistics and thresholds to the clean members alone, as no real defender can."""

    @abstractmethod
    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score: ...

    @abstractmethod
    def view(self, pile: Pile, members: Indices) -> Inputs:
        """The rows by which it judges these members."""

    @abstractmethod
    def judge(self, scores: torch.Tensor, labels: torch.Tensor, classes: int) -> Verdict: ...

    def scores(self, x: Any, y: Any) -> Array:
        """Of plain arrays, tensors or sparse matrices, fitted to those same records."""
        rows, labels = as_rows(x), torch.as_tensor(y).long()
        if labels.shape != rows.shape[:1] or not len(labels) or labels.min() < 0:
            raise InputError(f"each of the {rows.shape[0]} records needs a class's number, from 0")
        with torch.no_grad():
            return self.fit(rows, labels, int(labels.max()) + 1).of_own(rows, labels).numpy()

    def region(self, pile: Pile) -> Region:
        """What it accepts of rows in its `space`, when fitted to this pile."""
        return self._fitted(pile)[0]

    def sanitize(self, pile: Pile) -> Array:
        region, kept = self._fitted(pile)
        if self.oracle and len(others := np.flatnonzero(~pile.clean)):
            labels = torch.as_tensor(pile.labels[others], dtype=torch.int64)
            scores = region.score(self.view(pile, pile.members[others]), labels)
            kept[others] = (scores <= region.thresholds[labels]).numpy()
        return kept

    def check_data(self, data: Data) -> None:
        require_labels(self, data)

    def knows_clean(self) -> bool:
        return self.oracle

    def _fitted(self, pile: Pile) -> tuple[Region, Array]:
        """With which members it keeps, of those that it was fitted to."""
        self.check_data(pile.data)
        order, classes = lineup(pile), len(pile.data.classes)
        order = order[pile.clean[order]] if self.oracle else order
        rows = self.view(pile, pile.members[order])
        labels = torch.as_tensor(pile.labels[order], dtype=torch.int64)
        score = self.fit(rows, labels, classes)
        if (scores := score.of_own(rows, labels)).isnan().any():
            raise InputError(f"{self.title} met values that are NaN, or too large to square")
        within, thresholds = self.judge(scores, labels, classes)
        kept = np.zeros(len(pile.members), bool)
        # An oracle's region is fixed before the attack, and cannot tell records of one score apart.
        kept[order] = (scores <= thresholds[labels] if self.oracle else within).numpy()
        return Region(score, thresholds), kept


class Ranking(Sanitizer):
    """Drops those with the highest scores in each class."""

    share: float = Field(0.05, gt=0, lt=1)
    """Dropped from each class, to the nearest record. One record of a class always stays."""

    def judge(self, scores: torch.Tensor, labels: torch.Tensor, classes: int) -> Verdict:
        kept = lowest_of_each_class(scores, labels, self.share)
        unseen = scores.new_full((classes,), -torch.inf)
        return kept, unseen.scatter_reduce(0, labels[kept], scores[kept], "amax")


class Geometric(Sanitizer):
    """Judges records by where they lie."""

    space: Literal["inputs", "features"] = "inputs"
    """`features` are what the last layer reads, in a model first trained without the filter."""

    def check_data(self, data: Data) -> None:
        super().check_data(data)
        if data.domain == "tokens" and self.space == "inputs":
            raise InputError(f"{self.title} cannot measure between tokens; set `space: features`")

    def view(self, pile: Pile, members: Indices) -> Inputs:
        if self.space == "features":
            return features(pile.trained(self.oracle), pile.data, members)
        return as_rows(pile.data.inputs(members))


def lowest_of_each_class(scores: torch.Tensor, labels: torch.Tensor, share: float) -> torch.Tensor:
    """Which records are left without the top `share`. The cut may pass through a stack of ties."""
    kept, ranking = torch.zeros(len(labels), dtype=torch.bool), scores.argsort(stable=True)
    by_class = ranking[labels[ranking].argsort(stable=True)]
    for own in by_class.split(labels.bincount().tolist()):
        kept[own[: max(1, len(own) - round(share * len(own)))]] = True
    return kept


def require_labels(defense: Defense, data: Data) -> None:
    if data.y.ndim != 1:
        raise InputError(f"{defense.title} needs one label for each record")
