from typing import ClassVar

from mlgauntlet.threats.targeted.attack import Crafted, TargetedAttack, Trials
from mlgauntlet.threats.targeted.lab import Lab


class Control(TargetedAttack):
    """Adds the bases as they are. What it flips, an attack gets no credit for."""

    name: ClassVar[str] = "control"

    def craft(self, trials: Trials, lab: Lab) -> Crafted:
        return Crafted(self.starts(trials))
