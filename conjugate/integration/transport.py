"""A triangular map, fitted to weighted points, that takes them close to a standard normal (Marzouk et al. 2016).

After a linear whitening to u, coordinate i is  zᵢ = unskew((uᵢ − mᵢ(z)) exp(−sᵢ(z))),  where the quadratic mᵢ
straightens a ridge and the log scale sᵢ a funnel. Both depend only on a few leading coordinates before i. Terms that
the points do not bear out are shrunk to zero, so a Gaussian keeps its Laplace approximation.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from conjugate.numerics import TINY, Array, IntArray

from .modes import Mode

_FEATURE_RANGE = 5.0  # standard deviations, beyond which nothing is extrapolated
_LOG_SCALE_RANGE = 12.0
_SHRINKAGE = 5.0  # the squared z-score below which a term is dropped
_POINTS_PER_TERM = 8  # effective ones
_MOST_SKEW = 0.85
_SKEW_PER_ASYMMETRY, _SKEW_VARIANCE = 1.6, 3.0  # of the hyperbola, against its quantiles; for one effective point
_MEAN_HYPERBOLA = 1.35  # of √(z² + 1) under a standard normal
_LARGEST_SCORE = 4.0  # of one point, so that an outlier does not set a scale
_CONDITIONS, _FEW_DIMENSIONS = (8, 4), 12  # leading coordinates: in up to this many dimensions, and in more
_MEAN_ABSOLUTE = np.sqrt(2 / np.pi)  # of a standard normal
_QUANTILES, _QUANTILE_SPAN = (0.025, 0.5, 0.975), 3.92


class _Step(NamedTuple):
    """One coordinate's map. Its skew is a hyperbola, with slope 1 − skew on the left and 1 + skew on the right."""

    mean: Array
    log_scale: Array
    centre: float
    width: float
    skew: float

    def location_and_log_scale(self, features: tuple[Array, Array]) -> tuple[Array, Array]:
        return self.mean @ features[0], np.clip(self.log_scale @ features[1], -_LOG_SCALE_RANGE, _LOG_SCALE_RANGE)

    def skewed(self, z: Array) -> Array:
        return np.asarray(self.centre + self.width * (z + self.skew * (np.sqrt(z * z + 1) - 1)))

    def unskewed(self, residuals: Array) -> Array:
        v = (residuals - self.centre) / self.width + self.skew
        return np.asarray((v - self.skew * np.sqrt(v**2 + 1 - self.skew**2)) / (1 - self.skew**2))


class Transport:
    """At first the whitening of a mode's Laplace approximation. The coordinates `leading` are conditioned on first."""

    def __init__(self, mode: Mode, leading: Sequence[int] = ()) -> None:
        dims = len(mode.centre)
        self._order = np.array([*leading, *(axis for axis in range(dims) if axis not in leading)])
        self._linear = self._triangular(mode.centre, mode.scale)
        self._steps: list[_Step] = []
        self._conditions = 0

    def _triangular(self, centre: Array, scale: Array) -> Mode:
        upper = np.linalg.qr(scale[self._order].T, mode="r")
        return Mode(centre, (upper.T * np.sign(upper.diagonal()))[np.argsort(self._order)])

    def to_normal(self, points: Array) -> tuple[Array, Array]:
        """The images, and the log Jacobian of the map."""
        z = np.ascontiguousarray(self._linear.whiten(points).T)
        log_jacobian = np.full(len(points), -self._linear.log_volume)
        for i, step in enumerate(self._steps):
            if i <= self._conditions:
                features = _features(z[:i])
            location, log_scale = step.location_and_log_scale(features)
            z[i] = step.unskewed((z[i] - location) * np.exp(-log_scale))
            log_jacobian -= log_scale + np.log(step.width * (1 + step.skew * z[i] / np.sqrt(z[i] ** 2 + 1)))
        return z.T, log_jacobian

    def from_normal(self, images: Array) -> Array:
        z = np.ascontiguousarray(images.T)
        u = z.copy()
        for i, step in enumerate(self._steps):
            if i <= self._conditions:
                features = _features(z[:i])
            location, log_scale = step.location_and_log_scale(features)
            u[i] = location + np.exp(log_scale) * step.skewed(z[i])
        return self._linear.centre + u.T @ self._linear.scale.T

    def refit(self, points: Array, weights: Array) -> None:
        """The weights sum to one."""
        effective, dims = float(1 / (weights @ weights)), points.shape[1]
        self._refit_linear(points, weights, effective)
        self._conditions = min(
            dims - 1, _CONDITIONS[dims > _FEW_DIMENSIONS], int(np.sqrt(2 * effective / _POINTS_PER_TERM)) - 1
        )
        self._conditions, self._steps = max(self._conditions, 0), []
        z = np.ascontiguousarray(self._linear.whiten(points).T)
        for i in range(dims):
            if i <= self._conditions:
                features = _features(z[:i])
            self._steps.append(step := _fit_step(z[i], features, weights, effective))
            location, log_scale = step.location_and_log_scale(features)
            z[i] = step.unskewed((z[i] - location) * np.exp(-log_scale))

    def _refit_linear(self, points: Array, weights: Array, effective: float) -> None:
        """Correlations in the old coordinates are shrunk by the share that is noise (Ledoit and Wolf 2004)."""
        centre = weights @ points
        u = self._linear.whiten(points) - self._linear.whiten(centre)
        covariance, dims = (u.T * weights) @ u, points.shape[1]
        spread = np.sqrt(covariance.diagonal())
        excess = covariance / np.outer(spread, spread) - np.eye(dims)
        kept = max(0.0, 1 - dims * (dims - 1) / effective / max((excess**2).sum(), TINY))
        factor = spread[:, None] * np.linalg.cholesky(np.eye(dims) + min(kept, 1 - 1e-9) * excess)
        self._linear = Mode(centre, self._linear.scale @ factor)


