"""Random, differentiable changes to images `[records, channels, height, width]`.

All but the noise make each new row a mixture of rows, and each new column a mixture of columns.
"""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from mlgauntlet.core.settings import Settings
from mlgauntlet.perturb.regions import normal, uniform

Plain = Literal["none", "translation", "noise", "blur", "crop"]
Strategy = Literal[Plain, "combination"]
PLAIN: tuple[Plain, ...] = ("none", "translation", "noise", "blur", "crop")
STRATEGIES: tuple[Strategy, ...] = (*PLAIN, "combination")


def views(strategy: Strategy, samples: int, rounds: int = 1) -> list[Plain]:
    """What to average over. A combination takes every other strategy, `rounds` times."""
    if strategy == "combination":
        return list(PLAIN * rounds)
    return [strategy] * (1 if strategy == "none" else samples)


class Processing(Settings):
    translation: float = Field(0.1, gt=0, le=0.5)
    """The largest shift, as a share of the side. What comes in is black."""
    noise: PositiveFloat = 10 / 255
    """The deviation of Gaussian noise."""
    blur: int = Field(4, ge=1, le=100)
    """The furthest that a Gaussian blur reaches, in pixels. Each reach from 0 is as likely."""
    crop: float = Field(0.1, gt=0, lt=0.5)
    """The most that is cut from each edge, as a share of the side. The rest is stretched back."""

    def apply(self, view: Plain, images: Tensor, generator: torch.Generator) -> Tensor:
        def draw() -> Tensor:
            return uniform(images[:, 0, :1, :1], generator)

        if view == "none":
            return images
        if view == "noise":
            return (images + self.noise * normal(images, generator)).clamp(0, 1)
        if view == "blur":
            reach = (draw() * (self.blur + 1)).floor()
            return _mixed(images, lambda new, old: _bell(new - old, reach))

        def shifted(new: Tensor, old: Tensor) -> Tensor:
            return _tent(new + ((2 * draw() - 1) * self.translation * len(old)).round() - old)

        def stretched(new: Tensor, old: Tensor) -> Tensor:
            before, after = self.crop * draw(), self.crop * draw()
            return _tent(before * (len(old) - 1) + (1 - before - after) * new - old)

        return _mixed(images, shifted if view == "translation" else stretched)


def _mixed(images: Tensor, weights: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`weights` gives `[records, new, old]` from a column and a row of positions."""
    sides = [torch.arange(side, device=images.device).to(images) for side in images.shape[2:]]
    rows, columns = (weights(each[:, None], each)[:, None] for each in sides)
    return rows @ images @ columns.mT


def _tent(distances: Tensor) -> Tensor:
    return distances.abs_().neg_().add_(1).clamp_(min=0)


def _bell(distances: Tensor, reach: Tensor) -> Tensor:
    deviation = 0.3 * reach + 0.5  # OpenCV's, for a kernel of this size.
    exponents = -((distances / deviation) ** 2) / 2
    return exponents.masked_fill_(distances.abs() > reach, -torch.inf).softmax(-1)
