"""Importance sampling from a fitted mixture of Student-t laws, where a lattice has too many dimensions."""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from .peaks import Array, LogDensity, Peak, Unsure

_NU = 20.0
_SAFETY = 0.06  # the share of a wide, heavy-tailed component that keeps the weights bounded
_PARTS = 6
_ROUNDS = 7


def log_student(points: Array, part: Peak, nu: float) -> Array:
    dims = points.shape[1]
    constant = gammaln((nu + dims) / 2) - gammaln(nu / 2) - dims / 2 * np.log(nu * np.pi)
    scores = part.scores(points)
    kernel: Array = -(nu + dims) / 2 * np.log1p(np.vecdot(scores, scores) / nu)
    return kernel + constant - (part.log_mass - part.height)


def efficiency(log_weights: Array) -> float:
    """The effective share of an importance sample."""
    return float(1 / (softmax(log_weights) ** 2).sum() / len(log_weights))


class Mixture:
    """An approximation of a density, refitted to its own weighted draws until they are nearly even."""

    def __init__(self, density: LogDensity, peaks: list[Peak], rng: np.random.Generator) -> None:
        self._density = density
        self._parts, self._wide = peaks, [peak._replace(frame=1.5 * peak.frame) for peak in peaks]
        self._shares = (softmax([peak.log_mass for peak in peaks]) + 0.1) / (1 + 0.1 * len(peaks))
        count = 500 * (len(peaks[0].centre) + 1)
        points, logs, best = np.zeros((0, len(peaks[0].centre))), np.zeros(0), 0.0
        for _ in range(_ROUNDS):
            new_points, new_logs = self.propose(count, rng)
            new_logs = np.where(np.isfinite(new_logs), new_logs, -np.inf)
            reached = efficiency(new_logs)
            if reached > 0.7 or (best > 0.35 and reached > 0.35 and reached < best * 1.15):
                return
            best = max(best, reached)
            # Rounds are pooled by how much each knows; a cap keeps one stray point from taking over.
            new_logs = np.minimum(new_logs, np.partition(new_logs, -10)[-10])
            points = np.concatenate([points[-count:], new_points])
            logs = np.concatenate([logs[-count:], new_logs - logsumexp(new_logs) + np.log(reached)])
            self._refit(points, softmax(logs), rng)
        if best < 0.2:
            raise Unsure("no mixture came close to the density")

    def _refit(self, points: Array, weights: Array, rng: np.random.Generator) -> None:
        """A few steps of EM, with each part pulled towards the spread of the whole."""
        effective, dims = 1 / (weights**2).sum(), points.shape[1]
        if not effective > 2:
            raise Unsure("no mixture came close to the density")
        largest = int(self._shares.argmax())
        while len(self._parts) < min(_PARTS, effective / (15 * dims)):
            centre = points[rng.choice(len(points), p=weights)]
            self._parts = [*self._parts, self._parts[largest]._replace(centre=centre)]
            self._shares = np.append(self._shares, self._shares[largest])
        for _ in range(8):
            logs = np.array([log_student(points, part, _NU) for part in self._parts])
            claims = softmax(logs + np.log(self._shares)[:, None], axis=0) * weights
            self._shares = (claims.sum(axis=1) + 0.01) / (1 + 0.01 * len(claims))
            self._parts = [
                _fit(points, claim * effective, part) for claim, part in zip(claims, self._parts, strict=True)
            ]
        whole = _fit(points, weights * effective, self._wide[0])
        self._wide = [whole._replace(frame=1.3 * whole.frame)]

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points, each with the log of its weight, whose mean is the mass."""
        parts = [*((part, _NU) for part in self._parts), *((part, 3.0) for part in self._wide)]
        shares = np.append((1 - _SAFETY) * self._shares, np.full(len(self._wide), _SAFETY / len(self._wide)))
        points = np.concatenate(
            [
                part.centre
                + rng.standard_normal((n, len(part.centre)))
                @ part.frame.T
                / np.sqrt(rng.gamma(nu / 2, 2 / nu, (n, 1)))
                for (part, nu), n in zip(parts, rng.multinomial(count, shares), strict=True)
            ]
        )
        logs = np.array([log_student(points, part, nu) for part, nu in parts])
        return points, self._density(points) - logsumexp(logs + np.log(shares)[:, None], axis=0)


def _fit(points: Array, counts: Array, old: Peak) -> Peak:
    """The weighted mean and spread, with the old ones counting as a few points."""
    prior = points.shape[1] + 2.0
    total = counts.sum() + prior
    centre = (counts @ points + prior * old.centre) / total
    scores = old._replace(centre=centre).scores(points)
    spread = ((scores.T * counts) @ scores + prior * np.eye(len(centre))) / total
    return Peak(centre, old.frame @ np.linalg.cholesky(spread * 0.95), 0.0)
