from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt

from mlgauntlet.threats.reverse_engineering.attack import Lab
from mlgauntlet.threats.reverse_engineering.kennen_o import KennenO
from mlgauntlet.threats.reverse_engineering.metamodel import Metamodel
from mlgauntlet.training.randomness import seeded

WARMUP_EPOCHS, METAMODEL_LR = 10, 3e-4


class KennenIo(KennenO):
    """`kennen-o`, on images that were trained together with a metamodel.

    Oh et al. train the two in turn. Here they move at once, since a metamodel that has learnt a
    small zoo by heart gives the images no useful gradient.
    """

    name: ClassVar[str] = "kennen-io"

    crafting_epochs: PositiveInt = 100
    """Passes over the attacker's boxes, ten a step."""
    crafting_lr: PositiveFloat = 0.05
    """Adam's rate on the pixels. It falls to zero."""

    def craft(self, lab: Lab, honest: torch.Tensor) -> torch.Tensor:
        own = lab.answers(honest, range(len(lab.values)))
        metamodel = Metamodel.trained(own, lab.values, self.hidden, WARMUP_EPOCHS, lab.seed).train()
        learning = metamodel.optimizer(METAMODEL_LR)
        with seeded(lab.seed, honest.device):
            return lab.optimized(
                honest, metamodel, self.crafting_epochs, self.crafting_lr, learning
            )
