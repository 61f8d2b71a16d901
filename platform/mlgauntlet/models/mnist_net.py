from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import nn

from mlgauntlet.core.data import Data
from mlgauntlet.core.errors import InputError
from mlgauntlet.models.base import ACTIVATIONS, Model, image_channels

Activation = Literal["relu", "prelu", "elu", "tanh"]


class MnistNet(Model):
    """Oh et al.'s family of small digit classifiers, whose members are reverse-engineered."""

    name: ClassVar[str] = "mnist-net"

    activation: Activation = "relu"
    """Follows every layer but the last."""
    dropout: bool = False
    """Drop half the units of each hidden dense layer."""
    pooling: bool = True
    """2×2 max-pooling after the first two convolutions."""
    kernel: int = Field(5, ge=1)
    """The side of a filter."""
    convolutions: int = Field(2, ge=2)
    """The first two shrink the maps, unless those are under twice a filter's side."""
    dense_layers: int = Field(2, ge=2)
    """With the one that gives the logits."""
    channels: PositiveInt = 10
    """The filters of the first convolution. The others have twice as many."""
    hidden: PositiveInt = 50
    """The width of a hidden dense layer."""

    def build(self, data: Data) -> nn.Module:
        width, sides = image_channels(self, data), data.shape[1:]
        activation = (ACTIVATIONS | {"prelu": nn.PReLU, "elu": _Elu})[self.activation]
        layers: list[nn.Module] = [_Standardize()]
        for stage in range(self.convolutions):
            filters = 2 * self.channels if stage else self.channels
            padding = 0 if stage < 2 and min(sides) >= 2 * self.kernel else self.kernel // 2
            pools = stage < 2 and self.pooling
            layers.append(nn.Conv2d(width, filters, self.kernel, padding=padding))
            layers += [nn.MaxPool2d(2), activation()] if pools else [activation()]
            width = filters
            sides = tuple((side + 2 * padding - self.kernel + 1) // (1 + pools) for side in sides)
            if min(sides) < 1:
                raise InputError(f"pooling leaves nothing of {data.shape} images")
        layers.append(nn.Flatten())
        width *= sides[0] * sides[1]
        for _ in range(self.dense_layers - 1):
            layers += [nn.Linear(width, self.hidden), activation()]
            layers += [nn.Dropout(0.5)] if self.dropout else []
            width = self.hidden
        return nn.Sequential(*layers, nn.Linear(width, len(data.classes))).apply(_initialize)


def _initialize(layer: nn.Module) -> None:
    """LeCun's weights. From PyTorch's smaller ones, the deepest members are slow to start."""
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        nn.init.zeros_(layer.bias)


class _Elu(nn.Module):
    """On a CPU, `nn.ELU` takes as long as all the convolutions."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        positive = inputs.relu()
        return ((inputs - positive).exp_() + positive).sub_(1)


class _Standardize(nn.Module):
    """By MNIST's published mean and deviation, so nothing about the records enters the model."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (images - 0.1307).div_(0.3081)
