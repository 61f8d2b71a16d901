from abc import abstractmethod
from typing import ClassVar, NamedTuple

from mlgauntlet.core.component import Component
from mlgauntlet.threats.memorization.form import Form, Tokens
from mlgauntlet.threats.memorization.tree import Tree


class Guesses(NamedTuple):
    candidates: list[Tokens]
    """The likeliest first."""
    is_cut_short: bool = False


class Extraction(Component):
    """Guesses secrets from a model and their template."""

    kind: ClassVar[str] = "attack"
    package: ClassVar[str] = "mlgauntlet.threats.memorization"

    def knows(self, form: Form) -> int:
        """How many of a secret's first tokens it is told."""
        return 0

    @abstractmethod
    def guess(self, tree: Tree, count: int) -> Guesses:
        """At most `count` candidates for the rest: one for each secret that was inserted."""
