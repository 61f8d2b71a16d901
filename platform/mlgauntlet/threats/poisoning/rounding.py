"""Randomized rounding, which turns a real point into whole counts with the same mean."""

import numpy as np

from mlgauntlet.core.job import Array


def rounded(points: Array, random: np.random.Generator) -> Array:
    floors = np.floor(points)
    return np.asarray(floors + (random.random(points.shape) < points - floors))


def expected_squares(points: Array) -> Array:
    """Of each value once `rounded`: the chord of x² between the whole numbers on either side."""
    floors = np.floor(points)
    return np.asarray((2 * floors + 1) * points - floors * (floors + 1))
