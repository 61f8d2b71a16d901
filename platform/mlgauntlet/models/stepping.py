"""Language models that can go on from where they were, as a search over their outputs needs."""

from abc import ABC, abstractmethod

import torch
from torch import nn


class Stepping(nn.Module, ABC):
    @abstractmethod
    def advance(
        self, tokens: torch.Tensor, state: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits after `tokens` `[texts, tokens]`, and a state with a row for each text."""
