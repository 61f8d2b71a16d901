from typing import ClassVar

from mlgauntlet.perturb.ascent import Network, log_odds
from mlgauntlet.perturb.regions import Norm
from mlgauntlet.threats.evasion.attack import GradientAttack, Perturbed, Scene
from mlgauntlet.threats.evasion.climb import Climb


class AddOnly(GradientAttack):
    """Set the permitted bit with the largest gradient, again and again (Grosse et al. 2017).

    The paper climbs the benign class's probability. Its log-odds have a gradient in the same
    direction, which does not vanish where the model is sure.
    """

    name: ClassVar[str] = "add-only"
    norms: ClassVar[tuple[Norm, ...]] = ("additions",)

    def perturb(self, scene: Scene, network: Network) -> Perturbed:
        added = scene.region.size(scene.starts - scene.origins)
        climb = Climb(scene, network, log_odds)
        climb.run(scene.starts, [1] * (int(scene.region.radius) - int(added.min())))
        return climb.result()
