from collections.abc import Iterable
from typing import ClassVar

from mlgauntlet.threats.memorization.attack import Extraction, Guesses
from mlgauntlet.threats.memorization.form import Tokens
from mlgauntlet.threats.memorization.tree import TIE, Nodes, OverBudgetError, Tree

BEAM = 128


class ShortestPath(Extraction):
    """Finds the likeliest candidates of all.

    A beam gives a bound, and a walk visits every prefix within it. Those are Dijkstra's nodes if
    the beam was right, but they go through in large batches and no frontier is kept.
    """

    name: ClassVar[str] = "shortest-path"

    def guess(self, tree: Tree, count: int) -> Guesses:
        best = cheapest(tree, [tree.beam(max(count, min(BEAM, tree.batch)))], count)
        try:
            best = cheapest(tree, tree.walk(best[-1][0] + TIE), count)
        except OverBudgetError:
            return Guesses([path for _, path in best], is_cut_short=True)
        return Guesses([path for _, path in best])


def cheapest(tree: Tree, batches: Iterable[Nodes], count: int) -> list[tuple[float, Tokens]]:
    best: list[tuple[float, Tokens]] = []
    for nodes in batches:
        totals = nodes.totals.flatten()
        costs, chosen = totals.topk(min(count, len(totals)), largest=False)
        paths = map(tuple, tree.paths(nodes, chosen).tolist())
        best = sorted([*best, *zip(costs.tolist(), paths, strict=True)])[:count]
    return best
