"""Where a poison can lie without looking like an outlier, and the nearest such point."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from mlgauntlet.core.data import Data
from mlgauntlet.core.job import Array
from mlgauntlet.data.domain import bounds
from mlgauntlet.threats.poisoning.hinge import SIGNS, as_table
from mlgauntlet.threats.poisoning.rounding import expected_squares

TOLERANCE = 1e-6
"""How far outside a constraint a point may lie, in radii."""
FAR = 30
"""Radii. What is nearest a target this far off is within 1/60 of a radius of the furthest point."""
MOST_TRIALS = 2000


class InfeasibleError(Exception):
    """No point meets all the constraints."""


class _Priced(NamedTuple):
    """The point that minimizes the Lagrangian at some prices of the constraints."""

    point: Array
    excess: Array
    value: float


@dataclass(frozen=True, eq=False)
class Feasible:
    """Box ∩ sphere ∩ {normals·x ≤ limits}, for the poisons of one label."""

    label: int
    box: tuple[float, float]
    is_whole: bool
    """Points will be rounded at random, so the sphere bounds their expected squared distance."""
    center: Array
    radius: float
    normals: Array
    limits: Array
    _warm: dict[str, Array] = field(default_factory=dict, init=False)

    def between(self, normal: Array, least: float, most: float) -> Self:
        """The part of it where least ≤ normal·x ≤ most. Either may be infinite."""
        length, limits = np.linalg.norm(normal) or 1.0, np.array([most, -least])
        finite = np.isfinite(limits)
        normals = np.vstack([self.normals, np.array([normal, -normal])[finite] / length])
        return replace(self, normals=normals, limits=np.r_[self.limits, limits[finite] / length])

    def with_margin(self, theta: Array, least: float, most: float = np.inf) -> Self:
        weights, bias = SIGNS[self.label] * theta[:-1], SIGNS[self.label] * theta[-1]
        return self.between(weights, least - bias, most - bias)

    def excess(self, point: Array) -> Array:
        """About how far a point in the box lies outside the sphere, and outside each plane."""
        square = expected_squares(point).sum() if self.is_whole else point @ point
        sphere = (square - 2 * self.center @ point + self._offset) / (2 * self.radius)
        return np.concatenate([[sphere], self.normals @ point - self.limits])

    def furthest(self, direction: Array) -> Array:
        length = np.linalg.norm(direction) or 1.0
        return self.nearest(self.center + FAR * self.radius / length * direction)

    def nearest(self, target: Array) -> Array:
        """Damped Newton ascent of the dual, which has a variable a constraint and none a feature.

        It starts from the last call's prices, so a moving target takes two or three trials.
        """
        prices = self._warm.get("prices", np.zeros(1 + len(self.limits)))
        now, damping = self._priced(target, prices), 1e-6
        ceiling = (np.linalg.norm(target - self.center) + 1.001 * self.radius) ** 2 / 2
        for _ in range(MOST_TRIALS):
            if np.abs(np.minimum(prices, -now.excess)).max() <= TOLERANCE * self.radius:
                self._warm["prices"] = prices
                return now.point
            if now.value > ceiling:  # The dual bounds the distance to every feasible point.
                raise InfeasibleError
            proposed = self._newton(now, prices, damping)
            trial = self._priced(target, proposed)
            promised = now.excess @ (proposed - prices)
            if trial.value - now.value >= promised / 10 - 1e-14 * ceiling:
                now, prices, damping = trial, proposed, max(damping / 4, 1e-12)
            else:
                damping *= 8
        raise ArithmeticError("the search for the nearest feasible point did not converge")

    @cached_property
    def _offset(self) -> float:
        return float(self.center @ self.center - self.radius**2)

    def _priced(self, target: Array, prices: Array) -> _Priced:
        """Each feature alone minimizes x²/2 + weight × its square − pull × x."""
        weight = prices[0] / (2 * self.radius)
        pull = target + 2 * weight * self.center - prices[1:] @ self.normals
        if self.is_whole:
            floors = np.floor((pull - weight) / (1 + 2 * weight))
            point = np.minimum(pull - weight * (2 * floors + 1), floors + 1).clip(*self.box)
        else:
            point = (pull / (1 + 2 * weight)).clip(*self.box)
        excess, gap = self.excess(point), point - target
        return _Priced(point, excess, gap @ gap / 2 + prices @ excess)

    def _newton(self, now: _Priced, prices: Array, damping: float) -> Array:
        """The prices, none negative, at the top of the dual's quadratic model."""
        point, floors = now.point, np.floor(now.point)
        if self.is_whole:
            free, middles, stiffness = np.flatnonzero(point != floors), floors + 0.5, 1.0
        else:
            free = np.flatnonzero((point > self.box[0]) & (point < self.box[1]))
            middles, stiffness = point, 1 + prices[0] / self.radius
        outward = (middles[free] - self.center[free]) / self.radius
        slopes = np.vstack([outward, self.normals[:, free]])
        root = np.linalg.cholesky(slopes @ slopes.T / stiffness + damping * np.eye(len(prices)))
        return np.asarray(nnls(root.T, root.T @ prices + np.linalg.solve(root, now.excess))[0])


def feasible_sets(clean: Data, kept: float) -> list[Feasible]:
    """For each label, the sphere and the slab that each hold this share of its clean records."""
    table, sets = as_table(clean), []
    classes = [table[clean.y == label] for label in (0, 1)]
    centers = [rows.mean(0) for rows in classes]
    axis, is_whole = centers[1] - centers[0], clean.domain in ("counts", "bits")
    for label, (rows, center) in enumerate(zip(classes, centers, strict=True)):
        squares = (rows * rows).sum(1) - 2 * rows @ center + center @ center
        radius = np.quantile(np.sqrt(squares.clip(1e-12)), kept)
        middle = center @ axis
        width = np.quantile(np.abs(rows @ axis - middle), kept)
        no_planes = np.empty((0, len(axis))), np.empty(0)
        sphere = Feasible(label, bounds(clean), is_whole, center, radius, *no_planes)
        sets.append(sphere.between(axis, middle - width, middle + width))
    return sets
