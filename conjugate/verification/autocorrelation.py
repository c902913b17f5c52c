"""Effective sample sizes of thousands of series at once.

Split chains and Geyer's initial monotone sequence, as in ArviZ, but without a loop over series and without its
downward correction of each lag, which flatters antithetic chains by a few percent.
Series have the shape (series, chain, draw).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

type Floats = NDArray[np.float64]


def effective_size(series: NDArray[np.floating | np.bool_]) -> Floats:
    """How many independent draws would estimate the mean of each series as well."""
    halves = _split(series)
    means, autocovariance = _moments(halves)
    between = means.var(axis=1, ddof=1, keepdims=True)
    size = int(halves[0].size)
    return np.maximum(size / _correlation_time(autocovariance + between, size), 1.0)


def degrees_of_freedom(ess: Floats, draws: int) -> Floats:
    """Of a Student-t that allows for the noise in an ESS, a sum over about five correlation times."""
    return np.maximum(np.minimum(ess, draws) / 5, 3.0)


def agreement(series: Floats) -> Floats:
    """The p-value of an F test that the half chains share one mean, given the autocorrelation within them."""
    halves = _split(series)
    size, count = halves[0].size, halves.shape[1]
    means, autocovariance = _moments(halves)
    ess = size / _correlation_time(autocovariance, size)
    expected = np.maximum(autocovariance[:, 0] * count / ess, np.finfo(np.float32).tiny)
    ratio = means.var(axis=1, ddof=1) / expected
    return np.asarray(special.fdtrc(count - 1, degrees_of_freedom(ess, size), ratio))


def _split(series: NDArray[np.floating | np.bool_]) -> NDArray[np.float32]:
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1, dtype=np.float32)


def _moments(halves: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """Each half chain's mean, and the autocovariance about those means, averaged over the half chains."""
    length = halves.shape[-1]
    means = halves.mean(axis=-1, dtype=float)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means[..., None].astype(np.float32), padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1, dtype=float)
    return means, fft.irfft(power, padded)[:, :length] / length


def _correlation_time(autocovariance: Floats, size: int) -> Floats:
    variance = autocovariance[:, :1]
    correlation = np.divide(autocovariance, variance, out=np.ones_like(autocovariance), where=variance > 0)
    pairs = correlation[:, :-1:2] + correlation[:, 1::2]
    kept = np.minimum.accumulate(pairs, axis=1).clip(min=0)
    # The floor keeps antithetic chains from claiming more precision than the estimate can support.
    return np.asarray(np.maximum(2 * kept.sum(axis=1) - 1, 1 / np.log10(size)))
