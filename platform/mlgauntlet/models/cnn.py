from typing import ClassVar, Literal

from pydantic import Field, PositiveInt
from torch import nn

from mlgauntlet.core.data import Data
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.settings import Several
from mlgauntlet.models.base import ACTIVATIONS, CenterPixels, Model, image_channels


class Cnn(Model):
    """Stages of convolution and 2×2 max-pooling, then dense layers."""

    name: ClassVar[str] = "cnn"

    channels: Several[PositiveInt] = Field([32, 64], min_length=1)
    """The filters of each stage."""
    convolutions: int = Field(1, ge=1)
    """In each stage, before its pooling."""
    kernel: int = Field(3, ge=1)
    """The side of a filter."""
    padded: int | None = Field(None, ge=0)
    """How many stages, from the first, pad so as to keep the image's size. By default all."""
    hidden: Several[PositiveInt] = [128]
    """The width of each dense layer."""
    activation: Literal["relu", "tanh", "elu", "sigmoid"] = "relu"
    """Follows each convolution."""
    hidden_activation: Literal["relu", "tanh", "elu", "sigmoid"] | None = None
    """Follows each dense layer. By default the same."""

    def build(self, data: Data) -> nn.Module:
        width, sides = image_channels(self, data), data.shape[1:]
        activation = ACTIVATIONS[self.activation]
        layers: list[nn.Module] = [CenterPixels()]
        for stage, filters in enumerate(self.channels):
            padding = self.kernel // 2 if self.padded is None or stage < self.padded else 0
            for _ in range(self.convolutions):
                layers += [nn.Conv2d(width, filters, self.kernel, padding=padding), activation()]
                width = filters
            # A rising activation commutes with max-pooling, and after it has a quarter of the work.
            layers.insert(-1, nn.MaxPool2d(2))
            lost = self.convolutions * (self.kernel - 1 - 2 * padding)
            sides = tuple((side - lost) // 2 for side in sides)
        if min(sides) < 1:
            raise InputError(f"{len(self.channels)} stages leave nothing of {data.shape} images")
        layers.append(nn.Flatten())
        width *= sides[0] * sides[1]
        activation = ACTIVATIONS[self.hidden_activation or self.activation]
        for units in self.hidden:
            layers += [nn.Linear(width, units), activation()]
            width = units
        return nn.Sequential(*layers, nn.Linear(width, len(data.classes)))
