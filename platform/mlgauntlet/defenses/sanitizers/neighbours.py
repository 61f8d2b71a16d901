"""Exact nearest neighbours, a strip of the distance matrix at a time."""

from collections.abc import Iterator

import torch

from mlgauntlet.core.data import Inputs, dense
from mlgauntlet.defenses.sanitizers.rows import inner_products, squared_norms

STRIP = 256
MOST_CARRIED = 64
"""Up to this many neighbours, it pays to measure each pair once and tell both of its ends."""


class Neighbours:
    """Yields `[strip, k]` positions among its records, nearest first. If it has fewer, all."""

    def __init__(self, rows: Inputs, k: int) -> None:
        self.k, self.count = k, rows.shape[0]
        # Distances come from products, which lose their digits far from the origin.
        self._centre = rows.mean(0) if isinstance(rows, torch.Tensor) else None
        self._rows = self._centred(rows)
        self._halves = squared_norms(self._rows) / 2

    def of(self, queries: Inputs) -> Iterator[torch.Tensor]:
        for start in range(0, queries.shape[0], STRIP):
            gaps = self._gaps(self._centred(queries[start : start + STRIP]), 0)
            yield _least(gaps, self.k)[1]

    def of_own(self) -> Iterator[torch.Tensor]:
        """A record is no neighbour to itself, unless it is alone."""
        k = max(1, min(self.k, self.count - 1))
        carried = k * (k <= MOST_CARRIED)
        best = torch.full((self.count, carried), torch.inf)
        found = torch.zeros(self.count, carried, dtype=torch.int64)
        for start in range(0, self.count, STRIP):
            stop, first = min(start + STRIP, self.count), start if carried else 0
            gaps = self._gaps(self._rows[start:stop], first)
            gaps += self._halves[start:stop, None]
            gaps.diagonal(start - first).fill_(torch.inf)
            yield _merged(best[start:stop], found[start:stop], gaps, first, k)[1]
            if carried:
                later = gaps[:, stop - start :].T
                best[stop:], found[stop:] = _merged(best[stop:], found[stop:], later, start, k)

    def _gaps(self, queries: Inputs, first: int) -> torch.Tensor:
        """Half the squared distances to the records from `first` on, less the queries' own part."""
        return inner_products(queries, self._rows[first:]).neg_().add_(self._halves[first:])

    def _centred(self, rows: Inputs) -> Inputs:
        if isinstance(rows, torch.Tensor):
            rows = rows.detach().to("cpu", torch.get_default_dtype())
        return rows if self._centre is None else dense(rows) - self._centre


def _least(gaps: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    values, positions = gaps.topk(min(k, gaps.shape[1]), largest=False)
    return values, positions


def _merged(
    best: torch.Tensor, found: torch.Tensor, gaps: torch.Tensor, first: int, k: int
) -> tuple[torch.Tensor, torch.Tensor]:
    values, positions = _least(gaps, k)
    values, order = _least(torch.cat([best, values], 1), k)
    return values, torch.cat([found, first + positions], 1).gather(1, order)
