"""The list of targets and bases. It depends on no defense, so that all of them face the same."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from mlgauntlet.core.data import Data, dense
from mlgauntlet.core.errors import SettingError
from mlgauntlet.core.keys import Indices, Keyed, derive_seed, shuffled

Bases = Literal["nearest", "random"]


@dataclass(frozen=True, eq=False)
class Trial(Keyed):
    target: int
    """A position in the data, as the bases are. All of them are test records."""
    bases: tuple[int, ...]
    label: int
    """The poisons' label, and the class that the target should get."""


def choose_targets(
    data: Data, test: Indices, target_class: int | None, base_class: int | None, seed: int
) -> list[tuple[int, int]]:
    """Each possible target and the class to give it. A smaller study takes the first of them."""
    classes, pairs = len(data.classes), []
    for target in test[shuffled(len(test), derive_seed(seed, "targets"))].tolist():
        own = int(data.y[target])
        other = (own + 1 + derive_seed(seed, "class", target) % (classes - 1)) % classes
        if target_class in (None, own) and own != base_class:
            pairs.append((target, other if base_class is None else base_class))
    return pairs


def choose_bases(
    data: Data,
    test: Indices,
    pairs: list[tuple[int, int]],
    count: int,
    how: Bases,
    seed: int,
    dirty_label: bool = False,
) -> list[Trial]:
    """Fewer poisons take the first bases of more. With `dirty_label`, from the target's class."""
    targets, labels = np.array(pairs).T
    classes = data.y[targets] if dirty_label else labels
    bases = np.empty((len(pairs), count), np.int64)
    for number in np.unique(classes):
        pool, own = test[data.y[test] == number], targets[classes == number]
        if len(pool) - dirty_label < count:
            message = f"needs {count} bases of class {data.classes[number]!r} in the test records"
            raise SettingError(f"{message}, which have {len(pool) - dirty_label}", "poisons")
        if how == "nearest" and not dirty_label:
            aims, rows = (dense(data.inputs(each)).flatten(1).double() for each in (own, pool))
            orders = torch.cdist(aims, rows).argsort(dim=1, stable=True).numpy()
        else:
            seeds = [derive_seed(seed, "bases", each) for each in own.tolist()]
            orders = np.array([shuffled(len(pool), each) for each in seeds])
        ranked = zip(pool[orders[:, : count + 1]], own, strict=True)
        bases[classes == number] = [each[each != target][:count] for each, target in ranked]
    return [
        Trial(target, tuple(own), label)
        for (target, label), own in zip(pairs, bases.tolist(), strict=True)
    ]
