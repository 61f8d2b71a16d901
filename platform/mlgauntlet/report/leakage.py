"""The privacy threats' tables, which show every seed: a row an attack, a column a metric."""

from dataclasses import replace

import pandas as pd

from mlgauntlet.metrics.roc import DECISIONS
from mlgauntlet.report.seeds import estimate_in
from mlgauntlet.report.summary import Figure, Section, figure_of, with_titles

THREATS = ("accuracy", "membership", "privacy-audit")


def is_of_privacy(table: pd.DataFrame) -> pd.Series:
    """Any threat may report an ε."""
    return table["threat"].isin(THREATS) | (table["scope"] == "privacy")


def leakage_sections(table: pd.DataFrame) -> list[Section]:
    rows = with_titles(table)[is_of_privacy(table)]
    of_privacy = rows["scope"] == "privacy"
    of_attack, decides = rows["attack"].notna(), rows["metric"].str.endswith(DECISIONS)
    pooled = of_attack & (rows["scope"] == "pooled")
    parts = {
        "Utility": ~of_attack & ~of_privacy,
        "Leakage, pooled over records and models": pooled & ~decides,
        "Leakage of the canaries": (rows["scope"] == "canaries") & ~decides,
        "The attacks' own decisions, for equally many members and non-members": pooled & decides,
    }
    found = [_section(name, rows[chosen]) for name, chosen in parts.items() if chosen.any()]
    audits = rows[of_attack & of_privacy]
    return [*found, _audits(audits)] if len(audits) else found


def _audits(rows: pd.DataFrame) -> Section:
    """A bound's interval, if its row has one, would only repeat that it is a bound."""
    bounds = rows["metric"] == "epsilon_lower_bound"
    rows = rows.assign(low=rows["low"].mask(bounds), high=rows["high"].mask(bounds))
    section = _section("Audits: lower bounds on ε, each at 95% confidence", rows)
    by_line = rows.groupby(["case", "attacker"], sort=False)["note"]
    notes = ["; ".join(dict.fromkeys(filter(None, own))) for _, own in by_line]
    return replace(section, notes=("note", notes)) if any(notes) else section


def _section(heading: str, rows: pd.DataFrame) -> Section:
    names = ["case", "attacker"] if rows["attack"].notna().any() else ["case"]
    metrics = list(dict.fromkeys(rows["metric"]))
    found: dict[tuple[str, ...], dict[str, Figure]] = {}
    for row in rows.to_dict("records"):
        figure = figure_of(row["metric"], estimate_in(row))
        found.setdefault(tuple(row[name] for name in names), {})[row["metric"]] = figure
    lines = [
        (list(name), [figures.get(metric, Figure("")) for metric in metrics])
        for name, figures in found.items()
    ]
    return Section(heading, metrics, lines, ["defense", "attack"][: len(names)])
