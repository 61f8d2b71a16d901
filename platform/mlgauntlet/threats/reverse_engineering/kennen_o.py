from typing import ClassVar

import torch
from pydantic import PositiveInt

from mlgauntlet.core.settings import Several
from mlgauntlet.threats.reverse_engineering.attack import ReverseEngineeringAttack
from mlgauntlet.threats.reverse_engineering.metamodel import Metamodel


class KennenO(ReverseEngineeringAttack):
    """A metamodel reads the attributes from a box's answers to fixed, honest images."""

    name: ClassVar[str] = "kennen-o"

    queries: PositiveInt = 100
    """How many images."""
    hidden: Several[PositiveInt] = [1000, 1000]
    """The width of each of the metamodel's hidden layers."""
    epochs: PositiveInt = 200
    """Its passes over the attacker's boxes, up to a hundred a step."""

    def budget(self) -> int:
        return self.queries

    def guess(
        self, own: torch.Tensor, values: torch.Tensor, answers: torch.Tensor, seed: int
    ) -> torch.Tensor:
        logits = Metamodel.trained(own, values, self.hidden, self.epochs, seed)(answers)
        return torch.stack([each.argmax(1) for each in logits], 1)
