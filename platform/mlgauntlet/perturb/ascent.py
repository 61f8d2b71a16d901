"""What a perturbation raises, and its gradient."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Network = Callable[[Tensor], Tensor]
Objective = Callable[[Tensor, Tensor], Tensor]
"""From logits `[records, classes]` and labels to one value a record."""


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit less the true one. Above zero, the model is fooled."""
    return wrong(logits, labels).amax(1) - true(logits, labels)


def log_odds(logits: Tensor, labels: Tensor) -> Tensor:
    """Against the label. Its gradient points as the cross-entropy's does, but never underflows."""
    return wrong(logits, labels).logsumexp(1) - true(logits, labels)


def true(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.gather(1, labels[:, None])[:, 0]


def wrong(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.scatter(1, labels[:, None], -torch.inf)


def slope(
    network: Network, points: Tensor, labels: Tensor, objective: Objective
) -> tuple[Tensor, Tensor]:
    """The logits, and the objective's gradient at each point: zero where there is none."""
    points = points.detach().requires_grad_()
    with torch.enable_grad():
        logits = network(points)
        total = objective(logits, labels).sum()
    if not total.requires_grad:
        return logits, torch.zeros_like(points)
    (gradient,) = torch.autograd.grad(total, points, materialize_grads=True)
    return logits.detach(), gradient.nan_to_num(0)


def falling(step: int, steps: int) -> float:
    """From 1 towards 0. Long steps cross the region, and short ones then settle."""
    return (1 + math.cos(math.pi * step / steps)) / 2
