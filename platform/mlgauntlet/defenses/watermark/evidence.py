"""Whether a model's labels show that it has learned a key's mark.

A model may send all images of the source class, or all that bear any mark, to the destination. So
the queries of one key stand or fall together, and a binomial test would accuse the innocent. But
to a model made without the secret, the key is just one more random key of its design. Its rank
among such keys, on the same images, is then uniform, whatever the model does.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field

from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import derive_seed, shuffled
from mlgauntlet.core.settings import Settings
from mlgauntlet.defenses.watermark.key import WatermarkKey

Labeller = Callable[[torch.Tensor], Array]
"""From images to the class of each."""
NO_LABEL = -1


class Evidence(NamedTuple):
    """How many of the `queries` went to the destination class."""

    queries: int
    hits: int
    of_random_keys: Array
    """The same model's, under each random key."""
    of_unmarked: Array
    """Each unmarked model's, under the key."""

    @property
    def p_value(self) -> float:
        """Unmarked models can only raise it. They expose a key that would accuse anyone."""
        among_unmarked = np.mean(self.of_unmarked >= self.hits) if len(self.of_unmarked) else 0
        return max(rank_p_value(self.hits, self.of_random_keys), float(among_unmarked))


class Verification(Settings):
    random_keys: int = Field(199, ge=19, le=100_000)
    """The key is ranked among these, so no p-value is below 1 / (1 + their number)."""
    queries: int = Field(32, ge=1)
    """For each key: one for each of so many images of the source class, if there are enough."""

    def evidence(
        self,
        key: WatermarkKey,
        sources: torch.Tensor,
        suspect: Labeller,
        unmarked: Sequence[Labeller] = (),
    ) -> Evidence:
        """`sources` are images of the source class, chosen without regard to the secret."""
        images = sources[shuffled(len(sources), derive_seed("queries"))[: self.queries]]

        def hits(model: Labeller, tried: WatermarkKey) -> int:
            return int(np.sum(model(tried.stamp(images)) == key.destination))

        # The key's turn is secret, or it would stand out to a model that changes as it is asked.
        keys, turn = self.keys(key), derive_seed(key.key, "turn") % (self.random_keys + 1)
        keys.insert(turn, keys.pop(0))
        found = np.array([hits(suspect, each) for each in keys])
        of_unmarked = np.array([hits(model, key) for model in unmarked])
        return Evidence(len(images), int(found[turn]), np.delete(found, turn), of_unmarked)

    def keys(self, key: WatermarkKey) -> list[WatermarkKey]:
        """The key, and then the random ones."""
        return [key, *(key.other("random", number) for number in range(self.random_keys))]


def rank_p_value(score: float, others: Array) -> float:
    """Ties count against the claim."""
    return float((1 + np.count_nonzero(others >= score)) / (1 + len(others)))


def labels_of(scores: torch.Tensor) -> Array:
    """A tie, such as the even odds that a refused query gets, names no class."""
    best, labels = scores.max(1, keepdim=True)
    return labels[:, 0].masked_fill((scores == best).sum(1) != 1, NO_LABEL).numpy()
