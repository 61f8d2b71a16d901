from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt

from mlgauntlet.core.data import Data
from mlgauntlet.core.errors import InputError
from mlgauntlet.threats.reverse_engineering.attack import (
    Lab,
    ReverseEngineeringAttack,
    balancing_weights,
)
from mlgauntlet.threats.reverse_engineering.zoo import ATTRIBUTES

FEWEST_CLASSES = 8
"""Oh et al.'s zoo has so many bins of parameter counts."""


class KennenI(ReverseEngineeringAttack):
    """Crafts one image an attribute, whose predicted class is that attribute's value.

    Oh et al. read class k as value k. Here the attacker's own boxes say what each class stands
    for, which is the same where the crafting has worked, and also follows a defense.
    """

    name: ClassVar[str] = "kennen-i"

    crafting_epochs: PositiveInt = 200
    """Passes over the attacker's boxes, ten a step."""
    crafting_lr: PositiveFloat = 0.1
    """Adam's rate on the pixels. It falls to zero."""

    def budget(self) -> int:
        return len(ATTRIBUTES)

    def check(self, data: Data) -> None:
        if len(data.classes) < FEWEST_CLASSES:
            raise InputError(
                f"it names an attribute's values by classes, and needs {FEWEST_CLASSES} of them, "
                f"but the data has {len(data.classes)}"
            )

    def craft(self, lab: Lab, honest: torch.Tensor) -> torch.Tensor:
        def logits(answers: torch.Tensor) -> tuple[torch.Tensor, ...]:
            if (most := int(lab.values.max()) + 1) > answers.shape[-1]:
                raise ValueError(f"an attribute has {most} values, and so more than the classes")
            return answers.unbind(1)

        return lab.optimized(honest, logits, self.crafting_epochs, self.crafting_lr)

    def guess(
        self, own: torch.Tensor, values: torch.Tensor, answers: torch.Tensor, seed: int
    ) -> torch.Tensor:
        attributes = torch.arange(len(ATTRIBUTES), device=values.device)
        weights = balancing_weights(values)
        votes = weights.new_zeros(len(attributes), own.shape[-1] + 1, int(values.max()) + 1)
        votes.index_put_((attributes, _said(own), values), weights, accumulate=True)
        return votes.argmax(-1)[attributes, _said(answers)]


def _said(answers: torch.Tensor) -> torch.Tensor:
    """The predicted class, or one past the last for the even odds of a refusal."""
    is_even = answers.amax(-1) == answers.amin(-1)
    return answers.argmax(-1).masked_fill(is_even, answers.shape[-1])
