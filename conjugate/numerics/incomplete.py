"""Incomplete beta and gamma functions and their inverses: SciPy's, mended where large parameters break them.

SciPy's `gammainc` is off by 35% five standard deviations below a shape of 1e8, `betainc` is NaN at the centre
of Beta(5e18, 1e19), and `betaincinv(1000, 1e9, 0.025)` lies above the median. `upper` picks the upper tail.
"""

from collections.abc import Callable

import numpy as np
import scipy

from .arrays import Array
from .roots import first_reaching
from .special import LOG_2PI, deviance

_TRUSTED_BELOW = 1e5  # parameters up to which SciPy's results need no check
_NEARLY_NORMAL = 1e10  # from here on a Normal corrected for skew is right to about 1 / parameter
_QUANTILE_ERROR = 1e-9  # of the smaller tail


def gamma_tail(alpha: Array, x: Array, upper: bool = False) -> Array:
    """P(Gamma(alpha, 1) ≤ x), or its complement."""
    x = np.maximum(x, 0.0)
    tail = (scipy.special.gammaincc if upper else scipy.special.gammainc)(alpha, x)
    far_below = (alpha > _TRUSTED_BELOW) & (x < alpha - 4 * np.sqrt(alpha))
    if not np.any(far_below):
        return tail
    with np.errstate(all="ignore"):  # Lugannani and Rice's formula with Temme's next term: error ~ alpha^(−5/2)
        w = -np.sqrt(2 * deviance(alpha, x))
        bracket = 1 / w - np.sqrt(alpha) / (x - alpha) + (1 / 540 + w / np.sqrt(alpha) / 288) / alpha**1.5
        lower = scipy.special.ndtr(w) + np.exp(-(w * w + LOG_2PI) / 2) * bracket
    return np.where(far_below, 1 - lower if upper else np.maximum(lower, 0.0), tail)[()]


def beta_tail(alpha: Array, beta: Array, x: Array, upper: bool = False) -> Array:
    """P(Beta(alpha, beta) ≤ x), or its complement."""
    x = np.clip(x, 0.0, 1.0)
    exact = scipy.special.betaincc if upper else scipy.special.betainc
    huge = np.minimum(alpha, beta) > _NEARLY_NORMAL
    if not np.any(huge):
        return exact(alpha, beta, x)
    total = alpha + beta
    gap = beta * x - alpha * (1 - x)
    drop = deviance(alpha, total * x, gap) + deviance(beta, total * (1 - x), -gap)
    skew = (beta - alpha) / np.sqrt(alpha) / np.sqrt(beta) / np.sqrt(total) / 3
    score = np.sign(gap) * np.sqrt(2 * np.abs(drop)) + skew
    normal = scipy.special.ndtr(-score if upper else score)
    return np.where(huge, normal, exact(np.where(huge, 1.0, alpha), beta, x))[()]


def gamma_quantile(alpha: Array, q: Array, upper: bool = False) -> Array:
    """The inverse of `gamma_tail`."""
    x = (scipy.special.gammainccinv if upper else scipy.special.gammaincinv)(alpha, q)
    return _mended(x, q, upper, gamma_tail, (alpha,), np.inf) if np.count_nonzero(alpha > _TRUSTED_BELOW) else x


def beta_quantile(alpha: Array, beta: Array, q: Array, upper: bool = False) -> Array:
    """The inverse of `beta_tail`."""
    inverse = scipy.special.betainccinv if upper else scipy.special.betaincinv
    if np.count_nonzero(alpha + beta > _TRUSTED_BELOW):
        x = inverse(np.where(np.minimum(alpha, beta) > _NEARLY_NORMAL, np.nan, alpha), beta, q)
    elif not np.count_nonzero(np.isnan(x := inverse(alpha, beta, q))):
        return x
    return _mended(x, q, upper, beta_tail, (alpha, beta), 1.0)


def _mended(
    x: Array, q: Array, upper: bool, tail: Callable[..., Array], parameters: tuple[Array, ...], end: float
) -> Array:
    """Solve anew wherever a quantile does not give its probability back."""
    x = np.where(q == 0, end if upper else 0.0, np.where(q == 1, 0.0 if upper else end, x))
    error = np.abs(tail(*parameters, x, upper) - q)
    wrong = (q > 0) & (q < 1) & ~(error <= _QUANTILE_ERROR * np.minimum(q, 1 - q))
    if wrong.any():
        target, *own = (np.broadcast_to(a, x.shape)[wrong] for a in (q, *parameters))
        sign = -1 if upper else 1
        x[wrong] = first_reaching(lambda at: sign * (tail(*own, at, upper) - target) >= 0, 0 * target, end)
    return x[()]
