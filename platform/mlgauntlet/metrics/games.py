"""Two-player zero-sum games, in which the row player pays the column player."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mlgauntlet.core.job import Array
from mlgauntlet.metrics.intervals import Estimate


class Solution(NamedTuple):
    value: float
    rows: Array
    """How often to play each row, so as to pay at most the value against any column."""
    columns: Array
    """How often to play each column, so as to be paid at least the value against any row."""


def solve(payoffs: ArrayLike) -> Solution:
    """By linear programming. Where several mixtures are as good, it gives one of them."""
    from scipy.optimize import linprog

    matrix = np.asarray(payoffs, dtype=float)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"the payoffs must be a matrix of finite numbers, not {payoffs!r:.80}")
    # With payoffs from 1 to 2, the row mixture over the value is the largest x ≥ 0 with xᵀP ≤ 1,
    # and the column mixture over the value is its dual.
    lowest, spread = matrix.min(), np.ptp(matrix) or 1
    scaled = 1 + (matrix - lowest) / spread
    found = linprog(-np.ones(len(scaled)), scaled.T, np.ones(scaled.shape[1]))
    if not found.success:
        raise ArithmeticError(f"the game could not be solved: {found.message}")
    rows, columns = (
        np.abs(each) / np.abs(each).sum() for each in (found.x, found.ineqlin.marginals)
    )
    return Solution(float(rows @ matrix @ columns), rows, columns)


def value_of_rates(successes: Array, trials: int) -> Estimate:
    """Of a game whose payoffs are shares of so many trials.

    No payoff can lower the value by rising. So exact intervals that hold for all the payoffs at
    once (Bonferroni) bound it, however the cells depend on each other.
    """
    tail, failures = 0.025 / successes.size, trials - successes
    lows = np.where(successes > 0, special.betaincinv(successes, failures + 1, tail), 0)
    highs = np.where(failures > 0, special.betaincinv(successes + 1, failures, 1 - tail), 1)
    value, low, high = (solve(each).value for each in (successes / trials, lows, highs))
    return Estimate(value, low, high, trials)
