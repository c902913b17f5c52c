"""Gamma-function combinations that keep their digits where a difference of `gammaln` values does not."""

import math

import numpy as np
import scipy

from .arrays import TINY, Array, Real
from .namespace import NUMPY, Namespace

LOG_2PI = math.log(2 * math.pi)

# From here on three terms of Stirling's series are exact to 1e-16; below it gammaln is right to 1e-13.
_STIRLING_FROM = 64.0
_WORTH_SORTING = 5000  # values of log Γ


def _stirling_remainder(x: Array) -> Array:
    inverse = 1.0 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square / 1260))


def log_rising(a: Real, k: Real, xp: Namespace = NUMPY) -> Array:
    """log Γ(a + k) − log Γ(a), for a > 0 of any size and real k ≥ 0.

    Examples
    --------
    >>> round(float(log_rising(1e300, 2.0)), 6)
    1381.551056
    """
    if isinstance(a, np.ndarray) and a.shape[1:] == (1,) and np.ndim(k) == 1 and a.size * np.size(k) > _WORTH_SORTING:
        counts, which = np.unique(k, return_inverse=True)  # a prior that groups share meets few distinct counts
        if 2 * len(counts) < len(which):
            return log_rising(a, counts).take(which, axis=1)
    small = a < _STIRLING_FROM

    # Each side sees a harmless value where the other is taken, or its gradient would be 0 × inf.
    def direct() -> Array:
        x = xp.where(small, a, 1.0)
        return xp.gammaln(x + k) - xp.gammaln(x)

    def stirling() -> Array:
        x = xp.where(small, _STIRLING_FROM, a)
        top = x + k
        remainder = _stirling_remainder(top) - _stirling_remainder(x)
        return (x - 0.5) * xp.log1p(k / x) + k * (xp.log(top) - 1.0) + remainder

    return xp.branch(small, direct, stirling)


def log_gamma_excess(x: Real, xp: Namespace = NUMPY) -> Array:
    """log Γ(x) − (x log x − x): what is left of log Γ once the part that cancels is taken out."""
    small = x < _STIRLING_FROM

    def direct() -> Array:
        low = xp.where(small, x, 1.0)
        return xp.gammaln(low) - low * (xp.log(low) - 1.0)

    def stirling() -> Array:
        high = xp.where(small, _STIRLING_FROM, x)
        return 0.5 * (LOG_2PI - xp.log(high)) + _stirling_remainder(high)

    return xp.branch(small, direct, stirling)


def log_factorial_excess(x: Array) -> Array:
    """log x! − (x log x − x), which is 0 at 0."""
    positive = np.where(x > 0, x, 1.0)
    return np.where(x > 0, log_gamma_excess(positive) + np.log(positive), 0.0)


def log_ratio(x: Real, y: Real) -> Array:
    """log(x / y) for x ≥ y > 0, with all its digits where they are close, and where the ratio overflows."""
    with np.errstate(all="ignore"):
        excess = np.subtract(x, y, dtype=float) / y
        return NUMPY.branch(excess < np.inf, lambda: np.log1p(excess), lambda: np.log(x) - np.log(y))


def deviance(x: Real, mean: Real, gap: Array | None = None) -> Array:
    """x log(x / mean) + mean − x, with an error in proportion to the gap rather than to x.

    Pass `gap` = mean − x where it is known better than the subtraction would give it.
    """
    with np.errstate(all="ignore"):
        gap = np.subtract(mean, x) if gap is None else gap
        relative = gap / x
        logs = NUMPY.branch(np.abs(relative) < 0.5, lambda: np.log1p(relative), lambda: np.log(mean) - np.log(x))
        return np.where((x > 0) & (mean < np.inf), gap - x * logs, mean)


def gamma_logpdf(x: Real, alpha: Real, rate: Real) -> Array:
    """The Gamma log density in saddle-point form, from which the Beta, Dirichlet and Wishart ones follow."""
    x = np.asarray(x, dtype=float)
    with np.errstate(all="ignore"):
        scaled = rate * x

        def near_zero() -> Array:
            value = scipy.special.xlogy(alpha - 1, x) + alpha * np.log(rate) - scipy.special.gammaln(alpha)
            return np.where(x < 0, -np.inf, value)

        def saddle_point() -> Array:
            return -deviance(alpha, scaled) - log_gamma_excess(alpha) - np.log(x)

        return NUMPY.branch(scaled < TINY, near_zero, saddle_point)
