from dataclasses import dataclass
from typing import ClassVar

import torch

from mlgauntlet.core.data import Inputs
from mlgauntlet.defenses.sanitizers.base import Geometric, Ranking, Score
from mlgauntlet.defenses.sanitizers.rows import class_means, distances


class Sphere(Geometric, Ranking):
    """Drop the records farthest from their class's mean, by ‖x − μ_y‖ (Steinhardt et al. 2017)."""

    name: ClassVar[str] = "sphere"

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        return SphereScore(class_means(rows, labels, classes))


@dataclass(frozen=True)
class SphereScore(Score):
    means: torch.Tensor

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return distances(rows, self.means, labels)
