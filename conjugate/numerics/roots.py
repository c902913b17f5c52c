"""Many scalar equations solved at once."""

from collections.abc import Callable

import numpy as np

from .arrays import Array, BoolArray, IntArray, Real

_MOST_STEPS = 200  # bisection alone narrows a bracket by 1e-60 in these


def solve_increasing(
    equation: Callable[[Array, IntArray], tuple[Array, Array]],
    start: Array,
    low: Real,
    high: Real,
    tolerance: Real,
) -> Array:
    """The zeros of increasing functions, by Newton's method, with bisection where a step leaves the bracket.

    `equation(x, which)` gives the values and slopes of the equations numbered `which`: solved ones drop out.
    `start` is a vector, and `tolerance` the step below which an equation counts as solved.
    """
    x, low, high, tolerance = (np.array(a, dtype=float) for a in np.broadcast_arrays(start, low, high, tolerance))
    last_step = np.full(x.shape, np.inf)
    which = np.arange(x.size)
    for _ in range(_MOST_STEPS):
        if not which.size:
            break
        here = x[which]
        with np.errstate(all="ignore"):
            value, slope = equation(here, which)
            newton = np.where(value == 0, here, here - value / slope)
        below = low[which] = np.where(value < 0, here, low[which])
        above = high[which] = np.where(value > 0, here, high[which])
        trusted = (below <= newton) & (newton <= above) & (np.abs(newton - here) < 0.9 * last_step[which])
        trusted &= np.isfinite(slope) | (value == 0)
        x[which] = np.where(trusted, newton, below / 2 + above / 2)
        last_step[which] = np.abs(x[which] - here)
        # A bisection step bounds the error only by its own size; a Newton step, by about its square.
        which = which[last_step[which] > np.where(trusted, 1.0, 1e-6) * tolerance[which]]
    return x


def first_reaching(reached: Callable[[Array], BoolArray], low: Real, high: Real) -> Array:
    """The least float in [low, high] at which a monotone condition holds, by bisection on the bits."""
    below, above = (_ordered(np.array(end, dtype=float).view(np.int64)) for end in np.broadcast_arrays(low, high))
    while np.any(below < above):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        holds = reached(_ordered(middle).view(float))
        below, above = np.where(holds, below, np.minimum(middle + 1, above)), np.where(holds, middle, above)
    return _ordered(above).view(float)


def _ordered(bits: IntArray) -> IntArray:
    """Maps the bits of floats to integers in the same order, and back."""
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
