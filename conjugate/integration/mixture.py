"""Importance sampling from a fitted mixture of Student-t laws, where a lattice has too many dimensions."""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from conjugate.numerics import Array

from .peaks import IntegrationError, LogDensity, Peak

_WIDE_NU = 3.0
_SAFETY = 0.08  # the share of a wide, heavy-tailed component that keeps the weights bounded
_PARTS = 8
_ROUNDS = 8


def log_student(points: Array, part: Peak, nu: float) -> Array:
    dims = points.shape[1]
    constant = gammaln((nu + dims) / 2) - gammaln(nu / 2) - dims / 2 * np.log(nu * np.pi)
    scores = part.scores(points)
    return constant - part.log_volume - (nu + dims) / 2 * np.log1p(np.einsum("ij,ij->i", scores, scores) / nu)


class _Warp:
    """Straightens the skew of each axis: a hyperbola whose slope is 1 − skew on the left and 1 + skew on the right.

    A log scale has an exponential tail on one side and a wall on the other, which no ellipse fits.
    """

    def __init__(self, dims: int) -> None:
        self.centre, self.width, self.skew = np.zeros(dims), np.ones(dims), np.zeros(dims)

    def fit(self, points: Array, weights: Array) -> None:
        low, self.centre, high = np.quantile(
            points, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf"
        )
        self.skew = np.clip(1.15 * (high + low - 2 * self.centre) / (high - low), -0.85, 0.85)
        self.width = (high - low) / 4

    def outward(self, z: Array) -> tuple[Array, Array]:
        root = np.hypot(z, 1)
        x = self.centre + self.width * (z + self.skew * (root - 1))
        return x, np.log(self.width * (1 + self.skew * z / root)).sum(axis=1)

    def inward(self, x: Array) -> Array:
        v = (x - self.centre) / self.width + self.skew
        return (v - self.skew * np.sqrt(v**2 + 1 - self.skew**2)) / (1 - self.skew**2)


class Mixture:
    """An approximation of a density, refitted to its own weighted draws until they are nearly even."""

    def __init__(self, density: LogDensity, peaks: list[Peak], rng: np.random.Generator) -> None:
        dims = len(peaks[0].centre)
        self._density, self._warp = density, _Warp(dims)
        self._nu = max(10.0, 3.0 * dims)  # in many dimensions a heavy tail wastes most draws
        self._parts, self._wide = peaks, [peak._replace(frame=2 * peak.frame) for peak in peaks]
        self._shares = (softmax([peak.log_mass for peak in peaks]) + 0.1) / (1 + 0.1 * len(peaks))
        count = min(400 * (dims + 1), 6000)
        points, weights, best = np.zeros((0, dims)), np.zeros(0), 0.0
        for round_ in range(_ROUNDS):
            new_points, logs = self.propose(count, rng)
            new_weights = softmax(np.where(np.isfinite(logs), logs, -np.inf))
            efficiency = 1 / (new_weights @ new_weights) / count
            if efficiency > 0.75 or (0.5 < efficiency < best * 1.1):
                return
            best = max(best, efficiency)
            if best < 0.05 * (round_ - 1):
                raise IntegrationError("no mixture came close to the density")
            # Rounds are pooled by how much each knows; a cap keeps one stray point from taking over.
            new_weights = np.minimum(new_weights, np.partition(new_weights, -3)[-3])
            points = np.concatenate([points[-2 * count :], new_points])
            weights = np.concatenate([weights[-2 * count :], new_weights / new_weights.sum() * efficiency])
            self._refit(points, weights / weights.sum(), len(peaks) == 1, rng)

    def _refit(self, points: Array, weights: Array, warp: bool, rng: np.random.Generator) -> None:
        """A few steps of EM."""
        effective, dims = 1 / (weights @ weights), points.shape[1]
        if not effective > 2:
            raise IntegrationError("no mixture came close to the density")
        if warp and effective > 100 and len(self._parts) == 1:
            self._warp.fit(points, weights)
            self._parts = self._wide = [Peak(np.zeros(dims), np.eye(dims), 0.0)]
        points = self._warp.inward(points)
        whole = _fit(points, weights * effective, self._wide[0])
        self._wide = [whole._replace(frame=1.3 * whole.frame)]
        while len(self._parts) < min(_PARTS, effective / (dims * max(25, 3 * dims))):
            centre = points[rng.choice(len(points), p=weights)]
            self._parts = [*self._parts, whole._replace(centre=(centre + whole.centre) / 2)]
            self._shares = np.append(self._shares, self._shares.mean())
        for _ in range(8):
            logs = np.array([log_student(points, part, self._nu) for part in self._parts])
            claims = softmax(logs + np.log(self._shares)[:, None], axis=0) * weights
            self._shares = (claims.sum(axis=1) + 0.01) / (1 + 0.01 * len(claims))
            self._parts = [_fit(points, c * effective, part) for c, part in zip(claims, self._parts, strict=True)]

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points, each with the log of its weight, whose mean is the mass."""
        parts = [*((part, self._nu) for part in self._parts), *((part, _WIDE_NU) for part in self._wide)]
        shares = np.append((1 - _SAFETY) * self._shares, np.full(len(self._wide), _SAFETY / len(self._wide)))
        counts = rng.multinomial(count, shares)
        inner = np.concatenate([_draw_student(*part, n, rng) for part, n in zip(parts, counts, strict=True)])
        logs = np.array([log_student(inner, part, nu) for part, nu in parts]) + np.log(shares)[:, None]
        points, log_jacobian = self._warp.outward(inner)
        return points, self._density(points) + log_jacobian - logsumexp(logs, axis=0)


def _draw_student(part: Peak, nu: float, count: int, rng: np.random.Generator) -> Array:
    scores = rng.standard_normal((count, len(part.centre))) / np.sqrt(rng.gamma(nu / 2, 2 / nu, (count, 1)))
    return part.centre + scores @ part.frame.T


def _fit(points: Array, counts: Array, old: Peak) -> Peak:
    """The weighted mean and spread, with the old ones counting as a few points."""
    prior = points.shape[1] + 2.0
    total = counts.sum() + prior
    centre = (counts @ points + prior * old.centre) / total
    scores = old._replace(centre=centre).scores(points)
    spread = ((scores.T * counts) @ scores + prior * np.eye(len(centre))) / total
    return Peak(centre, old.frame @ np.linalg.cholesky(0.93 * spread), 0.0)
