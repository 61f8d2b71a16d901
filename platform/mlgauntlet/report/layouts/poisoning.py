from collections.abc import Sequence
from operator import attrgetter

import pandas as pd

from mlgauntlet.defenses.none import NoDefense
from mlgauntlet.report.cells import NO_ATTACK, Cell, split
from mlgauntlet.report.charts import Chart, Grid, HeatMaps, Lines, Series
from mlgauntlet.report.layouts.base import Layout
from mlgauntlet.report.standings import (
    ERROR,
    THREAT,
    Side,
    against_defenses,
    poisoning,
    standings,
)
from mlgauntlet.report.summary import Section, figure_of

_TITLES = {"attack": attrgetter("attacker"), "defense": attrgetter("defender")}


class Poisoning(Layout):
    threat = THREAT
    strength = f"threats.{THREAT}.fraction"

    def results(self) -> list[Section]:
        if not standings(self.cells):
            return []
        return [self._result("attack", "defense"), self._result("defense", "attack")]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {THREAT: poisoning(self.rows)} if standings(self.cells) else {}

    def charts(self) -> list[Chart]:
        points = split((cell for cell in self.cells if ERROR in cell.figures), lambda c: c.point)
        maps = HeatMaps(
            self.heading("test error of each attack against each defense"),
            "Darker is a higher error. The outline marks the best defense against each attack.",
            ERROR,
            {point: _grid(cells) for point, cells in points.items()},
        )
        curves = Lines(
            self.heading("test error against the fraction of poison"),
            "The error at 0% is that without an attack. Each point has its own best defense.",
            "poisons, as a share of the clean records",
            True,
            ERROR,
            self._panels(),
        )
        return [maps, curves]

    def _result(self, side: Side, opponent: Side) -> Section:
        found = [each for each in standings(self.cells) if each.side == side]
        own, best = _TITLES[side], _TITLES[opponent]
        names: dict[str, Sequence[str]] = {
            "setting": [each.cell.point for each in found],
            side: [own(each.cell) for each in found],
            f"best {opponent}": [best(each.cell) * each.settled for each in found],
        }
        figures = [[figure_of(ERROR, each.error)] for each in found]
        return self.table(f"each {side} under its best {opponent}", names, [ERROR], figures)

    def _panels(self) -> dict[str, Series]:
        panels = {}
        measured = (cell for cell in self.swept() if ERROR in cell.figures)
        for point, cells in split(measured, lambda c: c.without(self.strength).point).items():
            where = f" · {point}" * bool(point)
            undefended = [cell for cell in cells if cell.labels["defense"] == NoDefense.name]
            if any(not cell.oracle and cell.labels["defense"] != NoDefense.name for cell in cells):
                panels[f"under the best defense{where}"] = self._under_best(cells)
            if undefended:
                panels[f"undefended{where}"] = self._under_best(undefended)
        return panels

    def _under_best(self, cells: Sequence[Cell]) -> Series:
        series: Series = {}
        for fraction, own in split(cells, lambda cell: cell.labels[self.strength]).items():
            for attacker, met in split(own, lambda cell: cell.attacker).items():
                series.setdefault(attacker, {})[fraction] = against_defenses(met, own).error
        clean = series.pop("", {})
        start = {0.0: clean[min(clean)]} if clean else {}
        return {attacker: start | line for attacker, line in series.items()}


def _grid(cells: Sequence[Cell]) -> Grid:
    def place(cell: Cell) -> tuple[str, str]:
        return cell.defender, cell.attacker or NO_ATTACK

    figures = {place(cell): cell.figures[ERROR] for cell in cells}
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*figures, strict=True))
    best = {place(s.cell) for s in standings(cells) if s.side == "attack" and s.settled}
    return Grid(rows, columns, figures, best)
