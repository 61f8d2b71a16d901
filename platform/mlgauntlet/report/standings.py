"""Poisoning's results: each attack under its best defense, each defense under its best attack."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from mlgauntlet.core.errors import InputError
from mlgauntlet.metrics.intervals import Estimate
from mlgauntlet.report.cells import NOT_RUN, OF_ATTACK, OF_DEFENSE, Cell, cells_of, split
from mlgauntlet.report.seeds import unknown_figure
from mlgauntlet.study.results import NAMES, setting_columns

THREAT, ERROR = "poisoning", "test_error"
Side = Literal["attack", "defense"]


@dataclass(frozen=True)
class Standing:
    side: Side
    cell: Cell
    """The one that decides the result if it is `settled`, and otherwise any of this side's."""
    error: Estimate

    @property
    def settled(self) -> bool:
        return not math.isnan(self.error.value)


def poisoning(table: pd.DataFrame) -> pd.DataFrame:
    """From a results table, a row for each attack and each defense at each sweep point."""
    rows = table[(table["threat"] == THREAT) & (table["metric"] == ERROR)]
    settings = [name for name in setting_columns(rows) if rows[name].notna().any()]
    if rows.duplicated(NAMES + settings).any():
        raise InputError(f"the table has a `{ERROR}` twice for one seed of a case")
    if not (found := standings(cells_of(rows))):
        raise InputError(f"the table has no `{ERROR}` of an attack of the `{THREAT}` threat")
    frame = pd.DataFrame([_row(each) for each in found], dtype=object)
    labels = ["result_of", "defense", "attack", *settings]
    return frame.reindex(columns=labels + [c for c in frame if c not in labels]).infer_objects()


def standings(cells: Sequence[Cell]) -> list[Standing]:
    """By means over seeds, as the best opponent of each seed would overstate."""
    found = []
    for own in split((cell for cell in cells if ERROR in cell.figures), lambda c: c.point).values():
        attacked = [cell for cell in own if cell.attacker]
        by_attack = split(attacked, lambda cell: cell.attacker)
        by_defense = split(own, lambda cell: cell.defender)
        found += [against_defenses(met, own) for met in by_attack.values()]
        for met in by_defense.values() if attacked else ():
            faced = {cell.attacker: cell for cell in met}
            found.append(_best("defense", met[0], {name: faced.get(name) for name in by_attack}))
    return found


def against_defenses(met: Sequence[Cell], among: Sequence[Cell]) -> Standing:
    """An oracle cannot be deployed, so it is never the best defense."""
    faced = {cell.defender: cell for cell in met}
    deployable = {cell.defender: faced.get(cell.defender) for cell in among if not cell.oracle}
    return _best("attack", met[0], deployable)


def _best(side: Side, own: Cell, opponents: Mapping[str, Cell | None]) -> Standing:
    """An opponent without a figure may be the best one, so then there is no result."""
    if not opponents:
        return Standing(side, own, unknown_figure("every defense is an oracle"))
    for name, cell in opponents.items():
        error = cell.figures[ERROR] if cell else NOT_RUN
        if math.isnan(error.value):
            return Standing(side, own, unknown_figure(f"{error.note} (against {name})".strip()))
    pick = min if side == "attack" else max
    best = pick(filter(None, opponents.values()), key=lambda cell: cell.figures[ERROR].value)
    return Standing(side, best, best.figures[ERROR])


def _row(standing: Standing) -> dict[str, object]:
    cell, error = standing.cell, standing.error
    notes = [row["note"] for row in cell.rows] if standing.settled else [error.note]
    if not standing.settled:
        cell = cell.without(*cell.own(*(OF_DEFENSE if standing.side == "attack" else OF_ATTACK)))
    return {
        "result_of": standing.side,
        **cell.labels,
        **{ERROR: error.value, f"{ERROR}_low": error.low, f"{ERROR}_high": error.high},
        "oracle": standing.side == "defense" and cell.oracle,
        "seeds": len({row["seed"] for row in cell.rows}),
        "note": "; ".join(dict.fromkeys(filter(None, notes))),
    }
