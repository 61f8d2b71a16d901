"""A network's weights as they were after earlier epochs."""

import re
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from mlgauntlet.core.job import Array


class History:
    def __init__(self, network: nn.Module, epochs: Sequence[int]) -> None:
        self.network = network
        self.states = {epoch: copy_of_state(network) for epoch in epochs}

    def note(self, epoch: int) -> None:
        if epoch in self.states:
            self.states[epoch] = copy_of_state(self.network)

    def flat(self) -> dict[str, Tensor]:
        return {
            f"{epoch}:{name}": each
            for epoch, state in self.states.items()
            for name, each in state.items()
        }


def state_after(state: Mapping[str, Array], epoch: int | None) -> dict[str, Array]:
    """Of a predictor's state, the part for one of `training.snapshots`, or else for the end."""
    prefix = "" if epoch is None else f"{epoch}:"
    own = {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
    return {name: each for name, each in own.items() if not re.match(r"\d+:", name)}


def copy_of_state(network: nn.Module) -> dict[str, Tensor]:
    # A deep copy would take the whole stack, of which these are views.
    return {name: each.clone() for name, each in network.state_dict().items()}
