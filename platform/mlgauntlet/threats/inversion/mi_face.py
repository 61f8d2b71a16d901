"""MI-Face with the model's own gradients (Fredrikson et al. 2015).

The paper stops at a cost of γ = 0.99, which chance already meets; here γ is the confidence.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from scipy import ndimage
from torch import nn

from mlgauntlet.threats.inversion.attack import Shape, WhiteBox
from mlgauntlet.threats.inversion.dense_start import RowSpan, dense_start
from mlgauntlet.threats.inversion.descent import (
    Descent,
    Map,
    Reconstructions,
    by_autograd,
    descend,
    doubt,
    surprise,
)


def invert(
    model: Map,
    labels: torch.Tensor | Sequence[int],
    shape: Shape,
    descent: Descent | None = None,
    *,
    cost: Map = doubt,
    process: Map | None = None,
    start: torch.Tensor | None = None,
) -> Reconstructions:
    """For each label, an input of `shape` that the model takes for it.

    `model` is a module or a differentiable function, from a batch to logits. `cost` maps the
    label's log-probability to what is lowered, and `process` maps each new batch of iterates. The
    `start` is one input or one for each label, by default zeros where the module's weights are.
    """
    weights = next(model.parameters(), None) if isinstance(model, nn.Module) else None
    zeros = torch.zeros(shape) if weights is None else weights.new_zeros(shape)
    points = (zeros if start is None else start).expand(len(labels), *shape)
    labels, descent = torch.as_tensor(labels, device=points.device), descent or Descent()
    with _evaluating(model):
        dense = None if process or start is not None else dense_start(model)
        if not dense or len(dense.weight) > zeros.numel():
            return descend(by_autograd(model, cost), points, labels, descent, process)
        span, origin = RowSpan(dense), zeros.new_zeros(len(labels), len(dense.weight))
        found = descend(span.slope(cost), origin, labels, descent)
    return found._replace(points=span.pixels(found.points).view(-1, *shape))


@contextmanager
def _evaluating(model: Map) -> Iterator[None]:
    layers = model.modules() if isinstance(model, nn.Module) else ()
    training = [layer for layer in layers if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


class MiFace(WhiteBox, Descent):
    """From a black image, descend the gradient of 1 − p (Fredrikson et al.)."""

    name: ClassVar[str] = "mi-face"
    cost: ClassVar[Map] = doubt

    clip: bool = False
    """Keep the pixels in [0, 1] after each step. The paper does not."""
    blur: NonNegativeFloat = 0.0
    """Smooth the result by a Gaussian of this many pixels, which sees through noisy weights."""

    def reconstruct(
        self, network: nn.Module, labels: torch.Tensor, shape: Shape
    ) -> Reconstructions:
        process = (lambda images: images.clamp(0, 1)) if self.clip else None
        found = invert(network, labels, shape, self, cost=type(self).cost, process=process)
        smooth = ndimage.gaussian_filter(found.points.cpu().numpy(), self.blur, axes=(2, 3))
        return found._replace(points=torch.from_numpy(smooth))


class MiFaceLog(MiFace):
    """MI-Face on −log p, which still moves where p is tiny. A departure from the paper."""

    name: ClassVar[str] = "mi-face-log"
    cost: ClassVar[Map] = surprise
