from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch

from mlgauntlet.core.oracle import Oracle
from mlgauntlet.threats.watermark.attack import BlackBox, Copy, Retraining, Thief
from mlgauntlet.training.distillation import distil


class Stealing(Retraining, BlackBox):
    """Train a new model on the owner's answers about the thief's records, one query each."""

    name: ClassVar[str] = "stealing"

    def remove(self, oracle: Oracle, thief: Thief) -> Copy:
        data = thief.recipe.data
        inputs = data.inputs(np.arange(len(data)))
        answers = torch.cat([oracle.query(chunk) for chunk in data.chunks(np.arange(len(data)))])
        recipe = thief.recipe
        if recipe.network_learner:
            recipe = replace(recipe, training=self.training(thief))
        refused = int(torch.cat(oracle.refusals).sum())
        note = f"{refused:,} of the thief's {len(data):,} queries were refused" * bool(refused)
        return Copy(distil(recipe, inputs, answers, thief.seed, thief.device), note=note)
