from dataclasses import dataclass
from typing import ClassVar

import torch
from pydantic import Field, PositiveInt

from mlgauntlet.core.data import Inputs
from mlgauntlet.core.errors import InputError
from mlgauntlet.defenses.sanitizers.base import Geometric, Ranking, Score
from mlgauntlet.defenses.sanitizers.rows import class_means, product, squared_norms
from mlgauntlet.defenses.sanitizers.spectrum import principal_axes

ROUNDING = 1e-5
"""What is left of a vector within the subspace, as a share of it."""


class Svd(Geometric, Ranking):
    """Drop the records farthest from the data's principal subspace (Koh et al. 2022).

    As in the authors' code, the data is not centred and the class means join the subspace.
    """

    name: ClassVar[str] = "svd"

    energy: float = Field(0.95, gt=0, lt=1)
    """The share of the squared singular values that the subspace holds."""
    max_rank: PositiveInt = 1000
    """The most singular vectors, even if they hold less than `energy`. It bounds the memory."""

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        axes = principal_axes(rows, self.energy, self.max_rank)
        means = class_means(rows, labels, classes)
        outside = _outside(_outside(means, axes), axes)
        _, lengths, directions = torch.linalg.svd(outside, full_matrices=False)
        new = directions[lengths > ROUNDING * means.norm()]
        axes = torch.cat([axes, _outside(new, axes).T], 1)
        if axes.shape[1] >= rows.shape[1]:
            raise InputError(
                f"svd's subspace takes all {rows.shape[1]} dimensions, so no record lies outside "
                "it: lower `energy`, or use another filter"
            )
        return _Residual(axes)


@dataclass(frozen=True)
class _Residual(Score):
    axes: torch.Tensor

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        whole = squared_norms(rows)
        if not self.axes.numel():
            return whole.sqrt()
        if isinstance(rows, torch.Tensor):
            parts = [_outside(part, self.axes).norm(dim=1) for part in rows.split(2048)]
            return (lengths := torch.cat(parts)) * (lengths > ROUNDING * whole.sqrt())
        squares = whole - squared_norms(product(rows, self.axes))
        return (squares * (squares > ROUNDING * whole)).abs().sqrt()


def _outside(rows: torch.Tensor, axes: torch.Tensor) -> torch.Tensor:
    return rows - product(product(rows, axes), axes.T)
