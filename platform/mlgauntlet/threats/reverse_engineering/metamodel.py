"""The network that reads attributes from answers."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import nn

from mlgauntlet.threats.reverse_engineering.attack import attribute_loss, balancing_weights
from mlgauntlet.training.randomness import seeded

BATCH_SIZE, LR, WEIGHT_DECAY, DROPOUT = 100, 1e-3, 0.01, 0.3


class Metamodel(nn.Module):
    """From log-probabilities `[boxes, queries, classes]` to each attribute's logits."""

    def __init__(self, own: torch.Tensor, values: torch.Tensor, hidden: Sequence[int]) -> None:
        super().__init__()
        features = _features(own)
        self.centre, self.spread = features.mean(0), features.std(0).mean().clamp(min=1e-6)
        self.heads = (values.amax(0) + 1).tolist()
        widths = [features.shape[1], *hidden]
        layers: list[nn.Module] = [nn.Dropout(DROPOUT)]
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Linear(widths[-1], sum(self.heads)))

    def forward(self, answers: torch.Tensor) -> Sequence[torch.Tensor]:
        features = _features(answers)
        # While the queries move, so does the mean answer. In use, each box is judged alone.
        centre = features.mean(0) if self.training else self.centre
        logits: torch.Tensor = self.layers((features - centre) / self.spread)
        return logits.split_with_sizes(self.heads, 1)

    def optimizer(self, lr: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr, weight_decay=WEIGHT_DECAY, fused=True)

    @classmethod
    def trained(
        cls, own: torch.Tensor, values: torch.Tensor, hidden: Sequence[int], epochs: int, seed: int
    ) -> Self:
        weights = balancing_weights(values)
        with seeded(seed, own.device):
            model = cls(own, values, hidden).to(own.device)
            optimizer = model.optimizer(LR)
            for _ in range(epochs):
                for batch in torch.randperm(len(own)).tensor_split(
                    math.ceil(len(own) / BATCH_SIZE)
                ):
                    attribute_loss(model(own[batch]), values[batch], weights[batch]).backward()
                    optimizer.step()
                    optimizer.zero_grad()
        return model.eval()


def _features(answers: torch.Tensor) -> torch.Tensor:
    """Finite, and compressed, or the few most confident boxes would drown out the rest."""
    return answers.clamp(min=-30).neg().log1p().flatten(1).to(torch.get_default_dtype())
