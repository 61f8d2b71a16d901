"""Training that goes on from the weights of another model of the same architecture."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import nn

from mlgauntlet.core.data import Data
from mlgauntlet.core.defense import Defense
from mlgauntlet.core.job import Array
from mlgauntlet.training.recipe import Recipe


class _Load(Defense):
    name: ClassVar[str] = "the warm start"

    state: dict[str, Any]

    @property
    def key(self) -> str:
        return self.name

    def network(self, network: nn.Module, data: Data) -> nn.Module:
        network.load_state_dict({name: torch.from_numpy(each) for name, each in self.state.items()})
        return network


def warm_started(recipe: Recipe, state: dict[str, Array]) -> Recipe:
    """For use inside a job, whose own key must cover the weights. Defenses act after the load."""
    return replace(recipe, defenses=(_Load(state=state), *recipe.defenses))
