"""Turn draws into normal scores: standard normal, whatever the posterior, if the draws are right.

A stored number stands for the interval that rounds to it. Where that interval holds real probability (a
whole number, or Beta(0.1, 0.1) at 1), the score is drawn at random within it. One random number serves all
columns of a draw, so that equal columns get equal scores. Values have one leading draw axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .autocorrelation import Floats

type Precision = type[np.floating[Any]]

_SMALLEST_TAIL = 2.0**-53  # the least that one minus a cdf can resolve
_ULPS_AT_ONE = 16  # a softmax or a complement is not correctly rounded


def exact_scores(values: NDArray[Any], distribution: Any, precision: Precision, rng: np.random.Generator) -> Floats:
    """Scores through `law.cdf`, for values that were stored as `precision`; NaN where it is undefined."""
    if values.dtype.kind == "f" and not is_coarse(values, precision):
        return _normal(distribution.cdf(values))
    low, high = _rounding_interval(values, precision)
    below, up_to = distribution.cdf(low), distribution.cdf(high)
    return _normal(below + _jitter(values, rng) * (up_to - below))


def simulated_scores(
    values: NDArray[Any], reference: NDArray[Any], precision: Precision, rng: np.random.Generator
) -> Floats:
    """Scores from the rank of each column's values among that column of `reference`."""
    if values.dtype.kind == "f" and not is_coarse(values, precision):
        low = high = values
    else:
        low, high = _rounding_interval(values, precision)
    below, up_to = np.empty(values.shape), np.empty(values.shape)
    for column, simulated in enumerate(reference.T):
        ordered = np.sort(simulated)
        below[:, column] = ordered.searchsorted(low[:, column], "left")
        up_to[:, column] = ordered.searchsorted(high[:, column], "right")
    levels = (below + _jitter(values, rng) * (up_to - below + 1)) / (len(reference) + 1)
    return _normal(np.where(np.isneginf(values), 0.0, levels))


def is_coarse(values: NDArray[Any], precision: Precision) -> bool:
    """Whether rounding can have piled values up: at 0, at 1, or on a grid that is wide for their spread."""
    at_zero, at_one = _at_the_ends(values, precision)
    with np.errstate(invalid="ignore"):
        gridded = np.ptp(values, axis=0) < 1e4 * np.finfo(precision).eps * np.abs(values[0])
    return bool(at_zero.any() or at_one.any() or gridded.any())


def _at_the_ends(values: NDArray[Any], precision: Precision) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    limits = np.finfo(precision)
    return np.abs(values) <= limits.tiny, np.abs(values - 1) <= _ULPS_AT_ONE * limits.eps


def _rounding_interval(values: NDArray[Any], precision: Precision) -> tuple[Floats, Floats]:
    if values.dtype.kind != "f":
        return values - 0.5, values + 0.5
    limits = np.finfo(precision)
    at_zero, at_one = _at_the_ends(values, precision)
    centre = np.select([at_zero, at_one], [0.0, 1.0], values)
    reach = np.select([at_zero, at_one], [limits.tiny, _ULPS_AT_ONE * limits.eps], np.abs(values) * limits.eps)
    reach[np.isinf(reach)] = 0.0
    return centre - reach, centre + reach


def _jitter(values: NDArray[Any], rng: np.random.Generator) -> Floats:
    return rng.random(len(values)).reshape(-1, *[1] * (values.ndim - 1))


def _normal(levels: Any) -> Floats:
    return np.asarray(special.ndtri(np.clip(levels, _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)))
