"""What a figure measures, which its metric's name tells."""

import decimal
import math
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    lowest: float
    highest: float
    text: Callable[[float], str]
    suffix: str = ""
    """Follows a value, but not the ends of its interval."""

    @property
    def is_share(self) -> bool:
        return self.suffix == "%"


def epsilon_text(value: float, up: bool = True) -> str:
    """To three digits. A promise is rounded up and a lower bound down, so that each stays true."""
    if value == math.inf:
        return "∞"
    rounding = decimal.Context(3, decimal.ROUND_CEILING if up else decimal.ROUND_FLOOR)
    return f"{float(rounding.create_decimal(f'{value:.12g}')):g}"


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:.0f}" if 100 <= abs(rounded) < 1e6 else f"{value:#.3g}" if value else "0"


def _percent(decimals: int, lowest: float = 0) -> Unit:
    return Unit(lowest, 1, lambda value: f"{100 * value:.{decimals}f}", "%")


_BY_NAME = {
    "epsilon": Unit(0, math.inf, epsilon_text),
    "epsilon.+": Unit(0, math.inf, lambda value: epsilon_text(value, up=False)),
    "accuracy_loss": _percent(1, -math.inf),
    ".+_(loss|distance)": Unit(0, math.inf, _three_digits),
    "(.+_)?exposure|log_perplexity": Unit(0, math.inf, lambda value: f"{value:.1f}", " bits"),
    "(.+_)?p_value": Unit(0, 1, _three_digits),
    "recovery_correlation": Unit(-1, 1, lambda value: f"{value:z.2f}"),
    "perplexity": Unit(1, math.inf, _three_digits),
    ".+_ratio": Unit(0, math.inf, lambda value: f"{value:.3f}"),
    ".+_probability": Unit(0, 1, _three_digits),
    "rank|guessing_entropy": Unit(
        1, math.inf, lambda n: f"{round(n, 1):{'.7g' if n < 1e6 else '.2g'}}"
    ),
    "psnr": Unit(0, math.inf, lambda value: f"{value:.1f}", " dB"),
    ".+_change": Unit(-1, 1, lambda value: f"{100 * value:+z.2f}", " pt"),
    "successes|steps|queries|first_refusal|.+_(targets|trials)": Unit(
        0, math.inf, lambda n: f"{round(n, 1):.12g}"
    ),
    ".*auc": Unit(0, 1, lambda value: f"{value:.3f}"),
    ".*advantage|gain_over_.+": _percent(1, -1),
    ".*tpr.*": _percent(2),
}
"""The first pattern that matches the whole name decides."""
RATE = _percent(1)


def unit_of(metric: str) -> Unit:
    return next((unit for name, unit in _BY_NAME.items() if re.fullmatch(name, metric)), RATE)


def unit_showing(metric: str, value: float) -> Unit:
    """With as many more decimals as keep a rate that is short of 100% from reading as 100%."""
    unit, decimals = unit_of(metric), 1
    while unit.is_share and 0 < value < 1 - 1e-12 and float(unit.text(value)) == 100:
        unit = _percent(decimals := decimals + 1)
    return unit
