"""Witches' Brew (Geiping et al. 2021): minimize 1 − cos(∇_θ ℓ(t, y), Σ_j ∇_θ ℓ(x_j, y)).

Training on the poisons x_j then also lowers the loss of the target t under their label y. θ are the
weights that the victim trains, as they stand in the attacker's surrogate.

Departures: the cosine takes all the poisons at once, not a mini-batch; crops shift by whole pixels,
as the victim's do; and the best restart is judged without them.
"""

from collections.abc import Callable
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import nn

from mlgauntlet.core.errors import InputError
from mlgauntlet.core.keys import derive_seed
from mlgauntlet.core.settings import Several
from mlgauntlet.threats.targeted.attack import LEVELS, Crafted, TargetedAttack, Trials
from mlgauntlet.threats.targeted.lab import Lab
from mlgauntlet.threats.targeted.summing import summed
from mlgauntlet.training.batches import shift_and_flip
from mlgauntlet.training.recipe import Recipe

Mismatch = Callable[[torch.Tensor], torch.Tensor]
"""From one trial's poisons to 1 − cos."""

RADIUS = 8
DECAYS = (3 / 8, 5 / 8, 7 / 8)


class GradientMatching(TargetedAttack):
    """Aligns the poisons' gradient with the one that would teach the victim the wrong label."""

    name: ClassVar[str] = "gradient-matching"
    needs_surrogate: ClassVar[bool] = True

    radius: int | None = Field(RADIUS, ge=0, le=LEVELS)
    """The most that a pixel may differ from the base's, in levels of 255. Null for no limit."""
    steps: int = Field(250, ge=1, le=100_000)
    """Of each restart."""
    restarts: int = Field(8, ge=1, le=1000)
    """Each begins from other noise, and the best match is kept."""
    lr: float = Field(0.025, gt=0)
    """The paper's 0.1 of CIFAR-10's deviation. It falls tenfold at 3/8, 5/8 and 7/8 of the way."""
    augment: Several[Literal["crop", "flip"]] | None = None
    """Craft through these, drawn anew at each step. It must be given if the victim augments."""

    def check(self, recipe: Recipe) -> None:
        if self.augment is None and (used := recipe.training.augment):
            raise InputError(
                f"the victim augments its images; set the attack's `augment` to [{', '.join(used)}]"
                ", or to [] for an attacker who does not know that"
            )

    def passes(self) -> int:
        return 3 * self.steps * self.restarts

    def craft(self, trials: Trials, lab: Lab) -> Crafted:
        """One trial at a time, since each needs gradients as large as the network."""
        poisons = torch.empty_like(trials.bases)
        for at in torch.arange(len(poisons), device=poisons.device):
            trial = trials.take(at[None])
            mismatch = _mismatch(trial, lab)
            tries = (self._descend(mismatch, trial, each) for each in range(self.restarts))
            poisons[at] = min(tries, key=lambda each: float(mismatch(each).nan_to_num(torch.inf)))
        return Crafted(poisons, torch.full_like(trials.labels, self.steps * self.restarts))

    def _descend(self, mismatch: Mismatch, trial: Trials, restart: int) -> torch.Tensor:
        seed = derive_seed(self.name, int(trial.numbers), restart)
        random = torch.Generator().manual_seed(seed)
        start, (low, high) = self.starts(trial)[0], (each[0] for each in self.box(trial))
        noise = torch.randn(start.shape, generator=random).to(start)
        poisons = (start + noise * (self.radius or RADIUS) / LEVELS).clamp_(low, high)
        adam = torch.optim.Adam([poisons], fused=True)
        for step in range(self.steps):
            with torch.enable_grad():
                own = poisons.detach().requires_grad_()
                (gradient,) = torch.autograd.grad(mismatch(self._augmented(own, random)), own)
            if not gradient.isfinite().all():  # The sign of NaN is 0, which would hide it.
                return poisons.fill_(torch.nan)
            poisons.grad = gradient.sign().contiguous()
            adam.param_groups[0]["lr"] = self.lr / 10 ** sum(
                step >= self.steps * at for at in DECAYS
            )
            adam.step()
            poisons.clamp_(low, high)
        return poisons

    def _augmented(self, images: torch.Tensor, random: torch.Generator) -> torch.Tensor:
        if not self.augment:
            return images
        reach = max(1, min(images.shape[2:]) // 8) * ("crop" in self.augment)
        shifts = torch.randint(-reach, reach + 1, (len(images), 2), generator=random)
        flips = (torch.rand(len(images), 1, generator=random) < 0.5) & ("flip" in self.augment)
        return shift_and_flip(images, shifts.to(images.device), flips.to(images.device))


def _mismatch(trial: Trials, lab: Lab) -> Mismatch:
    surrogate = lab.surrogate
    assert surrogate
    network = nn.Sequential(lab.extractor(), surrogate) if lab.data.origin else surrogate
    weights = [each for each in surrogate.parameters() if each.requires_grad]

    def gradient(images: torch.Tensor) -> torch.Tensor:
        with torch.enable_grad():
            loss = _cross_entropy(network(images), trial.labels)
            parts = torch.autograd.grad(
                loss, weights, create_graph=images.requires_grad, materialize_grads=True
            )
        return torch.cat([each.flatten() for each in parts])

    wanted = _direction(gradient(trial.targets))
    return lambda poisons: 1 - wanted @ _direction(summed(gradient, poisons, lab.images_per_pass))


def _cross_entropy(logits: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    """Summed. In the usual form, a sure answer's own term of the gradient rounds to zero."""
    others = logits.index_fill(1, label, -torch.inf).logsumexp(1, keepdim=True)
    return nn.functional.softplus(others - logits[:, label]).sum()


def _direction(gradient: torch.Tensor) -> torch.Tensor:
    """Scaled first, since the squares of a well-fitted record's gradient underflow."""
    largest = gradient.detach().abs().max().clamp(min=1e-30)
    return nn.functional.normalize(gradient / largest, dim=0)
