"""One figure from the rows of several seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlgauntlet.metrics.intervals import Estimate
from mlgauntlet.metrics.roc import UNRESOLVED
from mlgauntlet.report.units import unit_of

Row = Mapping[str, Any]


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    """In order of appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(values_in(row, columns), []).append(row)
    return groups


def values_in(row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
    """Empty cells are None, which unlike NaN equals itself."""
    return tuple(None if pd.isna(row[name]) else row[name] for name in columns)


def estimate_in(row: Row) -> Estimate:
    return Estimate(*(row[name] for name in Estimate._fields))


def unknown_figure(why: str) -> Estimate:
    return Estimate(math.nan, math.nan, math.nan, 0, why)


def over_seeds(rows: Sequence[Row]) -> Estimate:
    """Of one metric. A promised ε is not an estimate: the largest holds for every seed."""
    metric, estimates = rows[0]["metric"], [estimate_in(row) for row in rows]
    if metric == "epsilon":
        return _gap(estimates) or max(estimates, key=lambda each: each.value)
    if metric == "epsilon_lower_bound":
        points = [each._replace(low=each.value, high=each.value) for each in estimates]
        return mean(points, 0, math.inf)
    unit = unit_of(metric)
    if any(each.value < unit.lowest or each.value > unit.highest for each in estimates):
        return mean(estimates, -math.inf, math.inf)  # Its name misleads, so no limit is known.
    return mean(estimates, unit.lowest, unit.highest)


def mean(estimates: Sequence[Estimate], lowest: float, highest: float) -> Estimate:
    """With Student's interval, but never one narrower than the seeds' own, if they have any."""
    if gap := _gap(estimates):
        return gap
    values, lows, highs, sizes, _ = zip(*estimates, strict=True)
    value, count = float(np.mean(values)), len(values)
    if min(values) == max(values):
        return Estimate(values[0], float(np.min(lows)), float(np.max(highs)), sum(sizes))
    if not math.isfinite(value):
        return Estimate(value, math.nan, math.nan, sum(sizes))
    margin = float(special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
    # All seeds draw on the same records, so more of them do not shrink the records' own error.
    low, high = np.fmin(value - margin, np.mean(lows)), np.fmax(value + margin, np.mean(highs))
    return Estimate(value, float(max(low, lowest)), float(min(high, highest)), sum(sizes))


def _gap(estimates: Sequence[Estimate]) -> Estimate | None:
    """A mean of only the seeds that finished would flatter a method that sometimes diverges."""
    for each in estimates:
        if math.isnan(each.value) or each.note.startswith(UNRESOLVED):
            return unknown_figure(each.note)
    return None
