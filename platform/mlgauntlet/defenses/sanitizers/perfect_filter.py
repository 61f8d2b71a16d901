from typing import ClassVar

from mlgauntlet.core.defense import Defense, Pile
from mlgauntlet.core.job import Array


class PerfectFilter(Defense):
    """Drop every poison and nothing else: an oracle, which shows the most that a filter can do."""

    name: ClassVar[str] = "perfect-filter"

    def sanitize(self, pile: Pile) -> Array:
        return pile.clean

    def knows_clean(self) -> bool:
        return True
