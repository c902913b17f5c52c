"""Each element of a discrete variable against its distribution given all else in the same draw.

p(k | rest) ∝ p(k, rest) is evaluated on a window of values around the draws. A wide range is stepped through, and the
test is then given the remainder too. Given the window, the randomised cdf of a right draw is exactly uniform.
"""

import numpy as np

from conjugate.numerics import Array

from ..draws.rounding import spaced
from ..statistics.normal_scores import normal
from .log_density import LogDensity
from .moves import changes, possible

_WINDOW = 32  # values
_SPANNED = 24  # of which the draws take up at most so many; the rest show mass that they never reach
_PROBED_ROWS = 32


def conditional_scores(density: LogDensity, points: Array, name: str, rng: np.random.Generator) -> Array:
    """Normal scores, draws by elements. NaN for an element that varies but can never move alone."""
    values = points[:, density.columns[name]]
    low, high = values.min(axis=0), values.max(axis=0)
    step = np.maximum(np.ceil((high - low) / _SPANNED), 1)
    position = (values - (low + high) // 2) // step + _WINDOW // 2
    first = values - step * position
    probed = spaced(np.arange(len(points)), _PROBED_ROWS)
    levels = [
        level
        for level in range(_WINDOW)
        if (position == level).any() or possible(density, points[probed], name, first[probed] + level * step).any()
    ]
    # The log mass on either side of the draw's own value, whose mass is one.
    below, above = np.full(values.shape, -np.inf), np.full(values.shape, -np.inf)
    for level in levels:
        change = changes(density, points, name, first + level * step, len(levels))
        below = np.logaddexp(below, np.where(level < position, change, -np.inf))
        above = np.logaddexp(above, np.where(level > position, change, -np.inf))
    others = np.logaddexp(below, above)
    total = np.logaddexp(others, 0.0)
    scores = normal(np.exp(below - total) + rng.random(values.shape) * np.exp(-total))
    return np.where(np.isneginf(others).all(axis=0) & (low < high), np.nan, scores)
