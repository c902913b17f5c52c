"""Models that are conjugate given a few scalars: seven on published data, and simulated ones of any size."""

import numpy as np
import pandas as pd
import pymc as pm

from benchmarks.harness import table


def _beta_binomial(successes: pd.Series, trials: pd.Series) -> pm.Model:
    """Gelman et al. (2013), section 5.3, by mean and concentration."""
    with pm.Model() as model:
        mean, concentration = pm.Uniform("phi"), pm.Pareto("kappa", alpha=1.5, m=1)
        rate = pm.Beta("theta", mean * concentration, (1 - mean) * concentration, shape=len(trials))
        pm.Binomial("y", trials.to_numpy(), rate, observed=successes.to_numpy())
    return model


def rats() -> pm.Model:
    data = table("rat_tumours")
    return _beta_binomial(data["tumours"], data["rats"])


def baseball() -> pm.Model:
    data = table("efron_morris")
    return _beta_binomial(data["hits"], data["at_bats"])


def pumps() -> pm.Model:
    data = table("pumps")
    with pm.Model() as model:
        rate = pm.Gamma("theta", pm.Exponential("alpha", 1), pm.Gamma("beta", 0.1, 1), shape=len(data))
        pm.Poisson("y", data["time_khours"].to_numpy() * rate, observed=data["failures"])
    return model


def kidney() -> pm.Model:
    data = table("kidney_cancer")
    with pm.Model() as model:
        shape = pm.LogNormal("shape", 2, 2)
        per_100_000 = pm.Gamma("rate", shape, shape / pm.LogNormal("mean", 1.5, 1), shape=len(data))
        pm.Poisson("y", data["pop_1980_84"].to_numpy() / 1e5 * per_100_000, observed=data["deaths_1980_84"])
    return model


def eight_schools() -> pm.Model:
    data = table("eight_schools")
    with pm.Model() as model:
        offsets = pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=len(data))
        effect = pm.Deterministic("theta", pm.Normal("mu", 0, 5) + offsets)
        pm.Normal("y", effect, data["sigma"].to_numpy(), observed=data["y"])
    return model


def radon() -> pm.Model:
    data = table("radon_mn")
    county = pd.factorize(data["county"])[0]
    with pm.Model() as model:
        level = pm.Normal("intercept", pm.Normal("mu", 0, 10), pm.Exponential("tau", 1), shape=(county.max() + 1,))
        mean = level[county] + data["floor"].to_numpy() * pm.Normal("slope", 0, 10)
        pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=data["log_radon"])
    return model


def kidiq() -> pm.Model:
    data = table("kidiq")
    with pm.Model() as model:
        intercept, slope = pm.Flat("beta", shape=2)
        mean = intercept + data["mom_iq"].to_numpy() * slope
        pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=data["kid_score"])
    return model


HIERARCHICAL = (rats, baseball, pumps, kidney, eight_schools, radon, kidiq)


def pooled_rates(groups: int, covariates: int = 0) -> pm.Model:
    rng = np.random.default_rng(2027)
    trials, x = rng.integers(5, 200, groups), rng.normal(size=(groups, covariates))
    with pm.Model() as model:
        logit = pm.Normal("level", 0, 2) + (x @ pm.Normal("slopes", shape=covariates) if covariates else 0)
        rate = pm.Beta("rate", mu=pm.math.sigmoid(logit), nu=pm.LogNormal("strength", 3, 1), shape=groups)
        pm.Binomial("y", trials, rate, observed=rng.binomial(trials, rng.beta(4, 16, groups)))
    return model


def heavy_tailed_effects(groups: int) -> pm.Model:
    rng = np.random.default_rng(2027)
    with pm.Model() as model:
        logit = pm.StudentT("logit", nu=4, mu=pm.Normal("mean"), sigma=pm.HalfNormal("spread"), shape=groups)
        pm.Binomial("y", 50, logit_p=logit, observed=rng.binomial(50, rng.beta(4, 8, groups)))
    return model


def effects(rows: int, *levels: int) -> pm.Model:
    """Crossed varying intercepts and one slope."""
    rng = np.random.default_rng(2027)
    x, indices = rng.normal(size=rows), [rng.integers(0, size, rows) for size in levels]
    y = (
        2
        + x
        + sum(rng.normal(0, 0.6, size)[i] for size, i in zip(levels, indices, strict=True))
        + rng.normal(size=rows)
    )
    with pm.Model() as model:
        mean = pm.Normal("level", 0, 5) + pm.Normal("slope", 0, 5) * x
        for k, (size, index) in enumerate(zip(levels, indices, strict=True)):
            mean += pm.Normal(f"effect{k}", 0, pm.HalfNormal(f"spread{k}"), shape=size)[index]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


def correlated_slopes(groups: int, dims: int) -> pm.Model:
    rng = np.random.default_rng(2027)
    rows = 15 * groups
    group, x = rng.integers(0, groups, rows), np.column_stack([np.ones(rows), rng.normal(size=(rows, dims - 1))])
    y = (x * rng.normal(1, 0.5, (groups, dims))[group]).sum(axis=1) + rng.normal(size=rows)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=dims, eta=2, sd_dist=pm.Exponential.dist(1))
        coef = pm.Normal("mean", 0, 3, shape=dims) + (root @ pm.Normal("z", shape=(dims, groups))).T
        pm.Normal("y", (x * coef[group]).sum(axis=1), pm.HalfNormal("sigma"), observed=y)
    return model


def noise_by_site(groups: int, sites: int) -> pm.Model:
    rng = np.random.default_rng(2027)
    rows = 4 * groups
    group, site = rng.integers(0, groups, rows), rng.integers(0, sites, rows)
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mean", 0, 5), pm.HalfNormal("spread"), shape=groups)
        sigma = pm.HalfNormal("sigma", shape=sites)
        pm.Normal("y", level[group], sigma[site], observed=rng.normal(0, 0.4, groups)[group] + rng.normal(size=rows))
    return model
