"""A pile's members in an order that their content alone decides.

Sums, neighbours and ties then come out the same to the bit however the records were listed, so
that a poison gains nothing and loses nothing by coming last.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from xxhash import xxh3_64_intdigest

from mlgauntlet.core.data import Data, Inputs
from mlgauntlet.core.defense import Pile
from mlgauntlet.core.keys import Indices, derive_seed, shuffled
from mlgauntlet.core.learner import Predictor
from mlgauntlet.defenses.sanitizers.rows import as_rows


def lineup(pile: Pile) -> Indices:
    """Positions among the members. Copies of one record stand in a seeded random order."""
    lots = shuffled(len(pile.members), derive_seed(pile.seed, "lineup"))
    contents = map(xxh3_64_intdigest, _contents(pile.data, pile.members))
    return np.lexsort([lots, pile.labels, np.fromiter(contents, np.uint64)])


def _contents(data: Data, members: Indices) -> Iterator[bytes | memoryview]:
    if isinstance(data.x, np.ndarray):
        return (np.ascontiguousarray(data.x[each]).data for each in members.tolist())
    rows = data.x[members]
    pairs = np.stack([rows.indices, rows.data], 1, dtype=np.float64)
    return (pairs[start:stop].tobytes() for start, stop in pairwise(rows.indptr.tolist()))


def features(model: Predictor, data: Data, members: Indices) -> Inputs:
    def of(chunk: Inputs) -> Inputs:
        rows = as_rows(model.features(chunk))
        # A network with no hidden layer hands back sparse inputs unpacked.
        return (
            as_rows(sparse.csr_array(rows))
            if data.is_sparse and rows.shape == chunk.shape
            else rows
        )

    parts = [of(chunk) for chunk in data.chunks(members)]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else torch.cat(parts)
