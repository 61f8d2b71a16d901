"""What an attack is given, and what it returns."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from mlgauntlet.core.component import Component
from mlgauntlet.perturb.ascent import Network
from mlgauntlet.perturb.regions import Norm, Region

Ask = Callable[[Tensor, Tensor], Tensor]
"""From the positions of some records and a point for each, to the Oracle's log-probabilities.
A refused query gives NaN."""


@dataclass(frozen=True)
class Scene:
    """Records that the model has so far got right, and how far they may be changed."""

    origins: Tensor
    labels: Tensor
    region: Region
    starts: Tensor
    """What the attack returned at the radius before or, at the first, the origins."""
    lead: float
    """The margin at which a record is surely fooled. Infinite if noise or rounding may undo any."""
    generator: torch.Generator


class Perturbed(NamedTuple):
    points: Tensor
    """One for each origin, whether or not it fools the model. The threat judges that."""
    note: str = ""
    """Goes in the results, as that the search stalled must."""


class EvasionAttack(Component):
    """Subclass `GradientAttack` or `QueryAttack`."""

    kind: ClassVar[str] = "evasion attack"
    package: ClassVar[str] = "mlgauntlet.threats.evasion"

    norms: ClassVar[tuple[Norm, ...]] = ("linf", "l2")


class GradientAttack(EvasionAttack):
    """It is given a copy of the defended network, so it is adaptive."""

    def passes(self) -> int:
        """The most gradients for one record and radius, so that the longest work starts first."""
        return 1

    @abstractmethod
    def perturb(self, scene: Scene, network: Network) -> Perturbed: ...


class QueryAttack(EvasionAttack):
    """It sees only the Oracle's answers, so no masking of gradients can stop it."""

    @abstractmethod
    def perturb(self, scene: Scene, ask: Ask, budget: int) -> Perturbed:
        """It may ask `budget` times for each record."""
