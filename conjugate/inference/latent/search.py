"""The mode of the hyperparameters' marginal posterior, and a search for mass that lies elsewhere.

The proposal is built around one mode of u and one of x given u. Weights cannot show what no proposal comes near, so
any rival mode of either that may hold mass ends the attempt.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conjugate.graph.linear import ONE
from conjugate.integration import Budget, IntegrationError, Mode, Uncomputable, ascend
from conjugate.integration.lines import check_tails
from conjugate.numerics import Array
from conjugate.numerics.batches import in_parallel

from ..priors import is_proper
from ..starts import DataUnits, hints, images
from .approximation import Approximation, laplace, propagate, row_deviations
from .model import LatentModel, Sites

_NEGLIGIBLE = 20.0  # in log mass, with room for the bias of Laplace's method
_STARTS = 6  # from each source
_RISE = 0.1  # in log density; less may be the error of Newton's method
_NEAR = np.array([2.0, 4.0, 8.0])  # standard deviations along each ray from the mode,
_FAR = np.arange(1.5, 16, 1.5)  # and then these steps in the log of a scale: raw units are up to e¹⁵ from the prior's
_MOST_PER_TERM = 10.0  # a bound on what one row can add to the log density, beyond which a prior rules a point out
_LEAST_COST = 4  # of one approximation, in proposals
_SHARED = 0.4  # of its cost counts towards a second thread, since Newton's steps hold the interpreter's lock much
_CORRECTIONS = 6

_RESTARTS = 8  # of Newton's method for x: from the prior, and as many from far out in the approximation
_DISPERSION = 10.0
_DISTINCT = 4.0  # standard deviations between two modes of x
_SWAPS = 16
_RARE = 9.0  # in log density: a rival this far down would hold one draw in ten thousand


class Marginal:
    """Approximations of log p(u, y). Each Newton search starts from the sites of the best point so far."""

    def __init__(self, model: LatentModel, budget: Budget, cores: int | None) -> None:
        self.model, self._budget, self._cores = model, budget, cores
        self._best: Sites | None = None
        self._highest = -np.inf

    def __call__(self, u: Array) -> Array:
        """By Laplace's method."""
        hyperprior = self.log_hyperprior(u)
        heights = np.where(np.isnan(hyperprior), np.nan, -np.inf)
        possible = hyperprior + _MOST_PER_TERM * self.model.likelihood.terms > self._highest - _NEGLIGIBLE
        fits = self._fitted(u[possible], propagated=False)
        heights[possible] = np.concatenate([np.zeros(0), *(fit.log_marginal for fit in fits)])
        for fit in fits:
            if (own := np.nan_to_num(fit.log_marginal, nan=-np.inf)).max() > self._highest:
                self._highest, self._best = own.max(), fit.sites.take(own.argmax(keepdims=True))
        return heights

    def log_hyperprior(self, u: Array) -> Array:
        return self.model.given(u).log_hyperprior

    def propagated(self, u: Array) -> tuple[Array, Sites]:
        """By expectation propagation, with its sites."""
        fits = self._fitted(u, propagated=True)
        sites = Sites(*map(np.concatenate, zip(*(fit.sites for fit in fits), strict=True)))
        return np.concatenate([fit.log_marginal for fit in fits]), sites

    def _fitted(self, u: Array, propagated: bool) -> list[Approximation]:
        def fit(part: slice) -> Approximation:
            first = laplace(self.model, u[part], self._best)
            return (
                propagate(self.model, u[part], first) if propagated and not self.model.likelihood.is_gaussian else first
            )

        self._budget.require(_LEAST_COST * len(u) * self.model.seconds)
        parts = self.model.batches(len(u), _SHARED * self.model.cost)
        fits = in_parallel(fit, [(part,) for part in parts], self._cores)
        self._budget.spend(sum(fit.seconds for fit in fits))
        return fits


