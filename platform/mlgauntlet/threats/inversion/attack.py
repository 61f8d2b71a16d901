"""What an attack is given: a network or a probe, and never an image of the data."""

from abc import abstractmethod
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import nn

from mlgauntlet.core.component import Component
from mlgauntlet.threats.inversion.descent import Reconstructions
from mlgauntlet.threats.inversion.probe import Probe
from mlgauntlet.training.network_learner import NetworkLearner
from mlgauntlet.training.profile import Profile

Shape = tuple[int, ...]


class InversionAttack(Component):
    """Subclass `WhiteBox` or `BlackBox`."""

    kind: ClassVar[str] = "inversion attack"
    package: ClassVar[str] = "mlgauntlet.threats.inversion"

    def check(self, learner: NetworkLearner) -> None:
        """Raises `InputError` if it cannot attack the networks that this trains."""

    def seconds(self, profile: Profile) -> float:
        """A rough estimate for one class, so that the longest work starts first."""
        return 0.1 + profile.multiplications / 3e7


class WhiteBox(InversionAttack):
    @abstractmethod
    def reconstruct(
        self, network: nn.Module, labels: torch.Tensor, shape: Shape
    ) -> Reconstructions:
        """An image for each label."""


class BlackBox(InversionAttack):
    queries: PositiveInt = 1_000_000
    """The most for each class. A gradient takes one for each pixel."""

    @abstractmethod
    def reconstruct(self, probe: Probe, labels: torch.Tensor, shape: Shape) -> Reconstructions:
        """An image for each label."""
