"""A sum over a trial's poisons, whose gradient takes the memory of one pass."""

from collections.abc import Callable
from typing import Any

import torch

Term = Callable[[torch.Tensor], torch.Tensor]


def summed(term: Term, images: torch.Tensor, size: int, dim: int = 0) -> torch.Tensor:
    """The sum of `term` over pieces of `size` along `dim`. If they are several, each runs twice."""
    if images.shape[dim] <= size:
        return term(images)
    total: torch.Tensor = _Recomputed.apply(images, term, size, dim)
    return total


class _Recomputed(torch.autograd.Function):
    """As `torch.utils.checkpoint`, but for a term that may itself take a gradient."""

    @staticmethod
    def forward(saved: Any, images: torch.Tensor, term: Term, size: int, dim: int) -> Any:
        saved.pieces, saved.term, saved.dim = images.detach().split(size, dim), term, dim
        return sum(term(piece) for piece in saved.pieces)

    @staticmethod
    def backward(saved: Any, of_total: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        with torch.enable_grad():
            pieces = (each.detach().requires_grad_() for each in saved.pieces)
            parts = [torch.autograd.grad(saved.term(each), each, of_total)[0] for each in pieces]
        return torch.cat(parts, saved.dim), None, None, None
