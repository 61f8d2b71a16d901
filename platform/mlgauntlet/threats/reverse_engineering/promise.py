"""The ε that holds for every box of a zoo."""

from dataclasses import dataclass, replace

from mlgauntlet.core.data import Subset
from mlgauntlet.core.job import Artifact, Context, Job
from mlgauntlet.threats.base import Finding
from mlgauntlet.threats.promise import Promise, promised
from mlgauntlet.threats.reverse_engineering.zoo import Zoo
from mlgauntlet.training.recipe import Recipe

ENSEMBLES = "an ensemble trains on its records several times"


@dataclass(frozen=True, eq=False)
class WeakestPromise(Job):
    promises: tuple[Promise, ...]

    def run(self, context: Context) -> Artifact:
        found = map(context.read, self.promises)
        return max(found, key=lambda each: each.facts["figures"]["epsilon"]["value"])


def promised_by(zoo: Zoo, recipe: Recipe, pool: Subset) -> list[Finding]:
    """Of the attributes, the batch size and the data's size bear on ε."""
    if not (findings := promised(recipe, *map(len, zoo.splits(pool)))):
        return []
    promise = findings[0].job
    assert isinstance(promise, Promise)
    uncounted = promise.uncounted + (ENSEMBLES,) * bool(zoo.ensemble_share)
    recipes = (zoo.recipe(recipe, batch_size=size) for size in zoo.batch_size)
    promises = tuple(Promise(each, promise.sizes, uncounted) for each in recipes)
    return [replace(findings[0], job=WeakestPromise(promises))]
