"""The loop of MI-Face (Fredrikson et al. 2015), for many classes at once.

Each class has its own row of `[classes, ...]` and its own end, at which it leaves the batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from pydantic import Field, PositiveFloat

from mlgauntlet.core.settings import Settings

Map = Callable[[torch.Tensor], torch.Tensor]
Slope = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, Map]]
"""From points and labels to each label's log-probability, and to a function that gives the cost's
gradient at the points of a mask. So none is paid for at a point that has finished."""


def doubt(log_p: torch.Tensor) -> torch.Tensor:
    """The paper's cost 1 − p, less the 1, beside which a small p would be rounded away."""
    return -log_p.exp()


def surprise(log_p: torch.Tensor) -> torch.Tensor:
    """−log p, whose gradient does not vanish with p."""
    return -log_p


class Descent(Settings):
    steps: int = Field(5000, ge=1)
    """The most for each class: the paper's α."""
    patience: int = Field(100, ge=1)
    """A class stalls when it is no better than at the worst of this many last steps: β."""
    confidence: float = Field(0.99, gt=0, le=1)
    """A class is done when the model gives it this probability: γ. At 1, none ever is."""
    lr: PositiveFloat = 0.1
    """The gradient's multiplier: λ."""


class Reconstructions(NamedTuple):
    """A row for each label."""

    points: torch.Tensor
    """The best iterate."""
    confidence: torch.Tensor
    """The label's probability there, as far as the attacker can tell."""
    steps: torch.Tensor
    stalled: torch.Tensor
    """It could not move, or stopped getting better short of the confidence that was wanted."""


@torch.no_grad()
def descend(
    slope: Slope,
    start: torch.Tensor,
    labels: torch.Tensor,
    descent: Descent,
    process: Map | None = None,
) -> Reconstructions:
    """Every class takes at least one step, so that a blank start is never the answer by default."""
    log_p, gradient = slope(start, labels)
    best, highest = start.clone(), torch.full_like(log_p, -torch.inf)
    steps, stalled = torch.zeros_like(labels), torch.zeros_like(labels, dtype=torch.bool)
    recent = log_p[:, None].repeat(1, descent.patience)
    enough = log_p.new_tensor(descent.confidence).log() if descent.confidence < 1 else torch.inf
    points, active, going = start, torch.arange(len(labels), device=labels.device), ~stalled
    for step in range(1, descent.steps + 1):
        before = points[going]
        points = before.sub(gradient(going), alpha=descent.lr)
        points = process(points) if process else points
        log_p, gradient = slope(points, labels[active])
        is_best = log_p >= highest[active]
        improved = active[is_best]
        best[improved], highest[improved] = points[is_best], log_p[is_best]
        has_moved = (points != before).flatten(1).any(1)
        is_better = ~log_p.isnan() if step < descent.patience else log_p > recent.amin(1)
        is_done = log_p >= enough
        recent[:, step % descent.patience] = log_p
        steps[active], stalled[active] = step, ~has_moved | ~(is_better | is_done)
        going = has_moved & is_better & ~is_done
        active, recent = active[going], recent[going]
        if not len(active):
            break
    return Reconstructions(best, highest.exp(), steps, stalled)


def by_autograd(model: Map, cost: Map) -> Slope:
    """Of a function from points to logits."""

    def slope(points: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, Map]:
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            # The clone is for a model that works in place, and float64 for a p close to 1.
            log_p = model(points.clone()).double().log_softmax(1).gather(1, labels[:, None])[:, 0]
            total = cost(log_p).sum()
        return log_p.detach(), lambda mask: torch.autograd.grad(total, points)[0][mask]

    return slope
