from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from mlgauntlet.perturb.ascent import Network, falling, log_odds, margin
from mlgauntlet.threats.evasion.attack import GradientAttack, Perturbed, Scene
from mlgauntlet.threats.evasion.climb import Climb


class Pgd(GradientAttack):
    """Projected gradient ascent (Madry et al. 2018), with steps that start long and shrink."""

    name: ClassVar[str] = "pgd"

    steps: int = Field(40, ge=1, le=100_000)
    """For each run and radius."""
    restarts: int = Field(0, ge=0, le=1000)
    """Further runs from random points, for the records that are not yet fooled."""
    step_size: PositiveFloat | None = None
    """Fix it at this share of the radius, and start every run at random, as the paper does."""
    loss: Literal["cross-entropy", "margin"] = "cross-entropy"
    """`margin` is the best wrong logit less the true one."""

    def passes(self) -> int:
        return self.steps * (1 + self.restarts)

    def perturb(self, scene: Scene, network: Network) -> Perturbed:
        region = scene.region
        climb = Climb(scene, network, margin if self.loss == "margin" else log_odds)
        shares = [self.step_size or falling(step, self.steps) for step in range(self.steps)]
        for run in range(1 + self.restarts):
            is_random = run or self.step_size
            starts = region.start(scene.origins, scene.generator) if is_random else scene.starts
            climb.run(starts, [share * region.radius for share in shares])
        return climb.result()
