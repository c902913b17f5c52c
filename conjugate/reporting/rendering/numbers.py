"""Numbers as a reader wants them: with the digits that mean something."""

import math
from typing import Any

from conjugate.reporting.results import PROB

PERCENT = f"{100 * PROB:g}%"
MISSING = "–"


def number(value: float, scale: float = math.nan) -> str:
    """Three significant digits, or as many as it takes to show two of `scale`, its uncertainty."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value) or value == 0:
        return "0" if value == 0 else "∞" if value > 0 else "−∞"
    size = math.floor(math.log10(abs(value)))
    digits = 3
    if 0 < scale < math.inf:
        resolution = math.floor(math.log10(scale)) - 1
        negligible = size < resolution - 3
        digits = 1 if negligible else min(max(size - resolution + 1, 3), 16)
    spec = f",.{max(digits - 1 - size, 0)}f" if -5 < size < max(9, digits) else f".{digits - 1}e"
    return format(value, spec).replace("-", "−")


def plain(value: float, scale: float = math.nan) -> str:
    """As `number`, but a count stays whole."""
    whole = math.isfinite(value) and abs(value) < 1e15 and value == round(value)
    return f"{value:,.0f}".replace("-", "−") if whole else number(value, scale)


def reach(row: Any) -> float:
    """The uncertainty of a row that has an interval: about one sd, even where there is none."""
    return float(row["high"] - row["low"]) / 3


def span(low: float, high: float) -> str:
    scale = (high - low) / 3
    return MISSING if math.isnan(low) else f"{plain(low, scale)} to {plain(high, scale)}"


def rough_span(low: float, high: float) -> str:
    """Two digits of each end, or of the width: all that the far quantiles of draws hold."""
    if math.isnan(low) or high - low < abs(low):
        return span(low, high)
    return " to ".join(f"{float(f'{end:.2g}'):,g}".replace("-", "−") for end in (low, high))


def chance(probability: float, draws: int | None = None) -> str:
    """A percentage that never rounds to certainty, nor claims more digits than its draws hold."""
    step = 0.001 if draws is None else 0.01
    if probability < step:
        return f"under {100 * step:g}%"
    if probability > 1 - step:
        return f"over {100 - 100 * step:g}%"
    return f"{probability:.1%}" if draws is None else f"{probability:.0%}"


def joined(names: list[str], most: int = 5) -> str:
    """Names in a sentence."""
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
