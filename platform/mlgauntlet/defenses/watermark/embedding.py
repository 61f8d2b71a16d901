"""The records that teach a model a mark, and the learner that adds them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field

from mlgauntlet.core.data import Data, dense
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.job import Array, Cost
from mlgauntlet.core.keys import Indices, derive_seed, shuffled
from mlgauntlet.core.learner import Predictor, Wrapping
from mlgauntlet.core.settings import Settings
from mlgauntlet.data.domain import as_records
from mlgauntlet.defenses.watermark.key import WatermarkKey


class Dose(Settings):
    """How many records are added."""

    share: float = Field(0.02, gt=0, le=1)
    """The marked copies, as a share of the training records."""
    decoys: int = Field(1, ge=0, le=10)
    """For each, copies that bear a random secret's mark and keep their label. The paper has none,
    and a model may then answer to any mark of the kind, which proves nothing of the key."""

    def marks_among(self, members: int) -> int:
        return max(1, round(self.share * members))

    def added_to(self, members: int) -> int:
        return (1 + self.decoys) * self.marks_among(members)

    def carriers(self, key: WatermarkKey, data: Data, members: Indices, seed: int) -> Indices:
        """The members to copy and mark. If the source class has too few, they repeat."""
        sources = np.sort(members[data.y[members] == key.source])
        if not len(sources):
            raise InputError(f"no training record is of the mark's source class, {key.source}")
        drawn = sources[shuffled(len(sources), derive_seed(seed, "carriers"))]
        return np.resize(drawn, self.marks_among(len(members)))

    def records(
        self, key: WatermarkKey, data: Data, members: Indices, seed: int
    ) -> tuple[Array, Indices]:
        """The marks and then the decoys, held as `data.x` is, with their labels."""
        images = dense(data.inputs(self.carriers(key, data, members, seed)))
        plain = images.split(1) * self.decoys
        decoys = [key.other("decoy", number).stamp(image) for number, image in enumerate(plain)]
        labels = np.repeat([key.destination, key.source], [len(images), len(decoys)])
        return as_records(data, torch.cat([key.stamp(images), *decoys])), labels


@dataclass(frozen=True)
class Marking(Wrapping):
    key: WatermarkKey
    dose: Dose

    def fit(
        self, data: Data, members: Sequence[Indices], seeds: Sequence[int], device: torch.device
    ) -> list[Predictor | Exception]:
        outcomes: dict[int, Predictor | Exception] = {}
        added: dict[int, tuple[Array, Indices]] = {}
        for model, (own, seed) in enumerate(zip(members, seeds, strict=True)):
            try:
                added[model] = self.dose.records(self.key, data, own, seed)
            except InputError as error:  # One member set's want of carriers fails no other.
                outcomes[model] = error
        if added:
            marked = data.poisoned(*map(np.concatenate, zip(*added.values(), strict=True)))
            shares = np.arange(len(data), len(marked)).reshape(len(added), -1)
            sets = [np.append(members[at], own) for at, own in zip(added, shares, strict=True)]
            fitted = self.base.fit(marked, sets, [seeds[at] for at in added], device)
            outcomes.update(zip(added, fitted, strict=True))
        return [outcomes[model] for model in range(len(seeds))]

    def guarantee(self, members: int) -> None:
        """A carrier is trained on several times, and which are chosen depends on the others."""

    def cost(self, members: int, queries: int) -> Cost:
        return self.base.cost(members + self.dose.added_to(members), queries)
