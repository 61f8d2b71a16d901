"""What the attacks of Koh, Steinhardt and Liang (2022) share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import Field

from mlgauntlet.core.data import Inputs
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.job import Array
from mlgauntlet.core.keys import Indices, derive_seed
from mlgauntlet.models.svm import Svm
from mlgauntlet.threats.poisoning.attack import PoisoningAttack, Poisons, Scene
from mlgauntlet.threats.poisoning.feasible import Feasible, feasible_sets
from mlgauntlet.threats.poisoning.hinge import Hinge, minimizer
from mlgauntlet.threats.poisoning.rounding import rounded
from mlgauntlet.training.recipe import Recipe


@dataclass(frozen=True)
class Problem:
    """The defender minimizes ½‖θ‖² + cost × the hinge loss summed over records and poisons."""

    scene: Scene
    clean: Hinge
    aim: Hinge
    feasible: list[Feasible]
    """For each label."""

    def cost(self, added: int) -> float:
        model = self.scene.recipe.model
        assert isinstance(model, Svm)
        return model.c_for(len(self.clean) + added)

    @cached_property
    def unpoisoned(self) -> Array:
        return minimizer(self.clean.rows, np.full(len(self.clean), self.cost(0)))

    def clean_gradient(self, theta: Array) -> Array:
        """Of all but the poisons' terms, in units where a poison adds its own loss's gradient."""
        of_norm = theta / self.cost(self.scene.count)
        return np.asarray(of_norm + len(self.clean) * self.clean.gradient(theta))


class ConcentratedAttack(PoisoningAttack):
    """Stacks copies of a few points, which are each other's neighbours, inside a feasible set."""

    kept: float = Field(0.9, gt=0.5, le=1)
    """Poisons stay in the sphere and the slab that hold this share of their class."""
    repeats: int = Field(2, ge=1)
    """Counts and bits are rounded at random, and each rounded point is used this many times."""

    def check(self, recipe: Recipe) -> None:
        model, data = recipe.model, recipe.data
        if not isinstance(model, Svm) or model.kernel != "linear":
            other = f"the {model.kernel} kernel" if isinstance(model, Svm) else model.title
            raise InputError(f"is derived for `model: svm` with the linear kernel, not {other}")
        if model.free_bias:
            raise InputError("is derived for a penalized bias, and is far weaker with `free_bias`")
        if len(data.classes) != 2:
            raise InputError(f"needs two classes, not {len(data.classes)}: see `only_classes`")
        if data.domain == "tokens":
            raise InputError("moves features continuously, which it cannot do for tokens")

    def problem(self, scene: Scene) -> Problem:
        if len(np.unique(scene.train.y)) < 2:
            raise InputError(f"{self.title} needs training records of both classes")
        feasible = feasible_sets(scene.train, self.kept)
        return Problem(scene, Hinge.of(scene.train), Hinge.of(scene.aim), feasible)

    def poisons(self, problem: Problem, points: Array, labels: Indices, copies: Indices) -> Poisons:
        """So many copies of each point."""
        sources = np.repeat(np.arange(len(points)), copies)
        rows = points[sources]
        if problem.feasible[0].is_whole:
            random = np.random.default_rng(derive_seed(problem.scene.seed, "rounding"))
            repeat = (np.arange(len(sources)) - np.searchsorted(sources, sources)) % self.repeats
            rows = rounded(rows[repeat == 0], random)[np.cumsum(repeat == 0) - 1]
        return Poisons(as_inputs(problem.scene, rows), labels[sources])


def as_inputs(scene: Scene, rows: Array) -> Inputs:
    return torch.from_numpy(rows).reshape(-1, *scene.train.shape)
