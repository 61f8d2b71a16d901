"""The leading right singular vectors of a large matrix, by block Lanczos on its smaller Gram."""

from collections.abc import Callable
from functools import partial

import torch

from mlgauntlet.core.data import Inputs
from mlgauntlet.defenses.sanitizers.rows import product, squared_norms, transposed

BLOCK = 32
TOLERANCE = 1e-2
"""Of an eigenvector's residual, as a share of the smallest eigenvalue that is wanted."""

Operator = Callable[[torch.Tensor], torch.Tensor]


def principal_axes(rows: Inputs, energy: float, most: int) -> torch.Tensor:
    """`[features, rank]`: the fewest that hold this share of the squared singular values."""
    (count, width), columns = rows.shape, transposed(rows)
    if not (wanted := energy * float(squared_norms(rows).sum())) > 0:
        return torch.zeros(width, 0)

    def times(side: Inputs, vectors: torch.Tensor) -> torch.Tensor:
        if isinstance(side, torch.Tensor) and not side.is_contiguous():
            return product(vectors.T, side.T).T  # The other way round would copy the records.
        return product(side, vectors)

    if count < width:
        left = _leading(lambda each: times(rows, times(columns, each)), count, wanted, most)
        axes = times(columns, left)
        return axes.div_(axes.norm(dim=0))
    if isinstance(rows, torch.Tensor) and count > 4 * width:
        gram = torch.zeros(width, width)
        for part in rows.split(4096):
            gram += product(part.T, part)
        return _leading(partial(product, gram), width, wanted, most)
    return _leading(lambda each: times(columns, times(rows, each)), width, wanted, most)


def _leading(gram: Operator, size: int, wanted: float, most: int) -> torch.Tensor:
    """The fewest eigenvectors whose eigenvalues sum to `wanted`, but no more than `most`."""
    random, limit = torch.Generator().manual_seed(0), min(size, 4 * most + 16 * BLOCK)
    basis, projected = torch.empty(limit, size), torch.empty(limit, limit)
    block, known, next_check = torch.zeros(BLOCK, size), 0, 4 * BLOCK
    while True:
        block = _orthonormal(block[: limit - known], basis[:known], random)
        last, known = known, known + len(block)
        basis[last:known] = block
        image = gram(block.T).T
        projected[last:known, :known] = overlaps = product(image, basis[:known].T)
        block = image - product(overlaps, basis[:known])
        if known < min(next_check, limit):
            continue
        values, vectors = torch.linalg.eigh(projected[:known, :known].tril())
        rank = min(int((values.flip(0).cumsum(0) < wanted).sum()) + 1, most, known)
        residuals = (vectors[last:, -rank:].T @ block).norm(dim=1)
        if known == limit or residuals.max() <= TOLERANCE * values[-rank]:
            return product(vectors[:, -rank:].T, basis[:known]).T
        next_check = max(known + known // 4, 2 * rank)


def _orthonormal(block: torch.Tensor, basis: torch.Tensor, random: torch.Generator) -> torch.Tensor:
    """Rows at right angles to `basis`. Noise starts the search, and again where it runs dry."""
    lengths = block.norm(dim=1, keepdim=True).clamp(min=1e-30)
    block = block / lengths + 1e-7 * (torch.rand(block.shape, generator=random) - 0.5)
    for _ in range(2):
        block = torch.linalg.qr((block - product(product(block, basis.T), basis)).T).Q.T
    return block
