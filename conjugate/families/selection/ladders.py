"""The default candidates: priors that differ in strength, about a centre that the training rows give.

With groups, the centre is where the groups lie. Without, a centre taken from the rows would count them twice, so
it is equal shares or zero coefficients, and other families have none. A prior on the noise is not searched: its
mean is the spread within groups, and it is worth about one average group.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from conjugate.data import Rows
from conjugate.distributions import Coefficients
from conjugate.errors import InputError
from conjugate.numerics import Array, Segments, cholesky_or_nan, gram

from ..base import Family, with_labels
from ..beta import BetaPrior
from ..dirichlet import DirichletMultinomial
from ..gamma import GammaPrior
from ..normal import NormalInverseGamma, NormalNormal
from ..regression import Linear, LinearRegression
from .optima import DirichletProfile, GammaProfile, NormalProfile

type Ladder = Callable[[float], Family]


def strengths(rows: Rows, statistic: Any) -> Array:
    """From a thousandth of an observation to a thousand times all of them, at four steps to the decade."""
    amount = sum(np.sum(getattr(statistic, name, 0)) for name in ("counts", "events"))
    size = max(amount, rows.segments.total(len(rows)).sum(), 1)
    return 10.0 ** (np.arange(-12, 4 * np.log10(size) + 13) / 4)


def ladder(prior: Family, rows: Rows, for_map: bool) -> Ladder:
    """Priors of any strength. For the MAP it is the mode that is centred, so that every posterior has one."""
    family, statistic = type(prior), prior.statistic(rows)
    if not rows.segments.total(len(rows)).any():
        raise InputError("There are too few rows to choose a prior.")
    if isinstance(prior, BetaPrior | DirichletMultinomial):
        return _shares(family, statistic, rows, float(for_map))
    if isinstance(prior, Linear):
        return _ridge(family, statistic, _pooled(prior, rows), rows)
    if rows.groups is None:
        raise InputError(f"A {family.__name__} prior has no natural centre: pass `by=` or `candidates`.")
    if isinstance(prior, GammaPrior):
        return _rates(family, statistic, float(for_map))
    return _means(family, statistic, _pooled(prior, rows), rows)


def _pooled(prior: Family, rows: Rows) -> Any:
    return prior.statistic(replace(rows, segments=Segments(weights=rows.segments.weights), groups=None))


def _shares(family: Any, statistic: Any, rows: Rows, offset: float) -> Ladder:
    counts = statistic.counts if rows.groups is not None else np.ones((1, len(statistic.counts)))
    # Half a count keeps a category possible if it is only among the held-out rows.
    profile = DirichletProfile(np.vstack([counts, 0.5 * (counts.sum(0) == 0)]))

    def prior(strength: float) -> Any:
        alpha = offset + strength * profile.best_mean(strength)
        return family(*alpha) if issubclass(family, BetaPrior) else family(with_labels(alpha, rows.labels))

    return prior


def _rates(family: Any, statistic: Any, offset: float) -> Ladder:
    seen = statistic[statistic.exposure > 0]
    if not seen.events.any():
        raise InputError("There are too few events to choose a prior.")
    profile = GammaProfile(seen.events, seen.exposure)
    return lambda strength: family(offset + strength, strength / profile.best_mean(strength))


def _means(family: Any, statistic: Any, pooled: Any, rows: Rows) -> Ladder:
    seen, count = statistic[statistic.weight > 0], rows.segments.total(len(rows)).sum()
    unit = pooled.weight / count  # the weight of one row: its precision, where the noise is known
    profiles = [NormalProfile(column, seen.weight / unit) for column in seen.mean.T]

    def centre(strength: float) -> Array:
        return np.array([profile.best_mean(strength) for profile in profiles])

    if family is NormalNormal:
        return lambda strength: family(centre(strength)[0], (unit * strength) ** -0.5)
    size, within = seen.weight.mean(), gram(seen.cholesky).sum(0)
    if np.isnan(cholesky_or_nan(within)).any():
        raise InputError("The rows do not vary in every direction within groups. Pass `candidates`.")
    psi = size * within / max(np.maximum(seen.weight - 1, 0).sum(), 1)
    if family is NormalInverseGamma:
        return lambda strength: family(centre(strength)[0], strength, size / 2 + 1, psi[0, 0] / 2)
    return lambda strength: family(with_labels(centre(strength), rows.labels), strength, size + len(psi) + 1, psi)


def _ridge(family: Any, statistic: Any, pooled: Any, rows: Rows) -> Ladder:
    """Each coefficient is held in proportion to the mean square of its column, so that units do not matter."""
    grouped, sizes = rows.groups is not None, rows.segments.total(len(rows))
    squares = np.diagonal(gram(pooled.factor_about(0.0))) / sizes.sum()
    squares = np.where(squares > 0, squares, 1.0)
    weak = Coefficients(0 * squares[:-1], np.diag(np.sqrt(1e-8 * squares[:-1])))
    mu = with_labels(grouped * weak.least_squares(pooled.factor_about(0.0))[0].mu, rows.labels)
    if family is not LinearRegression:
        return lambda strength: family(mu, strength * squares[:-1])
    _, residual = weak.least_squares(statistic.factor_about(0.0))
    spare = np.maximum(sizes - len(weak.mu), 0).sum()
    variance = (np.sum(residual**2) / spare if spare else 0.0) or squares[-1]
    half = sizes[sizes > 0].mean() / 2 if grouped else 0.5
    return lambda strength: family(mu, strength * squares[:-1], half + 1, half * variance)
