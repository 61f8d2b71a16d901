"""The loop of the attacks that climb the Oracle's scores by random search."""

from abc import abstractmethod
from bisect import bisect_left

import torch
from torch import Tensor

from mlgauntlet.core.oracle import normalized
from mlgauntlet.perturb.ascent import true, wrong
from mlgauntlet.perturb.regions import per_record
from mlgauntlet.threats.evasion.attack import Ask, Perturbed, QueryAttack, Scene

BLIND = "stalled: most answers never changed, so this was a blind search, which is a weak attack"
HALVINGS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)
"""The shares of the budget at which a proposal shrinks, as in Andriushchenko et al."""
LEAST_LOG_PROBABILITY = -1e4


class RandomSearch(QueryAttack):
    """Keeps each proposal that is no worse. So on labels alone it walks at random."""

    @abstractmethod
    def first(self, scene: Scene) -> Tensor: ...

    @abstractmethod
    def propose(self, points: Tensor, origins: Tensor, scene: Scene, halvings: int) -> Tensor:
        """Change a part of each point, halved so many times."""

    def perturb(self, scene: Scene, ask: Ask, budget: int) -> Perturbed:
        region, origins = scene.region, scene.origins
        rows = torch.arange(len(origins), device=origins.device)
        best = region.saved(self.first(scene), origins)
        margins = told_margin(ask(rows, best), scene.labels)
        has_learnt = torch.zeros_like(rows, dtype=torch.bool)
        for asked in range(1, budget):
            if not len(rows := rows[margins[rows] < scene.lead]):
                break
            kept, own = best[rows], origins[rows]
            halvings = bisect_left(HALVINGS, asked / budget)
            points = region.saved(self.propose(kept, own, scene, halvings), own)
            found = told_margin(ask(rows, points), scene.labels[rows])
            has_learnt[rows] |= found.isfinite() & (found != margins[rows])
            best[rows] = torch.where(per_record(found >= margins[rows], kept), points, kept)
            margins[rows] = torch.maximum(found, margins[rows])
        failed = margins <= 0
        return Perturbed(best, BLIND * bool(2 * (failed & ~has_learnt).sum() > failed.sum()))


def told_margin(answers: Tensor, labels: Tensor) -> Tensor:
    """If all wrong classes read zero, the true one's score still guides. A refusal is the worst."""
    is_empty = answers.isneginf().all(1, keepdim=True)
    answers = torch.where(is_empty, normalized(answers), answers)
    rival = wrong(answers, labels).amax(1).clamp(min=LEAST_LOG_PROBABILITY)
    margins = rival - true(answers, labels)
    return margins.masked_fill(margins.isnan(), -torch.inf)
