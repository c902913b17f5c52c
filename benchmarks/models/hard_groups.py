"""Seeded models whose groups have several modes, plateaus or raw units, each with its truth by brute force.

The truths use SciPy's densities on fixed grids over the spread and each group's effect, and nothing of the library.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit, logsumexp

from .multimodal import Case, around, midpoints


def _groups(rng):
    return int(np.exp(rng.uniform(np.log(9), np.log(80))))


def _spread():
    return pm.HalfCauchy("spread", 1)


def _case(model, log_prior, log_likelihoods, threshold, *edges):
    """`log_prior(x, spread)`, and `log_likelihoods(x)` by group and node. `edges` are where the effects need more."""
    tiny = np.geomspace(1e-11, 1e10, 340)
    x, dx = midpoints(-tiny, tiny, [0, threshold], *edges)
    u, du = midpoints(np.linspace(-18, -6, 13), np.linspace(-6, 16, 221))
    rows, priors = log_likelihoods(x), log_prior(x, np.exp(u)[:, None]) + dx
    tops = rows.max(axis=1, keepdims=True)
    rows, priors = np.exp(rows - tops), np.exp(priors)
    with np.errstate(divide="ignore"):
        groups, first_above = np.log(rows @ priors.T), np.log(priors @ (rows[0] * (x > threshold)))
    others = groups[1:].sum(axis=0) + tops.sum() + stats.halfcauchy.logpdf(np.exp(u)) + u + du
    log_evidence = logsumexp(others + groups[0])
    return Case(model, float(log_evidence), float(np.exp(logsumexp(others + first_above) - log_evidence)), threshold)


def _student(nu):
    return lambda x, spread: stats.t.logpdf(x, nu, 0, spread)


def _logistic(x, spread):
    return stats.logistic.logpdf(x, 0, spread)


def outlying_groups(rng):
    """A heavy-tailed prior leaves an outlier two explanations: its effect, or its noise."""
    nu, y = rng.uniform(1, 5), rng.normal(0, 1 + 10 ** rng.uniform(-2, 0), _groups(rng))
    y[: rng.integers(1, 4)] = rng.uniform(3, 7)
    with pm.Model() as model:
        pm.Normal("y", pm.StudentT("x", nu=nu, sigma=_spread(), shape=len(y)), 1, observed=y)
    return _case(model, _student(nu), lambda x: stats.norm.logpdf(y[:, None], x), y[0] / 2, np.linspace(-15, 15, 301))


def outlying_rows(rng):
    """Under heavy-tailed noise, rows that disagree each have a mode."""
    nu, noise, groups = rng.uniform(1, 6), 10 ** rng.uniform(-1.3, -0.3), _groups(rng)
    y = rng.normal(size=(groups, 1)) + noise * rng.standard_t(nu, (groups, rng.integers(2, 6)))
    with pm.Model() as model:
        pm.StudentT("y", nu=nu, mu=pm.Logistic("x", 0, _spread(), shape=(groups, 1)), sigma=noise, observed=y)

    def rows(x):
        return stats.t.logpdf(y[..., None], nu, x, noise).sum(axis=1)

    return _case(model, _logistic, rows, y[0].mean(), np.linspace(-12, 12, 801))


def spikes(rng):
    width, groups = 10 ** rng.uniform(-3, -0.5), _groups(rng)
    y = rng.normal(0, 2, groups) * (rng.random(groups) < 0.5) + rng.normal(0, 0.4, groups)
    with pm.Model() as model:
        x = pm.NormalMixture("x", [0.5, 0.5], [0, 0], pt.stack([width, _spread()]), shape=groups)
        pm.Normal("y", x, 0.4, observed=y)

    def prior(x, spread):
        return np.logaddexp(stats.norm.logpdf(x, 0, width), stats.norm.logpdf(x, 0, spread)) - np.log(2)

    return _case(model, prior, lambda x: stats.norm.logpdf(y[:, None], x, 0.4), y[0] / 2, np.linspace(-12, 12, 241))


def squares(rng):
    """Each effect has a mirror image, which the prior may or may not rule out."""
    centre, noise = rng.uniform(0, 3), 10 ** rng.uniform(-1, 0)
    y = rng.normal(rng.logistic(centre, 10 ** rng.uniform(-1, -0.3), _groups(rng)) ** 2, noise)
    with pm.Model() as model:
        pm.Normal("y", (centre + pm.Logistic("x", 0, _spread(), shape=len(y))) ** 2, noise, observed=y)

    def rows(x):
        return stats.norm.logpdf(y[:, None], (centre + x) ** 2, noise)

    return _case(model, _logistic, rows, -centre, np.linspace(-12, 8, 2001))


def all_or_none(rng):
    """Most groups are separated, so their likelihoods are plateaus."""
    nu, trials = rng.uniform(2, 8), int(rng.integers(2, 12))
    y = rng.binomial(trials, expit(rng.normal(0, rng.uniform(1, 6), _groups(rng))))
    y[1:4] = 1  # or nothing would bound the spread
    with pm.Model() as model:
        pm.Binomial("y", trials, logit_p=pm.StudentT("x", nu=nu, sigma=_spread(), shape=len(y)), observed=y)
    edges = np.linspace(-30, 30, 241)
    return _case(model, _student(nu), lambda x: stats.binom.logpmf(y[:, None], trials, expit(x)), 3, edges)


def raw_groups(rng):
    """Effects of thousands under a prior for ones, with noise that may be blamed instead."""
    level, groups = 10 ** rng.uniform(2, 5), _groups(rng)
    noise = level * 10 ** rng.uniform(-1.5, 0)
    y = rng.normal(0, level, groups) + noise * rng.standard_t(8, groups)
    with pm.Model() as model:
        pm.StudentT("y", nu=8, mu=pm.Logistic("x", 0, _spread(), shape=groups), sigma=noise, observed=y)
    edges = level * np.linspace(-12, 12, 1201)
    return _case(model, _logistic, lambda x: stats.t.logpdf(y[:, None], 8, x, noise), y[0] / 2, edges)


def saturation(rng):
    """Near either end of a dose curve, the data give only a bound."""
    noise, dose = 10 ** rng.uniform(-1.7, -0.7), np.array([-1, 0, 1])
    y = rng.normal(expit(dose + rng.logistic(0, rng.uniform(0.3, 3), (_groups(rng), 1))), noise)
    with pm.Model() as model:
        x = pm.Laplace("x", 0, _spread(), shape=(len(y), 1))
        pm.Normal("y", pm.math.sigmoid(dose + x), noise, observed=y)

    def rows(x):
        return stats.norm.logpdf(y[..., None], expit(dose[:, None] + x), noise).sum(axis=1)

    return _case(model, lambda x, spread: -np.abs(x) / spread - np.log(2 * spread), rows, 2, around(0, 0.02, 1500))


def phases(rng):
    """Each effect is known only up to whole turns."""
    noise, turn = 10 ** rng.uniform(-1, -0.3), np.array([0, np.pi / 2])
    y = rng.normal(np.sin(turn + rng.normal(0, rng.uniform(0.1, 0.9), (_groups(rng), 1))), noise)
    with pm.Model() as model:
        x = pm.StudentT("x", nu=4, sigma=pm.Truncated("spread", pm.HalfCauchy.dist(1), upper=1), shape=(len(y), 1))
        pm.Normal("y", pt.sin(turn + x), noise, observed=y)

    def rows(x):
        return stats.norm.logpdf(y[..., None], np.sin(turn[:, None] + x), noise).sum(axis=1)

    def prior(x, spread):
        return np.where(spread < 1, _student(4)(x, spread) + np.log(2) / len(y), -np.inf)

    return _case(model, prior, rows, np.pi, np.linspace(-60, 60, 2401))


KINDS = (outlying_groups, outlying_rows, spikes, squares, all_or_none, raw_groups, saturation, phases)
