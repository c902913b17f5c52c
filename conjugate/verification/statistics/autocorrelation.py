"""Effective sample sizes of thousands of series at once.

Split chains and the initial monotone sequence of Geyer (1992), as in ArviZ, but without a loop over series and
without its downward correction of each lag, which flatters antithetic chains by a few percent.
Series have the shape (series, chain, draw).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from conjugate.numerics import Array, BoolArray

# These come from NUTS runs on skewed posteriors.
_LEAST_MARGIN = 1.03
_MARGIN_EXPONENT, _SHORT_EXPONENT = 0.05, 0.15
_WINDOW = 5  # correlation times, over which an ESS sums


def effective_size(series: NDArray[np.floating | np.bool_]) -> Array:
    """How many independent draws would estimate the mean of each series as well."""
    halves = split(series)
    means, autocovariance = moments(halves)
    between = means.var(axis=1, ddof=1, keepdims=True)
    size = int(halves[0].size)
    return np.maximum(size / _correlation_time(autocovariance + between, size), 1.0)


def degrees_of_freedom(ess: Array, draws: int) -> Array:
    """Of a Student-t that allows for the noise in an ESS."""
    return np.maximum(np.minimum(ess, draws) / _WINDOW, 3.0)


def margin(ess: Array, draws: int, short: BoolArray | bool = False) -> Array:
    """Widens a standard error, since sums of autocorrelated terms are more skewed than their references.

    Most of all where the draws fall `short` of a tail: a right sampler that happens to make no long excursion
    looks too narrow, and better mixed than it is.
    """
    return np.asarray(
        _LEAST_MARGIN * np.maximum(draws / ess, 1.0) ** np.where(short, _SHORT_EXPONENT, _MARGIN_EXPONENT)
    )


def p_value(t: Array, ess: Array, draws: int, short: BoolArray | bool = False) -> Array:
    """Two-sided, of a mean that lies `t` estimated standard errors from its expectation."""
    return np.asarray(2 * special.stdtr(degrees_of_freedom(ess, draws), -np.abs(t) / margin(ess, draws, short)))


def agreement(series: Array, inflation: float = 1.0) -> Array:
    """The p-value of an F test that the half chains share one mean, given the autocorrelation within them."""
    halves = split(series)
    size, count = halves[0].size, halves.shape[1]
    means, autocovariance = moments(halves)
    ess = size / _correlation_time(autocovariance, size)
    expected = np.maximum(autocovariance[:, 0] * count / ess, np.finfo(np.float32).tiny)
    ratio = means.var(axis=1, ddof=1) / (inflation * expected)
    return np.asarray(special.fdtrc(count - 1, degrees_of_freedom(ess, size), ratio))


def split(series: NDArray[np.floating | np.bool_], dtype: type[np.floating] = np.float32) -> Array:
    """Each chain as two."""
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1, dtype=dtype)


def moments(halves: Array) -> tuple[Array, Array]:
    """Each half chain's mean, and the autocovariance about those means, averaged over the half chains."""
    length = halves.shape[-1]
    means = halves.mean(axis=-1, dtype=float)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means[..., None].astype(halves.dtype), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1, dtype=float)
    return means, fft.irfft(power, padded)[:, :length] / length


def _correlation_time(autocovariance: Array, size: int) -> Array:
    variance = autocovariance[:, :1]
    correlation = np.divide(autocovariance, variance, out=np.ones_like(autocovariance), where=variance > 0)
    pairs = correlation[:, :-1:2] + correlation[:, 1::2]
    kept = np.minimum.accumulate(pairs, axis=1).clip(min=0)
    # The floor keeps antithetic chains from claiming more precision than the estimate can support.
    return np.asarray(np.maximum(2 * kept.sum(axis=1) - 1, 1 / np.log10(size)))
