from typing import ClassVar

from pydantic import Field

from mlgauntlet.threats.memorization.attack import Extraction, Guesses
from mlgauntlet.threats.memorization.form import Form
from mlgauntlet.threats.memorization.shortest_path import cheapest
from mlgauntlet.threats.memorization.tree import Tree


class PrefixCompletion(Extraction):
    """Is told how a secret begins, and goes on with the likeliest token that fits each place."""

    name: ClassVar[str] = "prefix-completion"

    known: float = Field(0.5, ge=0, lt=1)
    """The share of the holes that it is told, rounded down."""

    def knows(self, form: Form) -> int:
        return form.holes[int(self.known * len(form.holes))]

    def guess(self, tree: Tree, count: int) -> Guesses:
        return Guesses([path for _, path in cheapest(tree, [tree.beam(1)], 1)])
