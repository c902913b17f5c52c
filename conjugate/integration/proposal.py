"""Adaptive importance sampling from a mixture of Student-t distributions (Cappé et al. 2008).

Each mode has its own `Transport`, behind which lie one or more components fitted by weighted EM, and a wide one with
heavy tails that keeps the weights bounded (Hesterberg 1995). The log weights may be noisy, if unbiased in the weight.
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
from scipy.special import gammaln, softmax

from conjugate.numerics import Array

from .budget import Budget, LogDensity
from .errors import IntegrationError
from .modes import Mode
from .rejection import Integral, UnevenWeights, acceptance_rate, draw_independent
from .transport import Transport

_DEFENSIVE_SHARE, _DEFENSIVE_NU, _DEFENSIVE_SCALE = 0.07, 3.0, 1.3
_LEAST_SHARE = 0.01  # of the proposals, for all minor modes together
_MOST_COMPONENTS, _EM_STEPS = 8, 8
_EVEN_SHARE = 0.2  # of the first proposals, split evenly, since a Laplace approximation may be far off in its mass
_NU_PER_DIMENSION = 5.0
_POINTS_PER_DIMENSION = 20  # effective ones, that a component needs at least
_SLIGHT = 1e-3  # a relative weight that is not worth fitting to
_POWERS = 0.7 ** np.arange(40)
_ROUND_PER_DIMENSION, _ROUND_SIZES, _GROWTH = 150, (1000, 4000), 1.3  # points for each mode; more after a poor round
_ROUNDS, _RESTARTS = 10, 2
_LEAST_POINTS, _LEAST_EFFECTIVE = 10, 0.05  # effective points for a fit: beyond its dimensions; as a share of a round
_GOOD, _FAIR, _POOR = 0.7, 0.3, 0.04  # acceptance rates: stop at once; stop unless improving; stop at the last round
_RESERVE = 3  # rounds that the budget must hold, or adaptation stops with what it has
_PROGRESS = 1.15  # the factor by which a round must improve on the best
_SECONDS_PER_COORDINATE = 6e-8  # of one point under one mode's transport and components
_FIT_PASSES = 8  # what a refit costs, in such evaluations


def log_student(points: Array, component: Mode, nu: float) -> Array:
    dims = points.shape[1]
    constant = gammaln((nu + dims) / 2) - gammaln(nu / 2) - dims / 2 * np.log(nu * np.pi)
    scores = component.whiten(points)
    squares = np.einsum("ij,ij->i", scores, scores)
    return np.asarray(constant - component.log_volume - (nu + dims) / 2 * np.log1p(squares / nu))


def log_sum(logs: Sequence[Array] | Array) -> Array:
    """SciPy's `logsumexp` along the first axis, without its overhead."""
    top = np.max(logs, axis=0)
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))


class _Cluster:
    """The part of the mixture around one mode."""

    def __init__(self, mode: Mode, leading: Sequence[int]) -> None:
        self.dims = dims = len(mode.centre)
        self._transport = Transport(mode, leading)
        self._nu = _NU_PER_DIMENSION * max(dims, 4)  # in many dimensions a heavy tail wastes most draws
        self._standard = Mode(np.zeros(dims), np.sqrt(1 - 1 / self._nu) * np.eye(dims))
        self._defensive = Mode(np.zeros(dims), _DEFENSIVE_SCALE * np.eye(dims))
        self._components, self._shares = [self._standard], np.ones(1)

    def _mixture(self) -> tuple[list[tuple[Mode, float]], Array]:
        parts = [*((component, self._nu) for component in self._components), (self._defensive, _DEFENSIVE_NU)]
        return parts, np.append((1 - _DEFENSIVE_SHARE) * self._shares, _DEFENSIVE_SHARE)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        parts, shares = self._mixture()
        images = []
        for (component, nu), n in zip(parts, rng.multinomial(count, shares), strict=True):
            scores = rng.standard_normal((n, self.dims)) / np.sqrt(rng.gamma(nu / 2, 2 / nu, (n, 1)))
            images.append(component.centre + scores @ component.scale.T)
        return self._transport.from_normal(np.concatenate(images))

    def logpdf(self, points: Array) -> Array:
        images, log_jacobian = self._transport.to_normal(points)
        parts, shares = self._mixture()
        return log_jacobian + log_sum([np.log(s) + log_student(images, *p) for p, s in zip(parts, shares, strict=True)])

    def refit(self, points: Array, weights: Array, split: bool, rng: np.random.Generator) -> None:
        effective = float(1 / (weights @ weights))
        if not effective > self.dims + _LEAST_POINTS:
            return
        self._transport.refit(points, weights)
        count = (
            int(min(_MOST_COMPONENTS, effective / (self.dims * max(_POINTS_PER_DIMENSION, 3 * self.dims))))
            if split
            else 1
        )
        self._components, self._shares = [self._standard], np.ones(1)
        if count < 2:
            return
        images, _ = self._transport.to_normal(points)
        seeds = images[rng.choice(len(images), count, p=weights)]
        self._components, self._shares = (
            [Mode(seed / 2, self._standard.scale) for seed in seeds],
            np.full(count, 1 / count),
        )
        for _ in range(_EM_STEPS):
            logs = np.array([log_student(images, component, self._nu) for component in self._components])
            responsibilities = softmax(logs + np.log(self._shares)[:, None], axis=0) * weights
            self._shares = (responsibilities.sum(axis=1) + 0.01) / (1 + 0.01 * count)
            self._components = [_moments(images, own * effective) for own in responsibilities]


