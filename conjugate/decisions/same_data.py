"""Whether two posteriors saw the same data, as far as their statistics can tell."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugate.data.labels import in_order, positions
from conjugate.families import Family, Reduced
from conjugate.numerics import LOG_2PI, Array
from conjugate.statistics import Counts, Events, Gaussian, Measurements, Statistic

type Marks = list[tuple[Array, Array]]  # numbers, each with how far rounding may have moved it

_ROUNDING = 1e-11


def same_data(a: Any, b: Any) -> bool:
    """Compare two posteriors, or two solutions of PyMC models. Groups count only if both have the same."""
    if not (isinstance(a, Family) and isinstance(b, Family)):
        return hasattr(a, "observed") and hasattr(b, "observed") and _same_values(a.observed, b.observed)
    if a.data is None or b.data is None:
        return a.data is None and b.data is None
    if None not in (a.labels, b.labels) and "coef" not in a.variables and set(a.labels or ()) != set(b.labels or ()):
        return False
    grouped = set(a.groups or ()) == set(b.groups or ()) and a.prior.data is None and b.prior.data is None
    (kind, first), (other_kind, second) = (_marks(side, grouped) for side in (a, b))
    return (kind, len(first)) == (other_kind, len(second)) and all(
        np.shape(x) == np.shape(y) and np.all(np.abs(x - y) <= slack)
        for (x, slack), (y, _) in zip(first, second, strict=True)
    )


def _same_values(first: Mapping[str, Array], second: Mapping[str, Array]) -> bool:
    """The same observations, however they are named, ordered and divided among variables."""
    a, b = (np.sort(np.concatenate([[], *map(np.ravel, side.values())])) for side in (first, second))
    return np.array_equal(a, b, equal_nan=True)


def _marks(posterior: Any, grouped: bool) -> tuple[type, Marks]:
    data: Reduced = posterior.data
    statistic, count = _pooled(data) if not grouped else data.statistic, data.count
    if grouped and data.groups is not None:
        statistic = statistic[positions(in_order(data.groups), data.groups)]
    if (earlier := posterior.prior.data) is not None:
        statistic, count = statistic.merge(earlier.statistic), count + earlier.count
    columns = slice(None) if data.labels is None else positions(in_order(data.labels), data.labels)
    if isinstance(statistic, Gaussian):
        # A regression models its last column only, so its predictors are free to differ.
        own = statistic.cholesky[..., [-1] if "coef" in posterior.variables else columns, :]
        mean = statistic.mean[..., [-1] if "coef" in posterior.variables else columns]
        return Gaussian, _moments(statistic, count, mean, own)
    assert isinstance(statistic, Counts | Events)
    sums = (
        statistic.counts[..., columns]
        if isinstance(statistic, Counts)
        else np.stack([statistic.events, statistic.exposure], -1)
    )
    max_log_likelihood = (
        statistic.max_log_likelihood,
        _ROUNDING * (1e3 + np.abs(statistic.max_log_likelihood) + 1e2 * sums[..., 0]),
    )
    return type(statistic), [(sums, 1e-2 * _ROUNDING * sums), max_log_likelihood]


def _moments(statistic: Gaussian, count: int, mean: Array, cholesky: Array) -> Marks:
    weight = np.asarray(statistic.weight)
    cov = cholesky @ cholesky.mT / np.where(weight > 0, weight, 1)[..., None, None]
    spread = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    slack = _ROUNDING * spread + 1e-15 * np.abs(mean)
    marks = [(mean, slack), (cov, 100 * slack[..., None] * spread[..., None, :])]
    total = weight.sum()
    if isinstance(statistic, Measurements) and total > 0:
        log_base = statistic.log_base.sum()
        if abs(log_base + count * (np.log(count / total) + LOG_2PI) / 2) > _ROUNDING * (count + abs(log_base)):
            marks.append((log_base, _ROUNDING * (count + abs(log_base))))
        else:  # all rows have the same noise, which is part of the model rather than of the data
            weight = weight * (count / total)
    return [*marks, (weight, _ROUNDING * weight)]


def _pooled(data: Reduced) -> Statistic:
    """All groups as one, by merging halves."""
    if data.groups is None:
        return data.statistic
    size = 1 << len(data.groups).bit_length()
    statistic = data.statistic.placed(np.arange(len(data.groups)), size)
    while size := size // 2:
        statistic = statistic[:size].merge(statistic[size:])
    return statistic[0]
