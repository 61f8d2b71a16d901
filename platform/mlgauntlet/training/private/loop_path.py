"""Per-example gradients of a language model, a record at a time.

A record is hundreds of tokens, which keep the kernels busy by themselves. Opacus would unroll a
recurrent layer in Python and add to every record's gradient at every token, and it has no rule for
the tied weights and own layers of pretrained models.
"""

from collections.abc import Callable

import torch
from torch import nn

from mlgauntlet.core.data import Inputs, dense
from mlgauntlet.training.private.gradients import Explicit, Gradients


class LoopPath:
    """It takes pieces of one record, so the plain gradient is that record's."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.trainable = [each for each in network.parameters() if each.requires_grad]

    def __call__(self, inputs: Inputs, losses: Callable[[torch.Tensor], torch.Tensor]) -> Gradients:
        (loss,) = losses(self.network(dense(inputs)))
        found = torch.autograd.grad(loss, self.trainable, allow_unused=True)
        return {
            weights: Explicit(gradient.reshape(1, 1, -1))
            for weights, gradient in zip(self.trainable, found, strict=True)
            if gradient is not None
        }

    def close(self) -> None:
        """It has changed nothing."""
