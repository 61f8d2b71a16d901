from dataclasses import dataclass
from typing import ClassVar

import torch

from mlgauntlet.core.data import Inputs
from mlgauntlet.defenses.sanitizers.base import Geometric, Ranking, Score
from mlgauntlet.defenses.sanitizers.rows import class_means, product


class Slab(Geometric, Ranking):
    """Drop the records farthest out along the line between class means (Steinhardt et al. 2017).

    The score is the largest |(μ_y − μ_j)ᵀ(x − μ_y)| over classes j: for two, the paper's formula.
    """

    name: ClassVar[str] = "slab"

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        return SlabScore(class_means(rows, labels, classes), labels.unique())


@dataclass(frozen=True)
class SlabScore(Score):
    means: torch.Tensor
    present: torch.Tensor
    """The classes that have a mean."""

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        # Only differences of means count, and centring them keeps the products small.
        axes = (self.means - self.means[self.present].mean(0)).T
        along = product(rows, axes)
        along = along - (self.means @ axes)[labels].to(along)
        own = along[torch.arange(len(labels)), labels]
        return (along[:, self.present] - own[:, None]).abs().amax(1)
