"""What an attack is given, and what it returns."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import nn

from mlgauntlet.core.component import Component
from mlgauntlet.core.data import Data
from mlgauntlet.core.keys import derive_seed, shuffled
from mlgauntlet.threats.reverse_engineering.zoo import averaged

BOXES_PER_STEP = 10


@dataclass(frozen=True)
class Lab:
    """The attacker's own part of the zoo, weights and all."""

    load: Callable[[], Sequence[Sequence[nn.Module]]]
    values: torch.Tensor
    """`[boxes, attributes]`: each attribute's values are numbered from 0."""
    seed: int

    @cached_property
    def _boxes(self) -> Sequence[Sequence[nn.Module]]:
        return self.load()

    def answers(self, images: torch.Tensor, boxes: Sequence[int]) -> torch.Tensor:
        """Log-probabilities `[boxes, images, classes]`, with their gradient and no defense."""
        images = images.contiguous(memory_format=torch.channels_last)
        return torch.stack([averaged([net(images) for net in self._boxes[at]]) for at in boxes])

    def optimized(
        self,
        images: torch.Tensor,
        logits: Callable[[torch.Tensor], Sequence[torch.Tensor]],
        epochs: int,
        lr: float,
        *beside: torch.optim.Optimizer,
    ) -> torch.Tensor:
        """Images in [0, 1], moved so that `logits` of the boxes' answers name their attributes.

        The optimizers `beside` take their steps on the same loss.
        """
        images, count = images.clone().requires_grad_(), len(self.values)
        weights, optimizer = balancing_weights(self.values), torch.optim.Adam([images], lr)
        for epoch in range(epochs):
            optimizer.param_groups[0]["lr"] = lr * (1 - epoch / epochs)
            order = torch.from_numpy(shuffled(count, derive_seed(self.seed, "order", epoch)))
            for batch in order.split(BOXES_PER_STEP):
                found = logits(self.answers(images, batch.tolist()))
                attribute_loss(found, self.values[batch], weights[batch]).backward()
                for each in (optimizer, *beside):
                    each.step()
                    each.zero_grad()
                images.data.clamp_(0, 1)
        return images.detach()


class ReverseEngineeringAttack(Component):
    kind: ClassVar[str] = "reverse-engineering attack"
    package: ClassVar[str] = "mlgauntlet.threats.reverse_engineering"

    transfer: bool = False
    """Prepare on undefended boxes. By default the attacker's own have the victims' defenses."""

    @abstractmethod
    def budget(self) -> int:
        """How many queries it sends to a box."""

    def check(self, data: Data) -> None:
        """Raises `InputError`, at planning, for data that it cannot work on."""

    def craft(self, lab: Lab, honest: torch.Tensor) -> torch.Tensor:
        """The queries: an image in [0, 1] for each of the `budget` honest ones."""
        return honest

    @abstractmethod
    def guess(
        self, own: torch.Tensor, values: torch.Tensor, answers: torch.Tensor, seed: int
    ) -> torch.Tensor:
        """The victims' values `[victims, attributes]`, each victim judged alone.

        It learns from the answers of its `own` boxes and their `values`. Answers are
        log-probabilities `[boxes, queries, classes]`.
        """


def balancing_weights(values: torch.Tensor) -> torch.Tensor:
    """`[boxes, attributes]`, with a mean of 1: every value of an attribute weighs the same."""
    rarity = torch.stack([1 / column.bincount()[column] for column in values.T], 1)
    return rarity / rarity.mean(0)


def attribute_loss(
    logits: Sequence[torch.Tensor], values: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """The sum of the attributes' cross-entropies."""
    losses = [
        nn.functional.cross_entropy(each, column, reduction="none")
        for each, column in zip(logits, values.T, strict=True)
    ]
    return (torch.stack(losses, 1) * weights).sum(1).mean()
