"""Empirical Bayes: the prior of each family under which the groups are likeliest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjugate.beliefs import Reduced
from conjugate.data import listed
from conjugate.errors import InputError
from conjugate.numerics import Array

from ..base import Family, with_labels
from ..beta import BetaPrior
from ..dirichlet import DirichletMultinomial
from ..gamma import GammaPrior
from ..normal import NormalInverseGamma, NormalNormal
from .optima import GammaProfile, NormalProfile, Optimum, best_dirichlet
from .runaway import runaway

# The hyperparameters of the best prior, with its concentration multiplied by a factor.
type Scaled = Callable[[float], dict[str, Any]]

_MOST_SWEEPS = 500


def maximiser(family: type[Family]) -> Callable[[Reduced], Scaled] | None:
    """The function that maximises the evidence of this family, if it has one."""
    return next((fit for kind, fit in _MAXIMISERS.items() if issubclass(family, kind)), None)


def _beta(data: Any) -> Scaled:
    alpha = _concentrations(data.statistic.counts, ("successes", "failures"))
    return lambda factor: {"alpha": factor * alpha[0], "beta": factor * alpha[1]}


def _dirichlet(data: Any) -> Scaled:
    alpha = _concentrations(data.statistic.counts, data.labels or range(data.statistic.counts.shape[1]))
    return lambda factor: {"alpha": with_labels(factor * alpha, data.labels)}


def _concentrations(counts: Array, names: Any) -> Array:
    totals = counts.sum(1)
    _need_groups(totals > 0)
    if np.isin(totals, (0, 1)).all() and np.isin(counts, (0, 1)).all():
        raise InputError(
            "With one trial in each group, the evidence is the same at every concentration. Pass `by=` with groups "
            "of several trials."
        )
    if unseen := [name for name, total in zip(names, counts.sum(0), strict=True) if total == 0]:
        raise runaway("zero", f" for {listed(unseen)}, of which there are none")
    best = _finite(best_dirichlet(counts))
    return best.concentration * best.mean


def _gamma(data: Any) -> Scaled:
    events, exposure = data.statistic.events, data.statistic.exposure
    _need_groups(exposed := exposure > 0)
    if events[~exposed].any():
        raise InputError("A group has events but no waiting time at all, so its likelihood has no highest point.")
    if not events.any():
        raise runaway("zero", ", since there are no events")
    alpha, mean, _ = _finite(GammaProfile(events[exposed], exposure[exposed]).optimum())
    return lambda factor: {"alpha": factor * alpha, "beta": factor * alpha / mean}


def _normal(data: Any) -> Scaled:
    origin, means, statistic = _group_means(data)
    precision, mu, _ = _finite(NormalProfile(means, statistic.weight).optimum())
    return lambda factor: {"mu": origin + mu, "sigma": (factor * precision) ** -0.5}


def _normal_inverse_gamma(data: Any) -> Scaled:
    """Fits the prior of the variances and that of the means in turn; neither step lowers the evidence."""
    origin, means, statistic = _group_means(data)
    weight, scatter = statistic.weight, statistic.cholesky[:, 0, 0] ** 2
    if not scatter.any():
        raise InputError(
            "No group has rows that differ, so nothing tells their variance. Pass `by=` with larger groups."
        )
    squares, last = scatter + scatter.sum() / weight.sum(), np.zeros(3)
    for _ in range(_MOST_SWEEPS):
        spread = GammaProfile(weight / 2, squares / 2).optimum()
        alpha, beta = spread.concentration, spread.concentration / spread.mean
        profile = NormalProfile(means, weight, (alpha + weight / 2) / (beta + squares / 2))
        kappa, mu, _ = location = profile.optimum()
        squares = scatter + profile.precision(kappa) * (means - mu) ** 2
        last, before = np.log([alpha, beta, kappa]), last
        if not squares.all():
            break
        if np.abs(last - before).max() < 1e-9:
            _finite(location, " for the means (kappa)"), _finite(spread, " for the variances (alpha)")
            return lambda f: {"mu": origin + mu, "kappa": f * kappa, "alpha": f * alpha, "beta": f * beta}
    raise InputError("The evidence has no clear peak for these groups. Pass `candidates`, or choose a prior yourself.")


def _group_means(data: Any) -> tuple[float, Array, Any]:
    """An origin, the means of the groups that have rows measured from it, and their statistic."""
    _need_groups(seen := data.statistic.weight > 0)
    statistic = data.statistic[seen]
    origin = float(np.median(statistic.mean))
    return origin, statistic.offset(origin)[:, 0], statistic


def _need_groups(seen: Array) -> None:
    if not seen.any():
        raise InputError("There are no data from which to choose a prior.")
    if np.count_nonzero(seen) == 1:
        raise runaway("infinite", ", since only one group has data")


def _finite(best: Optimum, of: str = "") -> Optimum:
    if best.limit is not None:
        raise runaway(best.limit, of)
    return best


_MAXIMISERS: dict[type, Callable[[Reduced], Scaled]] = {
    BetaPrior: _beta,
    DirichletMultinomial: _dirichlet,
    GammaPrior: _gamma,
    NormalNormal: _normal,
    NormalInverseGamma: _normal_inverse_gamma,
}
