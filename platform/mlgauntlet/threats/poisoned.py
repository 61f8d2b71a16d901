"""What the poisoning threats share: training sets with poisons in them, and what filters did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlgauntlet.core.data import Selection
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices, Keyed, shuffled
from mlgauntlet.metrics.intervals import Estimate, counted
from mlgauntlet.training.recipe import Recipe

FILTERED = ("poison_caught", "clean_lost")
ORACLE = "oracle"


@dataclass(frozen=True, eq=False)
class WithPoisons(Keyed):
    """Some of the first `records`, and the `count` poisons that follow those."""

    clean: Selection
    records: int
    count: int
    scatter: int | None = None
    """Seeds the poisons' places among the members. By default they come last."""

    def __len__(self) -> int:
        return len(self.clean) + self.count

    def indices(self) -> Indices:
        members = np.concatenate([self.clean.indices(), self.records + np.arange(self.count)])
        if self.scatter is not None:
            places = shuffled(len(self), self.scatter)
            for last, place in zip(range(len(self.clean), len(self)), places, strict=False):
                members[[last, place]] = members[[place, last]]
        return members


@dataclass(frozen=True, eq=False)
class Padded(Keyed):
    """With the first members again in place of poisons, so that the batches fall the same way."""

    clean: Selection
    count: int

    def __len__(self) -> int:
        return len(self.clean) + self.count

    def indices(self) -> Indices:
        return np.resize(self.clean.indices(), len(self))


def filtered(dropped: Sequence[Array], members: WithPoisons) -> dict[str, Estimate]:
    """Over trainings with new poisons in the same clean records, which so count only once."""
    caught = sum(int((each >= members.records).sum()) for each in dropped)
    lost = (sum(map(len, dropped)) - caught) / max(len(dropped), 1)
    shares = counted(caught, members.count * len(dropped)), counted(lost, len(members.clean))
    return dict(zip(FILTERED, shares, strict=True))


def scope_of(recipe: Recipe) -> str:
    """An oracle brackets what a filter can do. It is no defense that anyone could deploy."""
    return ORACLE if any(each.knows_clean() for each in recipe.defenses) else "pooled"
