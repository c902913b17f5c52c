"""Find the variables along which a density jumps or ends, which its gradient does not show.

Along a short segment the change in log density is the integral of the gradient, to which the trapezoid rule is close.
Where it is not, the segment is bisected: the error of a curve or a kink then vanishes, and that of a jump stays.
"""

from collections.abc import Sequence

import numpy as np

from conjugate.numerics import Array

from ..draws.rounding import spaced
from .log_density import LogDensity

_SEGMENTS = 512
_LENGTH = 0.1  # of the distance between two draws: a jump within their bulk is crossed by a few dozen segments
_SMALLEST_JUMP = 0.02  # in log density; it would move a mean by under 0.01 sd
_BISECTIONS = 14  # a steeper wall is as good as a jump


def jumping(density: LogDensity, points: Array, names: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Those of these continuous variables that have a jump among the `points`, found by halving the list."""
    if not names or not _has_jump(density, points, names, rng):
        return []
    if len(names) == 1:
        return list(names)
    halves = names[: len(names) // 2], names[len(names) // 2 :]
    return [name for half in halves for name in jumping(density, points, half, rng)]


def _has_jump(density: LogDensity, points: Array, names: Sequence[str], rng: np.random.Generator) -> bool:
    start = spaced(points, _SEGMENTS)
    moving = np.zeros(density.dimensions, bool)
    for name in names:
        moving[density.columns[name]] = True
    first, second = rng.integers(len(points), size=(2, len(start)))
    span = _LENGTH * (points[first] - points[second]) * moving

    def at(where: Array, span: Array) -> Array:
        """The log density, and its slope along the segment."""
        logp, score = density.with_score(where)
        return np.stack([logp, np.where(moving, score * span, 0.0).sum(axis=1)])

    def error(left: Array, right: Array, share: float) -> Array:
        gap = np.abs(right[0] - left[0] - share * (left[1] + right[1]) / 2)
        return np.where(np.isnan(gap), np.inf, gap)

    left, right, share = at(start, span), at(start + span, span), 1.0
    for _ in range(_BISECTIONS):
        if not (kept := error(left, right, share) > _SMALLEST_JUMP).any():
            return False
        start, span, left, right, share = start[kept], span[kept], left[:, kept], right[:, kept], share / 2
        middle = at(start + share * span, span)
        later = error(middle, right, share) > error(left, middle, share)
        start = start + share * span * later[:, None]
        left, right = np.where(later, middle, left), np.where(later, right, middle)
    return bool((error(left, right, share) > _SMALLEST_JUMP).any())
