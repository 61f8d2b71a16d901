from typing import ClassVar

import numpy as np

from mlgauntlet.threats.poisoning.attack import PoisoningAttack, Poisons, Scene


class LabelFlip(PoisoningAttack):
    """Copies of random records that the attacker aims at, each with a random wrong label."""

    name: ClassVar[str] = "label-flip"

    def craft(self, scene: Scene) -> Poisons:
        random, aim = np.random.default_rng(scene.seed), scene.aim
        chosen = np.resize(random.permutation(len(aim)), scene.count)
        shifts = random.integers(1, len(aim.classes), scene.count)
        return Poisons(aim.inputs(chosen), (aim.y[chosen] + shifts) % len(aim.classes))
