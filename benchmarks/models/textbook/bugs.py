"""Models of the kinds in the BUGS examples, with their vague priors on precisions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit


def _vague(name, **kwargs):
    return pm.Normal(name, 0, tau=1e-6, **kwargs)


def _precision(name):
    return pm.Gamma(name, 0.001, 0.001)


def rat_growth(rng):
    age = np.array([8, 15, 22, 29, 36.0]) - 22
    weight = rng.normal(rng.normal(243, 14, (30, 1)) + rng.normal(6.2, 0.5, (30, 1)) * age, 6)
    alpha = pm.Normal("alpha", _vague("alpha_c"), tau=_precision("tau_alpha"), shape=30)
    beta = pm.Normal("beta", _vague("beta_c"), tau=_precision("tau_beta"), shape=30)
    pm.Normal("y", alpha[:, None] + beta[:, None] * age, tau=_precision("tau"), observed=weight)


def seeds(rng):
    n, (x1, x2) = rng.integers(4, 80, 21), rng.binomial(1, 0.5, (2, 21))
    germinated = rng.binomial(n, expit(rng.normal(-0.55 + 1.35 * x2 - 0.8 * x1 * x2, 0.3)))
    tau = _precision("tau")
    logit = _vague("a0") + _vague("a1") * x1 + _vague("a2") * x2 + _vague("a12") * x1 * x2
    pm.Binomial("r", n, pm.math.sigmoid(logit + pm.Normal("b", 0, tau=tau, shape=21)), observed=germinated)
    pm.Deterministic("sigma", 1 / pt.sqrt(tau))


def dugongs(rng):
    age = np.sort(rng.uniform(1, 32, 27))
    mu = _vague("alpha") - _vague("beta") * pm.Uniform("gamma", 0.5, 1) ** age
    pm.Normal("length", mu, tau=_precision("tau"), observed=rng.normal(2.65 - 0.97 * 0.87**age, 0.1))


def dyes(rng):
    mu = pm.Normal("mu", pm.Normal("theta", 0, tau=1e-10), tau=_precision("tau_between"), shape=6)
    pm.Normal("y", mu[:, None], tau=_precision("tau"), observed=rng.normal(rng.normal(1527, 45, (6, 1)), 50, (6, 5)))


def mice(rng):
    group = np.repeat(np.arange(4), 20)
    weeks = np.array([24, 33, 26, 21])[group] * rng.weibull(3, 80)
    shape, beta = pm.Exponential("r", 0.001), pm.Normal("beta", 0, tau=0.001, shape=4)
    lifetime = pm.Weibull.dist(shape, pt.exp(-beta[group] / shape))
    pm.Censored("t", lifetime, lower=None, upper=35, observed=np.minimum(weeks, 35))


def eyes(rng):
    wavelength = rng.normal(np.where(rng.uniform(size=48) < 0.6, 536.7, 548.9), 3.7)
    low, gap = pm.Normal("low", 540, 100), pm.HalfNormal("gap", 100)
    label = pm.Categorical("label", pm.Dirichlet("w", [1, 1]), shape=48)
    pm.Normal("y", pt.stack([low, low + gap])[label], tau=_precision("tau"), observed=wavelength)


def orange_trees(rng):
    age = np.array([118, 484, 664, 1004, 1231, 1372, 1582.0])
    girth = rng.normal(rng.lognormal(5.25, 0.2, (5, 1)) / (1 + 8 * np.exp(-0.0029 * age)), 8)
    mu = pm.Normal("mu", [5, 2, -6], 2)
    theta = pm.Normal("theta", mu, pm.HalfNormal("sd", 0.5, shape=3), shape=(5, 3))
    phi = pt.exp(theta)
    pm.Normal(
        "y", phi[:, :1] / (1 + (phi[:, 1:2] - 1) * pt.exp(-phi[:, 2:] * age)), tau=_precision("tau"), observed=girth
    )
