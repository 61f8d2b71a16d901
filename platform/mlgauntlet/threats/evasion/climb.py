"""The loop of the gradient attacks."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mlgauntlet.perturb.ascent import Network, Objective, margin, slope
from mlgauntlet.threats.evasion.attack import Perturbed, Scene

STALLED = "stalled: the gradient was zero for some records, so they may not be robust"


class Climb:
    """Keeps each record's best point so far. One that fools the model leaves the batch."""

    def __init__(self, scene: Scene, network: Network, objective: Objective) -> None:
        self.scene, self.network, self.objective = scene, network, objective
        self.best = scene.starts.clone()
        self.margins = scene.origins.new_full(scene.labels.shape, -torch.inf)
        self.has_moved = torch.zeros_like(scene.labels, dtype=torch.bool)

    def run(self, starts: Tensor, lengths: Sequence[float]) -> None:
        """A step of each length."""
        scene, region = self.scene, self.scene.region
        rows = (self.margins < scene.lead).nonzero()[:, 0]
        points, origins, labels = starts[rows], scene.origins[rows], scene.labels[rows]
        for length in lengths:
            if not len(rows):
                return
            seen = region.saved(points, origins)
            logits, gradient = slope(self.network, seen, labels, self.objective)
            self.has_moved[rows] |= gradient.flatten(1).any(1)
            points = region.step(points, gradient, origins, length)
            if (fooled := self._keep_better(rows, seen, logits)).any():
                rows, points, origins, labels = (
                    each[~fooled] for each in (rows, points, origins, labels)
                )
        if len(rows):
            self._keep_better(rows, seen := region.saved(points, origins), self.network(seen))

    def result(self) -> Perturbed:
        is_stalled = bool((~self.has_moved & (self.margins <= 0)).any())
        return Perturbed(self.best, STALLED * is_stalled)

    def _keep_better(self, rows: Tensor, points: Tensor, logits: Tensor) -> Tensor:
        margins = margin(logits, self.scene.labels[rows])
        better = margins >= self.margins[rows]
        self.best[rows[better]], self.margins[rows[better]] = points[better], margins[better]
        return margins >= self.scene.lead
