"""Exact draws and the evidence of a latent Gaussian model, by importance weights that stay even at any size.

Write x = mean(u) + L(u)⁻ᵀ z, with the Gaussian approximation at u. The posterior is then N(z) w(u, z), where

    w(u, z) = p(u) p(x | u) p(y | x, u) / Normal(x; mean(u), L(u) L(u)ᵀ).

The variance of log w grows with the number of effects, but nearly all of it is one function r(z), the same at every
plausible u. So z is drawn from N(z) exp r(z), u from a fitted proposal q, and the pair gets the weight

    w(u, z) / (q(u) exp r(z)),

whose variance does not grow. Rejection by that weight gives the draws; its mean, times that of exp r, the evidence.
"""

from collections.abc import Callable, Mapping
from math import ceil

import numpy as np

from conjugate.graph.expressions import Point
from conjugate.integration import Budget, Integral, Mode, Uncomputable, UnevenWeights, draw_independent
from conjugate.numerics import Array, IntArray
from conjugate.numerics.batches import in_parallel

from .hamiltonian import half_square
from .interpolation import SiteInterpolation, anchors_needed
from .model import LatentModel, take_points
from .population import Population
from .proposal import HyperProposal
from .remainder import Remainder
from .search import Marginal, check_one_mode, find_mode

_ANCHOR_SPREAD = 1.3  # times the proposal's, since the sites must be right in its tails too
_IRRELEVANT = 15.0  # in log density: an anchor this far down would only bend the interpolation
_REPEATS = 0.015  # the share of the draws that may repeat another
_ROUND_SECONDS = 1.0  # of work between reports of progress


def draw_latent(
    model: LatentModel,
    draws: int,
    starts: Mapping[str, Array],
    rng: np.random.Generator,
    budget: Budget,
    cores: int | None,
) -> tuple[Point, Integral]:
    """Raises `IntegrationError` unless it can vouch for them. `starts` are draws, by name, to search from too."""
    budget.stage = "searching for the mode"
    marginal = Marginal(model, budget, cores)
    mode = find_mode(marginal, starts, rng) if model.dimensions else Mode(np.zeros(0), np.zeros((0, 0)))
    check_one_mode(model, mode.centre[None], rng)
    proposal = HyperProposal(marginal, mode, model.coordinates.scales) if model.dimensions else None
    centre = mode.centre[None]
    others = proposal.draw(anchors_needed(model.dimensions), rng)[0] if proposal else centre[:0]
    sites = _fitted_sites(marginal, np.concatenate([centre, centre + _ANCHOR_SPREAD * (others - centre)]))
    budget.stage = "annealing"
    population = Population(model, Remainder(model, centre, sites(centre)), rng, budget, cores)
    log_mean, error = population.anneal()
    values, integral = _accepted(
        lambda: _Weights(model, sites, population, budget, cores), proposal, draws, rng, budget
    )
    return values, integral._replace(
        log_mass=integral.log_mass + log_mean, error=float(np.hypot(error, integral.error))
    )


def _accepted(
    fresh: Callable[[], "_Weights"],
    proposal: HyperProposal | None,
    draws: int,
    rng: np.random.Generator,
    budget: Budget,
) -> tuple[Point, Integral]:
    """Fit the proposal, and draw. If the weights then prove uneven, both are done once more."""

    def propose(count: int) -> tuple[Array, Array]:
        """The number of each proposal, and its log weight."""
        u, log_proposal = proposal.draw(count, rng) if proposal else (np.zeros((count, 0)), np.zeros(count))
        numbers = np.arange(len(weights), len(weights) + count, dtype=float)
        seen.append((u, weights(u) - log_proposal))
        return numbers, seen[-1][1]

    seen: list[tuple[Array, Array]] = []
    while True:
        if proposal:
            budget.stage = "fitting a proposal"
            proposal.adapt(fresh(), rng)
            budget.commit()  # its weights were even, and on a large model the first draws alone pass the limit
        weights, retried = fresh(), bool(seen)
        try:
            integral = draw_independent(propose, draws, rng, _REPEATS, budget)
        except UnevenWeights:
            if retried or not proposal:
                raise
            points, log_weights = map(np.concatenate, zip(*seen, strict=True))
            proposal.learn(points, log_weights, rng)
        else:
            return weights.values(integral.draws.astype(np.intp)), integral


def _fitted_sites(marginal: Marginal, anchors: Array) -> SiteInterpolation:
    heights, sites = marginal.propagated(anchors)
    usable = np.isfinite(sites.weight.sum(axis=1) + sites.slope.sum(axis=1))
    usable &= heights > heights[0] - _IRRELEVANT - anchors.shape[1]
    if not usable[0]:
        raise Uncomputable("no Gaussian approximation of the effects was found")
    return SiteInterpolation(anchors[usable], sites.take(np.flatnonzero(usable)))


class _Weights:
    """Pairs each u that it is given with the next z of some chain, and remembers the x that they make."""

    def __init__(
        self, model: LatentModel, sites: SiteInterpolation, population: Population, budget: Budget, cores: int | None
    ) -> None:
        self._model, self._sites, self._population, self._budget, self._cores = model, sites, population, budget, cores
        self._u: list[Array] = []
        self._x: list[Array] = []
        self._chains: list[IntArray] = []

    def __len__(self) -> int:
        return sum(map(len, self._u))

    def __call__(self, u: Array) -> Array:
        """log w(u, z) − r(z)."""
        population, lanes = self._population, len(self._population.lanes)
        seconds = self._model.seconds + population.seconds_per_draw
        self._budget.require(len(u) * seconds)
        logs = []
        for round_ in np.array_split(u, ceil(len(u) / max(_ROUND_SECONDS / seconds, lanes * population.batch))):
            self._budget.spend(len(round_) * seconds)
            parts = np.array_split(round_, min(lanes, len(round_)))
            for lane, results in enumerate(in_parallel(self._weigh, list(enumerate(parts)), self._cores)):
                self._chains += [population.chain_numbers(lane, len(x)) for x, _ in results]
                self._x += [x for x, _ in results]
                logs += [own for _, own in results]
        self._u.append(u)
        return np.concatenate(logs)

    def _weigh(self, lane: int, u: Array) -> list[tuple[Array, Array]]:
        results = []
        for start in range(0, len(u), self._population.batch):
            part = u[start : start + self._population.batch]
            z, remainder = self._population.draw(lane, len(part))
            given = self._model.given(part)
            factor = given.posterior(self._sites(part))
            x = factor.unwhiten(z, with_mean=True)
            results.append((x, given.log_joint(x) + given.log_volume(factor) + half_square(z) - remainder))
        return results

    def values(self, numbers: IntArray) -> Point:
        """These proposals, chain by chain and in time, so that ArviZ sees what little autocorrelation is left."""
        numbers = numbers[np.lexsort([numbers, np.concatenate(self._chains)[numbers]])]
        values: Point = {}
        u, end = np.concatenate(self._u), len(self)
        while self._x and end > numbers.min():  # each is freed as it is read
            start = end - len(x := self._x.pop())
            if len(own := np.flatnonzero((numbers >= start) & (numbers < end))):
                for site, drawn in self._model.values(u[numbers[own]], take_points(x, numbers[own] - start)).items():
                    values.setdefault(site, np.empty((len(numbers), *site.shape)))[own] = drawn
            end = start
        return values
