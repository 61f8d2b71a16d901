from typing import ClassVar

from mlgauntlet.perturb.ascent import Network, log_odds
from mlgauntlet.threats.evasion.attack import GradientAttack, Perturbed, Scene
from mlgauntlet.threats.evasion.climb import Climb


class Fgsm(GradientAttack):
    """One step as long as the radius, up the cross-entropy (Goodfellow et al. 2015)."""

    name: ClassVar[str] = "fgsm"

    def perturb(self, scene: Scene, network: Network) -> Perturbed:
        climb = Climb(scene, network, log_odds)
        climb.run(scene.origins, [scene.region.radius])
        return climb.result()
