"""A learner whose models' weights are changed once they are trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from mlgauntlet.core.data import Data
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices
from mlgauntlet.core.learner import Predictor, Wrapping


@dataclass(frozen=True)
class Retouching(Wrapping):
    retouch: Callable[[Array], Array]

    def fit(
        self, data: Data, members: Sequence[Indices], seeds: Sequence[int], device: torch.device
    ) -> list[Predictor | Exception]:
        return [
            outcome
            if isinstance(outcome, Exception)
            else self.restore({n: self.retouch(w) for n, w in outcome.state().items()}, device)
            for outcome in self.base.fit(data, members, seeds, device)
        ]
