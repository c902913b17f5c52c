"""Models without a closed form, on which benchmarks/error_rates.py measures `verify`."""

import numpy as np
import pymc as pm

from conjugate.testing import REFERENCE_MODELS


def cauchy() -> pm.Model:
    """Three locations with polynomial tails: Student-t priors, and one Cauchy observation each."""
    with pm.Model() as model:
        pm.Cauchy("y", pm.StudentT("location", nu=3, sigma=2, shape=3), 1, observed=[0.5, -2.0, 4.0])
    return model


def separated() -> pm.Model:
    """A logistic regression on separated data: the prior, cut off by steep walls."""
    x = np.linspace(-2, 2, 12)
    with pm.Model() as model:
        coef = pm.Normal("coef", 0, 5, shape=3)
        pm.Bernoulli("y", logit_p=coef[0] + coef[1] * x + coef[2] * np.sin(9 * x), observed=x > 0)
    return model


def overdispersed() -> pm.Model:
    """A negative-binomial regression with uncentred predictors, so with strong correlations."""
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(60), rng.normal(3, 1, (60, 4))])
    y = rng.negative_binomial(3, 3 / (3 + np.exp(x @ [0.5, 0.3, -0.2, 0.2, 0.0])))
    with pm.Model() as model:
        mean = pm.math.exp(x @ pm.Normal("coef", 0, 2, shape=5))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.3), observed=y)
    return model


def mixture() -> pm.Model:
    """Three normal components, with weights on a simplex and ordered means."""
    rng = np.random.default_rng(2)
    y = rng.normal(np.repeat([-4.0, 0.0, 5.0], [12, 20, 13]))
    with pm.Model() as model:
        mu = pm.Normal("mu", [-4, 0, 4], 2, transform=pm.distributions.transforms.ordered, initval=[-4, 0, 4])
        pm.NormalMixture("y", pm.Dirichlet("w", np.full(3, 2.0)), mu, pm.LogNormal("sigma", 0, 0.3), observed=y)
    return model


def thousand() -> pm.Model:
    """998 Poisson counts with Student-t effects, centred, about an unknown mean and scale."""
    rng = np.random.default_rng(3)
    y = rng.poisson(np.exp(2.5 + 0.6 * rng.standard_t(7, 998)))
    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=7, mu=pm.Normal("mu", 0, 3), sigma=pm.HalfNormal("tau", 1), shape=998)
        pm.Poisson("y", pm.math.exp(effect), observed=y)
    return model


UNSOLVED = {name: REFERENCE_MODELS[name] for name in ("logistic", "robust", "multilevel", "item_response")} | {
    build.__name__: build for build in (cauchy, separated, overdispersed, mixture, thousand)
}
