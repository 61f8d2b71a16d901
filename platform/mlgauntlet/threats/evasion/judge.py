"""Says which records the deployed model gets right."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mlgauntlet.core.learner import Predictor
from mlgauntlet.core.oracle import Oracle
from mlgauntlet.threats.evasion.targets import Targets


class Judge:
    """Holds the raw outputs for each target's latest version, and releases them all at once.

    Each verdict has a fresh Oracle, so that under a random defense a record always meets the same
    noise. Otherwise every further attack and radius would be a further lottery ticket.
    """

    def __init__(self, model: Predictor, deploy: Callable[[], Oracle], targets: Targets) -> None:
        self.model, self.deploy, self.targets = model, deploy, targets
        self.logits = model.logits(targets.data, targets.indices)

    def submit(self, positions: Tensor, points: Tensor) -> None:
        self.logits[positions] = self.model(points).to(self.logits.dtype)

    def right(self) -> Tensor:
        if not self.logits.amax(1).isfinite().all():
            raise ValueError("the model's outputs for a perturbed record are infinite or NaN")
        return self.deploy().release(self.logits).argmax(1) == self.targets.labels

    def is_steady(self) -> bool:
        """Whether the model itself gives the same outputs twice."""
        sample = self.targets.inputs(np.arange(4) % len(self.targets))
        return torch.equal(self.model(sample), self.model(sample))

    def adds_noise(self) -> bool:
        """Whether the defenses let the same outputs out differently."""
        oracle = self.deploy()
        return not torch.equal(oracle.release(self.logits), oracle.release(self.logits))