def _moments(images: Array, counts: Array) -> Mode:
    """The weighted mean and covariance, with the standard normal counting as a few points."""
    prior = images.shape[1] + 2.0
    total = counts.sum() + prior
    centre = counts @ images / total
    deviations = images - centre
    return Mode(
        centre, np.linalg.cholesky(((deviations.T * counts) @ deviations + prior * np.eye(len(centre))) / total)
    )


class StudentMixture:
    """A proposal: at first the modes' Laplace approximations, and better after each `refit`.

    `leading` are the coordinates on which the spread of others may depend.
    """

    def __init__(self, modes: Sequence[Mode], leading: Sequence[int] = ()) -> None:
        self._clusters = [_Cluster(mode, leading) for mode in modes]
        self.dims = self._clusters[0].dims
        self.shares: Array = (1 - _EVEN_SHARE) * softmax([mode.log_mass for mode in modes]) + _EVEN_SHARE / len(modes)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points, and their log densities."""
        counts = rng.multinomial(count, self.shares)
        points = np.concatenate([cluster.draw(n, rng) for cluster, n in zip(self._clusters, counts, strict=True)])
        points = points[rng.permutation(count)]
        return points, self.logpdf(points)

    def logpdf(self, points: Array) -> Array:
        return log_sum(self._joint(points))

    def _joint(self, points: Array) -> Array:
        return np.asarray(
            np.array([cluster.logpdf(points) for cluster in self._clusters]) + np.log(self.shares)[:, None]
        )

    def refit(self, points: Array, weights: Array, rng: np.random.Generator, split: bool = False) -> None:
        """Fit to points with weights from `tempered`. With `split`, a mode may get several components."""
        points, weights = points[keep := weights > _SLIGHT * weights.mean()], weights[keep]
        responsibilities = (softmax(self._joint(points), axis=0) if len(self.shares) > 1 else np.ones((1, 1))) * weights
        masses = responsibilities.sum(axis=1)
        self.shares = (1 - _LEAST_SHARE) * masses / masses.sum() + _LEAST_SHARE / len(masses)
        for cluster, own in zip(self._clusters, responsibilities, strict=True):
            if (keep := own > _SLIGHT / 10 * own.max()).any():
                cluster.refit(points[keep], own[keep] / own[keep].sum(), split, rng)


def tempered(log_weights: Array, least: float) -> Array:
    """Weights to fit to, which sum to one: raised to the largest power that leaves `least` effective points."""
    logs = np.where(np.isfinite(log_weights), log_weights, -np.inf)
    if not np.isfinite(logs).any():
        raise IntegrationError("no proposal had a positive density")
    for power in _POWERS:
        weights: Array = softmax(power * logs)
        if 1 / (weights @ weights) >= least:
            break
    return weights


def importance_sample(
    density: LogDensity,
    proposal: StudentMixture,
    draws: int,
    rng: np.random.Generator,
    budget: Budget | None = None,
) -> tuple[Integral, StudentMixture]:
    """Refit the proposal to its own weighted draws until they are nearly even, then draw from the density."""
    sampler = _Adaptation(density, proposal, rng, budget or Budget())
    with np.errstate(all="ignore"):
        while True:
            sampler.adapt()
            try:
                return draw_independent(sampler.propose, draws, rng, budget=budget), sampler.proposal
            except UnevenWeights:  # more proposals showed a region that the fit had missed
                if not sampler.start_again():
                    raise


class _Adaptation:
    def __init__(self, density: LogDensity, proposal: StudentMixture, rng: np.random.Generator, budget: Budget) -> None:
        self._density, self.proposal, self._rng, self._budget = density, proposal, rng, budget
        self._seconds = _SECONDS_PER_COORDINATE * proposal.dims * len(proposal.shares)
        modes = min(1 / (proposal.shares @ proposal.shares), _MOST_COMPONENTS)
        self._count = int(np.clip(_ROUND_PER_DIMENSION * proposal.dims, *_ROUND_SIZES) * modes)
        self._rounds: list[tuple[Array, Array]] = []  # points, and weights that sum to their effective number
        self._batches: list[tuple[Array, Array]] = []  # from the proposal as it is: points and log weights
        self._reuse, self._drawing, self._restarts = False, False, 0

    def propose(self, count: int) -> tuple[Array, Array]:
        """The last round's points, if they came from the proposal as it is, count towards the first call."""
        if self._drawing and not self._reuse and self._batches and self._worth_refitting(count):
            raise UnevenWeights("a better fit would cost less than going on")
        first = len(self._batches) - self._reuse
        if (count := count - self._reuse * self._count) > 0:
            self._budget.spend(self._seconds * count)
            points, log_proposal = self.proposal.draw(count, self._rng)
            self._batches.append((points, self._density(points) - log_proposal))
        self._reuse = False
        return _joined(self._batches[first:])

    def _worth_refitting(self, count: int) -> bool:
        """Whether the rate has fallen so far, with more proposals, that they have something to teach."""
        _, logs = _joined(self._batches)
        affordable = self._budget.left > 2 * _RESERVE * self._fit_seconds(len(logs))
        early = self._restarts < _RESTARTS and len(self._rounds) < _ROUNDS - 1 and count > len(logs)
        return affordable and early and acceptance_rate(tempered(logs, 0)) < _FAIR / 2

    def adapt(self) -> None:
        self._drawing = False
        self._fit()
        self._drawing = True

    def _fit(self) -> None:
        self._budget.stage = "fitting a proposal"
        best, kept = 0.0, self.proposal
        while len(self._rounds) < _ROUNDS:
            spent = self._budget.spent
            _, logs = self.propose(self._count)
            short = self._budget.left < _RESERVE * (self._budget.spent - spent + self._fit_seconds(self._count))
            rate = acceptance_rate(tempered(logs, 0))
            stalled = rate < _PROGRESS * best and len(self._rounds) >= (2 if best > 0.5 else 3)
            if rate > (_POOR if short else _GOOD) or (stalled and rate > _FAIR and _PROGRESS * rate > best):
                self._reuse = True
                return
            if rate > best:
                best, kept = rate, deepcopy(self.proposal)
            if stalled and best > _FAIR / max(len(self._rounds) - 3, 1):
                break
            self._refit()
            if len(self._rounds) > 1 and rate < _FAIR:
                self._count = int(_GROWTH * self._count)
        if best < _POOR:
            raise IntegrationError("no proposal came close to the density")
        self.proposal, self._batches = kept, []

    def start_again(self) -> bool:
        self._restarts += 1
        if len(self._rounds) < _ROUNDS - 1:
            self._refit()
        return not self._batches

    def _fit_seconds(self, points: int) -> float:
        return points * (self._seconds + _SECONDS_PER_COORDINATE * self.proposal.dims * _FIT_PASSES)

    def _refit(self) -> None:
        """Recent rounds are pooled by how much each knows."""
        (points, logs), self._batches = _joined(self._batches), []
        weights = tempered(logs, max(_LEAST_EFFECTIVE * len(logs), 4 * self.proposal.dims + 2 * _LEAST_POINTS))
        self._rounds.append((points, weights / (weights @ weights)))
        points, weights = _joined(self._rounds[-3:])
        split = len(self._rounds) > 2
        self._budget.spend(self._fit_seconds(len(points)) * (1 + split))
        try:
            self.proposal.refit(points, weights / weights.sum(), self._rng, split)
        except np.linalg.LinAlgError:
            raise IntegrationError("no proposal came close to the density") from None


def _joined(batches: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    return np.concatenate([points for points, _ in batches]), np.concatenate([weights for _, weights in batches])
