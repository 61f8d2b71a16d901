"""Knockoff Nets (Orekondy, Schiele and Fritz 2019): ask about other data, and train on that."""

from abc import abstractmethod
from typing import ClassVar

from mlgauntlet.core.errors import InputError
from mlgauntlet.core.keys import derive_seed, shuffled
from mlgauntlet.core.learner import Predictor
from mlgauntlet.threats.stealing.attack import Heist, Means, StealingAttack, Transcript


class Knockoff(StealingAttack):
    def check(self, means: Means, budget: int) -> None:
        if budget > len(means.pool):
            raise InputError(
                f"a budget of {budget} needs as many inputs, but the pool has {len(means.pool)}. "
                "Lower `budgets`, or give a larger `pool` or more `crops`"
            )

    def steal(self, heist: Heist) -> Predictor:
        return heist.train(self.gather(heist))

    @abstractmethod
    def gather(self, heist: Heist) -> Transcript:
        """The policy, which asks about no input twice."""


class KnockoffRandom(Knockoff):
    """Knockoff Nets: ask about the pool in a random order (Orekondy et al. 2019)."""

    name: ClassVar[str] = "knockoff-random"

    def gather(self, heist: Heist) -> Transcript:
        pool = heist.means.pool
        order = shuffled(len(pool), derive_seed(heist.seed, "pool"))
        return heist.ask(pool.inputs(order[: heist.budget]))
