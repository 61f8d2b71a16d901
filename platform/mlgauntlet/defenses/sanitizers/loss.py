from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from mlgauntlet.core.data import VALUES_PER_CHUNK, Data, Inputs, dense
from mlgauntlet.core.defense import Pile
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.keys import Indices
from mlgauntlet.core.learner import Predictor
from mlgauntlet.defenses.sanitizers.base import Ranking, Region, Score
from mlgauntlet.defenses.sanitizers.rows import product


class LossFilter(Ranking):
    """Drop the records that a model trained without the filter fits worst (Koh et al. 2022).

    Its rows are logits z, and the score is 1 − z_y + log Σ_{j≠y} exp z_j. That is an SVM's
    unclipped hinge 1 − y·f(x), and orders records as cross-entropy does without ever saturating.
    """

    name: ClassVar[str] = "loss"

    def view(self, pile: Pile, members: Indices) -> Inputs:
        return pile.trained(self.oracle).logits(pile.data, members)

    def fit(self, rows: Inputs, labels: torch.Tensor, classes: int) -> Score:
        return _Hinge()

    def region(self, pile: Pile) -> Region:
        """What it accepts of inputs, for a linear model."""
        score = _LinearHinge(*_weights_of(pile.trained(self.oracle), pile.data))
        some = pile.members[:: max(1, len(pile.members) // 32)]
        expected = self.view(pile, some)
        found = score.logits(dense(pile.data.inputs(some)).flatten(1))
        if not (found - expected).abs().max() <= 1e-3 * expected.abs().max():
            raise InputError(f"{self.title} has a region with a gradient only for a linear model")
        return replace(super().region(pile), score=score)


class _Hinge(Score):
    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        logits = dense(rows)
        own = labels[:, None].to(logits.device)
        return 1 - logits.gather(1, own)[:, 0] + logits.scatter(1, own, -torch.inf).logsumexp(1)


@dataclass(frozen=True)
class _LinearHinge(_Hinge):
    weight: torch.Tensor
    bias: torch.Tensor

    def logits(self, rows: Inputs) -> torch.Tensor:
        products = product(rows, self.weight)
        return products + self.bias.to(products)

    def __call__(self, rows: Inputs, labels: torch.Tensor) -> torch.Tensor:
        return super().__call__(self.logits(rows), labels)


def _weights_of(model: Predictor, data: Data) -> tuple[torch.Tensor, torch.Tensor]:
    """A linear model's answers at the unit vectors and the origin, whatever trained it."""
    if data.domain == "tokens":
        raise InputError("tokens have no gradient")
    width = int(np.prod(data.shape))
    positions, answers = torch.arange(width), []
    for part in torch.arange(width + 1).split(max(1, VALUES_PER_CHUNK // width)):
        units = (part[:, None] == positions).to(torch.get_default_dtype())
        answers.append(model(units.view(-1, *data.shape)))
    logits = torch.cat(answers)
    return logits[:-1] - logits[-1], logits[-1]
