"""What a classifier's last layer reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from mlgauntlet.core.errors import InputError


@contextmanager
def last_layer_inputs(network: nn.Module) -> Iterator[list[torch.Tensor]]:
    """After a forward pass, the list holds the input of the last dense layer that ran."""
    seen: list[torch.Tensor] = []

    def note(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        seen[:] = [inputs[0].flatten(1)]

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        yield seen
    if not seen:
        raise InputError("the model has no `nn.Linear` layer whose input could serve as features")


class Penultimate(nn.Module):
    def __init__(self, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with last_layer_inputs(self.classifier) as seen:
            self.classifier(inputs)
        return seen[-1]
