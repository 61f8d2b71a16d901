"""A two-class SVM that retrains from its last solution when its kernel matrix changes a little.

It scores f = Kβ + b. Each β lies between 0 and C times its record's sign, and those strictly
between belong to the records on the margin. A free bias needs Σβ = 0, and a penalized one Σβ = b.
"""

import numpy as np

from mlgauntlet.core.errors import DivergedError
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices

TOLERANCE = 1e-6
MOST_EXCHANGES = 12


class KernelSvm:
    def __init__(self, kernel: Array, signs: Array, c: float, free_bias: bool) -> None:
        """`kernel` is kept, not copied: change it in place, then call `retrain`."""
        self.kernel, self.signs, self.c, self.free_bias = kernel, signs, c, free_bias
        self.lowest, self.highest = np.minimum(c * signs, 0), np.maximum(c * signs, 0)
        self.ridge, self.slack = 1e-11 * (kernel.diagonal().mean() or 1), 1e-12 * c
        self._start_from_libsvm()
        self.retrain()

    def retrain(self) -> None:
        if self._exchange():
            return
        if self.free_bias:  # After so large a change, libsvm comes nearer than the last solution.
            self._start_from_libsvm()
        self._pivot()

    def sensitivity(self, rows: Array, slopes: Array) -> Array:
        """How a loss changes with each training record's score, once retraining has made up for it.

        The loss has these `slopes` in the scores of other records, whose kernel `rows` are given.
        """
        result = np.zeros(len(self.signs))
        if len(margin := np.flatnonzero(self.on_margin)) or not self.free_bias:
            result[margin] = -self._solve(margin, slopes @ rows[:, margin], slopes.sum())[:-1]
        else:
            result[self._bracket(self.signs - self.kernel @ self.beta)] = -slopes.sum() / 2
        return result

    def _start_from_libsvm(self) -> None:
        from sklearn.svm import SVC

        machine = SVC(C=self.c, kernel="precomputed").fit(self.kernel, self.signs)
        self.beta, self.bias = np.zeros(len(self.signs)), 0.0
        self.beta[machine.support_] = machine.dual_coef_[0]
        self.on_margin = (self.lowest < self.beta) & (self.beta < self.highest)

    def _exchange(self) -> bool:
        """Solves for a guess at the margin and corrects all its mistakes at once. It may fail."""
        beta, bias, on_margin = self.beta.copy(), self.bias, self.on_margin
        gaps = self.signs - self.kernel @ beta - bias
        middle = self.c * self.signs / 2
        for _ in range(MOST_EXCHANGES):
            if not len(margin := on_margin.nonzero()[0]):
                break
            step = self._solve(margin, gaps[margin], (not self.free_bias) * bias - beta.sum())
            beta[margin] += step[:-1]
            bias += step[-1]
            strained = self._strain(beta, self.signs - self.kernel @ beta - bias) > TOLERANCE
            inside = (self.lowest + self.slack < beta) & (beta < self.highest - self.slack)
            if not strained.any() and inside[margin].all():
                self.beta, self.bias, self.on_margin = beta, bias, inside
                return True
            beta = np.where(inside, beta, np.where(beta > middle, self.highest, self.lowest))
            gaps = self.signs - self.kernel @ beta - bias
            on_margin = inside | (strained & ~on_margin)
        return False

    def _pivot(self) -> None:
        """The active-set method, slow and sure: one record joins or leaves the margin at a time."""
        for _ in range(100 * len(self.signs)):
            if not self._settle_margin():
                continue
            gaps = self.signs - self.kernel @ self.beta
            if self.free_bias and not self.on_margin.any():
                self.bias = gaps[self._bracket(gaps)].mean()
            strain = self._strain(self.beta, gaps - self.bias)
            if strain[worst := strain.argmax()] > TOLERANCE:
                self.on_margin[worst] = True
            elif (idle := self.on_margin & (self.beta % self.c == 0)).any():
                self.on_margin &= ~idle
            else:
                return
        raise DivergedError("the attacker's SVM did not converge; scale the features")

    def _strain(self, beta: Array, gaps: Array) -> Array:
        """How far each score is from its sign, where β has room to close that gap."""
        strain: Array = np.abs(gaps) * (beta != np.where(gaps > 0, self.highest, self.lowest))
        return strain

    def _settle_margin(self) -> bool:
        """Gives the margin's records a margin of one, unless one of them meets a bound first."""
        margin = np.flatnonzero(self.on_margin)
        if self.free_bias and not len(margin):
            return True
        gaps = self.signs[margin] - self.kernel[margin] @ self.beta - self.bias
        step = self._solve(margin, gaps, (not self.free_bias) * self.bias - self.beta.sum())
        beta, change = self.beta[margin], step[:-1]
        walls = np.where(change > 0, self.highest[margin], self.lowest[margin])
        crossing = np.flatnonzero(np.abs(change) > np.abs(walls - beta) + 1e-9 * self.c)
        shares = (walls - beta)[crossing] / change[crossing]
        share = shares.min(initial=1)
        beta = (beta + share * change).clip(self.lowest[margin], self.highest[margin])
        self.beta[margin] = np.where(np.abs(walls - beta) < self.slack, walls, beta)
        self.bias += share * step[-1]
        if len(crossing):
            first = crossing[shares.argmin()]
            self.beta[margin[first]], self.on_margin[margin[first]] = walls[first], False
        return not len(crossing)

    def _solve(self, margin: Indices, scores: Array, total: float) -> Array:
        """The changes of the margin's β, and then of b, that so change their scores and Σβ."""
        system = np.ones((len(margin) + 1,) * 2)
        system[:-1, :-1] = self.kernel.take(margin, 0).take(margin, 1)
        system.flat[:: len(margin) + 2] += self.ridge
        system[-1, -1] = 0 if self.free_bias else -1
        return np.linalg.solve(system, np.append(scores, total))

    def _bracket(self, gaps: Array) -> Array:
        """With none on the margin, libsvm puts b midway between what these two records allow."""
        above = np.where(self.beta < self.highest, gaps, -np.inf).argmax()
        return np.array([above, np.where(self.beta > self.lowest, gaps, np.inf).argmin()])
