"""Linear algebra on `[records, features]`: a tensor, which keeps its gradient, or a CSR matrix."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from mlgauntlet.core.data import Inputs, dense
from mlgauntlet.training.dense_product import dense_product
from mlgauntlet.training.sparse_product import sparse_product

VALUES_IN_CACHE = 2**17


def as_rows(table: Any) -> Inputs:
    """Any array, tensor or sparse matrix, as floats with a record a row."""
    if sparse.issparse(table):
        rows = sparse.csr_array(table, dtype=torch.empty(0).numpy().dtype, copy=True)
        rows.sum_duplicates()
        return rows
    return torch.as_tensor(table).flatten(1).to(torch.get_default_dtype())


def take(rows: Inputs, positions: torch.Tensor) -> Inputs:
    if isinstance(rows, torch.Tensor):
        return rows.index_select(0, positions)
    return rows[positions.numpy()]


def transposed(rows: Inputs) -> Inputs:
    return rows.T if isinstance(rows, torch.Tensor) else rows.T.tocsr()


def product(rows: Inputs, matrix: torch.Tensor) -> torch.Tensor:
    if isinstance(rows, torch.Tensor):
        return dense_product(rows[None], matrix.to(rows)[None])[0]
    return sparse_product(rows, matrix.contiguous()[None])[0]


def inner_products(few: Inputs, many: Inputs) -> torch.Tensor:
    """`[few, many]`."""
    if isinstance(many, torch.Tensor):
        return product(few, many.T)
    if isinstance(few, torch.Tensor):
        return product(many, few.T).T
    used = np.unique(few.indices)
    if not len(used):
        return torch.zeros(few.shape[0], many.shape[0])
    # Unpacking the columns that these few rows use is ten times as fast as a sparse product.
    return product(many[:, used], torch.from_numpy(few[:, used].T.toarray("C"))).T


def squared_norms(rows: Inputs) -> torch.Tensor:
    if isinstance(rows, torch.Tensor):
        return torch.square(rows.norm(dim=1))
    return torch.from_numpy(rows.power(2).sum(1))


def class_means(rows: Inputs, labels: torch.Tensor, classes: int) -> torch.Tensor:
    """`[classes, features]`. That of an empty class is zero."""
    counts = labels.bincount(minlength=classes)
    ends = np.append(0, counts.cumsum(0))
    members = sparse.csr_array(
        (np.ones(len(labels), np.float32), labels.argsort(stable=True).numpy(), ends),
        (classes, len(labels)),
    )
    if isinstance(rows, torch.Tensor):
        sums = product(members, rows)
    else:
        sums = torch.from_numpy((members @ rows).toarray())
    return sums / counts.clamp(min=1)[:, None]


def distances(rows: Inputs, points: Inputs, which: torch.Tensor) -> torch.Tensor:
    """From each row to its own one of the `points`."""
    if isinstance(rows, torch.Tensor):
        # Expanding the square would lose the digits of records that lie far from the origin.
        size = max(1, VALUES_IN_CACHE // rows.shape[1])
        pieces = zip(rows.split(size), which.cpu().split(size), strict=True)
        return torch.cat(
            [(part - dense(take(points, own)).to(part)).norm(dim=1) for part, own in pieces]
        )
    if not isinstance(points, torch.Tensor):
        return squared_norms(rows - take(points, which)).sqrt()
    exact = points.double()
    facing = exact.numpy()[np.repeat(which.numpy(), np.diff(rows.indptr)), rows.indices]
    changes = rows.data * (rows.data - 2 * facing)
    by_row = sparse.csr_array((changes, rows.indices, rows.indptr), rows.shape).sum(1)
    return (squared_norms(exact)[which] + torch.from_numpy(by_row)).relu().sqrt().to(points.dtype)