def find_mode(marginal: Marginal, draws: Mapping[str, Array], rng: np.random.Generator) -> Mode:
    """The one mode of u that matters. `draws`, by name, are further points near which there may be mass."""
    model, coordinates = marginal.model, marginal.model.coordinates
    origin = np.zeros((1, model.dimensions))
    first = marginal(origin)  # on its own, so that the others start from its sites
    sources = [coordinates.draw_prior(_STARTS, rng), DataUnits(coordinates, model.plan.sites)(_STARTS, rng)]
    if (given := hints(coordinates, draws)) is not None:
        sources.append(given[:: max(len(given) // _STARTS, 1)])
    heights = np.nan_to_num(np.append(first, marginal(np.concatenate(sources))), nan=-np.inf)
    scatter = np.concatenate([origin, *sources])
    modes: list[Mode] = []
    starts, freed, best = scatter[heights.argmax(keepdims=True)], 0, None
    while True:
        ends = ascend(marginal, starts, modes, marginal.log_hyperprior, freed) if len(starts) else []
        if not (modes := list(dict.fromkeys([*modes, *filter(None, ends)]))):
            raise Uncomputable("no point of positive density was found")
        if best is (best := max(modes, key=lambda mode: mode.log_mass)):
            break
        # No line leads to a location that the data pull far from a narrow prior, so follow the likelihood too.
        freed = int(len(coordinates.scales) < model.dimensions)
        starts = np.array([*[best.centre] * freed, *_beyond_valleys(marginal, best, scatter)])
    if not is_proper(coordinates.sites):
        check_tails(marginal, best)
    if sum(mode.log_mass > best.log_mass - _NEGLIGIBLE for mode in modes) > 1:
        raise IntegrationError("the variables that are not Gaussian effects have several modes")
    return _corrected(marginal, best)


def _beyond_valleys(marginal: Marginal, mode: Mode, scatter: Array) -> list[Array]:
    """The points, on lines from a mode, at which the density has risen again."""
    coordinates = marginal.model.coordinates
    axes, widths = np.eye(coordinates.dimensions), np.linalg.norm(mode.scale, axis=1)
    scales = axes[coordinates.scales]
    mirrors = images(coordinates, mode.centre)
    mirrors = mirrors[marginal(mirrors) > mode.log_density - 2 * _NEGLIGIBLE]
    paths = [np.outer(sign * _NEAR, axis * widths) for axis in axes for sign in (-1, 1)]
    for axis in [*scales, scales.sum(axis=0)] if len(scales) > 1 else scales:
        paths += [np.outer(_FAR, axis), np.outer(-_FAR[::2], axis)]
    paths += [np.outer([0.25, 0.5, 1], end - mode.centre) for end in [*scatter, *mirrors]]
    edges = np.cumsum([len(path) for path in paths])[:-1]
    found = {}
    for path, heights in zip(paths, np.split(marginal(mode.centre + np.concatenate(paths)), edges), strict=True):
        if (rises := np.diff(heights, prepend=mode.log_density) > _RISE).any():
            highest = np.where(rises, heights, -np.inf).argmax()
            found[heights[highest]] = mode.centre + path[highest]
    return [found[height] for height in sorted(found, reverse=True)[:_STARTS]]


def _corrected(marginal: Marginal, mode: Mode) -> Mode:
    """Laplace's bias can move the mode by many standard deviations, but changes its width little."""
    for _ in range(_CORRECTIONS):
        stencil = mode.centre + np.concatenate([mode.scale.T, -mode.scale.T]) / 2
        ahead, behind = np.split(marginal.propagated(stencil)[0], 2)
        step = np.nan_to_num(ahead - behind, posinf=0, neginf=0)
        if np.abs(step).max() < 0.5:
            break
        mode = replace(mode, centre=mode.centre + mode.scale @ step)
    return mode


def check_one_mode(model: LatentModel, u: Array, rng: np.random.Generator) -> None:
    """Raise unless x has one mode that matters at this u, as it must if every ℓᵢ is concave."""
    if model.likelihood.is_gaussian:
        return
    given, main = model.given(u), laplace(model, u)
    factor = given.posterior(main.sites)
    sd = row_deviations(given, factor, main.sites)
    grid = np.sinh(np.linspace(-7, 7, 15))[:, None]
    values = given.log_likelihood(main.sites.centre + grid * sd)
    slopes = np.diff(values, axis=0) / np.diff(grid, axis=0)
    if not (np.diff(slopes, axis=0) > 1e-6 + 1e-9 * np.abs(values[1:-1])).any():
        return
    noise = model.prior.noise(_RESTARTS // 2, rng)
    noise = np.concatenate([noise, -noise])
    starts = np.concatenate([model.zero(_RESTARTS) + noise, main.x + _DISPERSION * factor.unwhiten(noise), -main.x])
    starts[:, ONE] = 1
    others = laplace(model, np.repeat(u, len(starts), axis=0), starts)
    for x in others.x[np.isfinite(others.log_marginal)]:
        distance = np.abs(factor.whiten(x - main.x))[0]
        if distance.max() < _DISTINCT:
            continue
        # A restart may have found a good mode for one group and bad ones for others, so try its parts too.
        swapped = np.argsort(-distance)[: min(_SWAPS, (distance > _DISTINCT).sum())]
        rivals = np.concatenate([x[None], np.where(np.arange(len(x)) == swapped[:, None], x, main.x)])
        if (given.log_joint(rivals) > given.log_joint(main.x) - _RARE).any():
            raise IntegrationError("the Gaussian effects have several modes")
