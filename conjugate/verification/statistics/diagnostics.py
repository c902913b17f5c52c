"""The rank-normalised R-hat and the bulk and tail ESS, with ArviZ's values, for many parameters at once.

ArviZ loops over parameters, which takes longer than all the tests together. The definitions are those of Vehtari et al.
(2021), "Rank-normalization, folding, and localization". Series have the shape (series, chain, draw).
"""

import arviz as az
import numpy as np
from scipy import special

from conjugate.numerics import Array

from .autocorrelation import moments, split

_BLOM = 3 / 8  # the offset of a rank


def diagnostics(series: Array) -> dict[str, Array]:
    """R-hat is NaN for a single chain."""
    halves = split(series, np.float64)
    scores = _rank_normalised(halves)
    folded = _rank_normalised(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    prob = az.rcParams["stats.ci_prob"]
    tails = [
        _ess((halves <= end).astype(float)) for end in np.quantile(series, [1 - prob, prob], (1, 2), keepdims=True)
    ]
    return {
        "r_hat": np.fmax(_r_hat(scores), _r_hat(folded)) if series.shape[1] > 1 else np.full(len(series), np.nan),
        "ess_bulk": _ess(scores),
        "ess_tail": np.minimum(*tails),
    }


def _rank_normalised(halves: Array) -> Array:
    """Equal values share their mean rank."""
    flat = halves.reshape(len(halves), -1)
    size, order = flat.shape[1], flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    starts = np.flatnonzero(np.diff(ordered, axis=1, prepend=-np.inf))
    lengths = np.diff(starts, append=flat.size)
    quantiles = special.ndtri((np.arange(2, 2 * size + 1) / 2 - _BLOM) / (size + 1 - 2 * _BLOM))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, quantiles[2 * (starts % size) + lengths - 1].repeat(lengths).reshape(-1, size), 1)
    return scores.reshape(halves.shape)


def _r_hat(halves: Array) -> Array:
    between, within = halves.mean(axis=2).var(axis=1, ddof=1), halves.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(between / within + 1 - 1 / halves.shape[2]))


def _ess(halves: Array) -> Array:
    """Geyer's initial monotone sequence, ended by the first term of the pair that stops it."""
    length, size, rows = halves.shape[2], halves[0].size, np.arange(len(halves))
    means, autocovariance = moments(halves)
    variance = autocovariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (autocovariance[:, :1] * length / (length - 1) - autocovariance) / variance
    correlation[:, 0] = 1
    count = max((length - 1) // 2, 1)
    pairs = correlation[:, : 2 * count].reshape(len(halves), count, 2).sum(axis=2)
    last = np.argmax((pairs <= 0) | (np.arange(count) == count - 1), axis=1)
    summed = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=np.arange(count) < last[:, None])
    end = correlation[rows, 2 * last]
    time = 2 * summed - 1 + np.where(pairs[rows, last] >= 0, end, end.clip(min=0))
    constant = np.ptp(halves, axis=(1, 2)) == 0
    return np.asarray(size / np.where(constant, 1, np.maximum(time, 1 / np.log10(size))))
