"""`cj.sample` beside `pm.sample` with nutpie: least bulk ESS per second of the whole call, 4 × 1,000 draws."""

import runpy
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
from conjugate.models import beta_bernoulli, dirichlet_multinomial, normal_inverse_wishart

import conjugate as cj
from benchmarks.harness import DATA, Row, peak_mb, timed

OPTIONS: dict[str, Any] = {
    "chains": 4,
    "cores": 2,
    "random_seed": 1,
    "quiet": True,
    "compute_convergence_checks": False,
}
WATCHED = 300  # elements of each variable whose ESS is taken
rng = np.random.default_rng(2027)


def effective_draws(idata: Any, model: Any) -> tuple[Any, Any, Any]:
    """Of each free element: its ESS, its median and its interquartile range."""
    draws = [idata.posterior[v.name].values.reshape(4, 1000, -1)[..., :WATCHED] for v in model.free_RVs]
    values = np.concatenate(draws, axis=-1)
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=(0, 1))
    return az.ess(values, chain_axis=0, draw_axis=1), median, high - low


def race(work: str, model: Any, goal: float | None, larger: Callable[[], Any] | None = None) -> Row:
    with warnings.catch_warnings(action="ignore"):
        seconds, ours = timed(lambda: cj.sample(model, **OPTIONS), budget=0.5)
        method, (ess, median, spread) = ours.posterior.attrs["method"], effective_draws(ours, model)
        del ours
        pm.sample(5, tune=5, model=model, **OPTIONS)  # fills the compile cache
        start = time.perf_counter()
        theirs = pm.sample(model=model, **OPTIONS)
        peer_seconds = time.perf_counter() - start
    peer_ess, peer_median, _ = effective_draws(theirs, model)
    del theirs
    mixed = peer_ess > 100  # below that, NUTS's own error is unknown
    assert (np.abs(median - peer_median) < 7 * spread * np.sqrt(1 / ess + 1 / peer_ess))[mixed].all(), work
    memory = growth = None
    if larger:
        memory, model = peak_mb(lambda: cj.sample(model, **OPTIONS)), larger()
        growth = timed(lambda: cj.sample(model, **OPTIONS), budget=0.1)[0] / seconds
    work = f"{work} ({method})"
    return Row(work, "nutpie", seconds, peer_seconds, goal, ess.min(), peer_ess.min(), memory, growth)


def niw(dims: int) -> Any:
    rows = rng.normal(size=(500, dims)) @ rng.normal(size=(dims, dims))
    return normal_inverse_wishart(rows, mu=np.zeros(dims), kappa=1, nu=dims + 2, psi=np.eye(dims))


def flips(rows: int) -> Any:
    return beta_bernoulli(rng.random(rows) < 0.3, alpha=1, beta=1)


def regression(rows: int, columns: int) -> Any:
    x = rng.normal(size=(rows, columns))
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 2, 2))
        mean = x @ pm.Normal("coef", 0, 3 * sigma, shape=columns)
        pm.Normal("y", mean, sigma, observed=x @ rng.normal(size=columns) + rng.normal(size=rows))
    return model


def pooled_rates(groups: int, covariates: int = 0) -> Any:
    trials, x = rng.integers(5, 200, groups), rng.normal(size=(groups, covariates))
    with pm.Model() as model:
        logit = pm.Normal("level", 0, 2) + (x @ pm.Normal("slopes", shape=covariates) if covariates else 0)
        rate = pm.Beta("rate", mu=pm.math.sigmoid(logit), nu=pm.LogNormal("strength", 3, 1), shape=groups)
        pm.Binomial("y", trials, rate, observed=rng.binomial(trials, rng.beta(4, 16, groups)))
    return model


def effects(rows: int, *levels: int) -> Any:
    """Crossed varying intercepts and one slope."""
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


def correlated_slopes(groups: int, dims: int) -> Any:
    rows = 15 * groups
    group, x = rng.integers(0, groups, rows), np.column_stack([np.ones(rows), rng.normal(size=(rows, dims - 1))])
    y = (x * rng.normal(1, 0.5, (groups, dims))[group]).sum(axis=1) + rng.normal(size=rows)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=dims, eta=2, sd_dist=pm.Exponential.dist(1))
        coef = pm.Normal("mean", 0, 3, shape=dims) + (root @ pm.Normal("z", shape=(dims, groups))).T
        pm.Normal("y", (x * coef[group]).sum(axis=1), pm.HalfNormal("sigma"), observed=y)
    return model


def noise_by_site(groups: int, sites: int) -> Any:
    rows = 4 * groups
    group, site = rng.integers(0, groups, rows), rng.integers(0, sites, rows)
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mean", 0, 5), pm.HalfNormal("spread"), shape=groups)
        sigma = pm.HalfNormal("sigma", shape=sites)
        pm.Normal("y", level[group], sigma[site], observed=rng.normal(0, 0.4, groups)[group] + rng.normal(size=rows))
    return model


def logit_normal(groups: int) -> Any:
    with pm.Model() as model:
        logit = pm.Normal("logit", pm.Normal("mean"), pm.HalfNormal("spread"), shape=groups)
        pm.Binomial("y", 50, logit_p=logit, observed=rng.binomial(50, rng.beta(4, 8, groups)))
    return model


def rows() -> Iterator[Row]:
    yield race("Beta-Bernoulli, 100 rows", flips(100), 100)
    yield race("Beta-Bernoulli, 100,000 rows", flips(100_000), 100, lambda: flips(1_000_000))
    yield race("Dirichlet, 100 categories", dirichlet_multinomial(counts=rng.poisson(20, 100), alpha=np.ones(100)), 100)
    yield race("NIW, 500 × 3", niw(3), 100)
    yield race("NIW, 500 × 10", niw(10), 100)
    yield race("Regression, 20,000 × 20", regression(20_000, 20), 100, lambda: regression(200_000, 20))

    seven = []
    for declare in runpy.run_path(str(DATA.parent / "workloads.py"))["HIERARCHICAL"]:
        seven.append(race(declare.__name__.replace("_", " ").capitalize(), declare(), 10))
        yield seven[-1]
    means = np.exp(np.log([(row.seconds, row.peer_seconds, row.ess, row.peer_ess) for row in seven]).mean(axis=0))
    yield Row("Geometric mean of these seven", "nutpie", *means[:2], 50, *means[2:])

    yield race("Beta-Binomial, 2,000 groups", pooled_rates(2000), 10, lambda: pooled_rates(20_000))
    yield race("Beta-Binomial, 20,000 groups", pooled_rates(20_000), 10)
    yield race("Varying intercepts, 20,000 groups", effects(60_000, 20_000), 10)
    yield race("Varying intercepts, 100,000 rows", effects(100_000, 50), 10, lambda: effects(1_000_000, 50))
    yield race("Crossed, 60 × 40 levels", effects(3000, 60, 40), 10)
    yield race("Four crossed factors, 5 left", effects(2000, 30, 12, 8, 5), 3)
    yield race("Beta regression, 8 left", pooled_rates(300, covariates=6), 3)
    yield race("Correlated slopes, 7 left", correlated_slopes(40, 3), 3)
    yield race("Noise by site, 21 left", noise_by_site(500, 20), 3)
    yield race("Beta regression, 26 left", pooled_rates(1000, covariates=24), 3)
    yield race("Noise by site, 41 left", noise_by_site(500, 40), 3)
    yield race("Logit-normal, not conjugate", logit_normal(50), 0.9)