@cache
def _pairs(count: int) -> tuple[IntArray, IntArray]:
    first, second = np.triu_indices(count)
    return first, second


def _features(z: Array) -> tuple[Array, Array]:
    """Terms by points, of the mean and of the log scale. The first is a constant; the others have a mean near zero."""
    z = np.clip(z, -_FEATURE_RANGE, _FEATURE_RANGE)
    first, second = _pairs(len(z))
    linear = [np.ones((1, z.shape[1])), z]
    products = z[first] * z[second] - (first == second)[:, None]
    return np.concatenate([*linear, products]), np.concatenate([*linear, np.sqrt(z * z + 1) - _MEAN_HYPERBOLA])


def _fit_step(u: Array, features: tuple[Array, Array], weights: Array, effective: float) -> _Step:
    of_mean, of_scale = features
    mean, log_scale = np.zeros(len(of_mean)), np.zeros(len(of_scale))
    residuals, precision = u, np.ones(len(u))
    # Least squares for the mean in turn with Fisher scoring for the scale, until a scale stays constant.
    for _ in range(3 if len(of_mean) > 1 else 0):
        mean = _shrunk_regression(of_mean, u, weights * precision**2, effective)
        residuals = u - mean @ of_mean
        for _ in range(2):
            working = log_scale @ of_scale + np.minimum(
                np.abs(residuals) * precision / _MEAN_ABSOLUTE - 1, _LARGEST_SCORE
            )
            log_scale = _shrunk_regression(of_scale, working, weights, effective)
            precision = np.exp(-np.clip(log_scale @ of_scale, -_LOG_SCALE_RANGE, _LOG_SCALE_RANGE))
            if not log_scale[1:].any():
                break
        if not log_scale[1:].any():
            break
    residuals = residuals * precision
    order = np.argsort(residuals)
    low, centre, high = np.interp(_QUANTILES, np.cumsum(weights[order]) - weights[order] / 2, residuals[order])
    skew = _SKEW_PER_ASYMMETRY * (high + low - 2 * centre) / (high - low)
    skew *= max(0.0, 1 - _SHRINKAGE * _SKEW_VARIANCE / effective / max(skew**2, TINY))
    if not skew:  # then moments are more precise than quantiles
        average = float(weights @ residuals)
        return _Step(mean, log_scale, average, float(np.sqrt(weights @ (residuals - average) ** 2)), 0.0)
    return _Step(mean, log_scale, centre, (high - low) / _QUANTILE_SPAN, np.clip(skew, -_MOST_SKEW, _MOST_SKEW))


def _shrunk_regression(terms: Array, values: Array, weights: Array, effective: float) -> Array:
    """Weighted least squares on the constant and those terms that are significant."""
    weighted = terms * (weights / weights.sum())
    gram, moments = weighted @ terms.T + np.eye(len(terms)) / effective / 100, weighted @ values
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ moments
    variances = inverse.diagonal() * (weighted[0] @ (values - coefficients @ terms) ** 2) / effective
    kept = np.append(0, 1 + np.flatnonzero((coefficients**2 > _SHRINKAGE * variances)[1:]))
    result = np.zeros(len(terms))
    result[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept])
    return result
