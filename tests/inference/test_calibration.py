"""Slow checks of both routes: simulation-based calibration, and long NUTS runs on the original models."""

import runpy

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import stats

import conjugate as cj

pytestmark = pytest.mark.slow

GROUP = np.repeat(np.arange(5), [1, 2, 3, 4, 6])
KEPT = 49  # draws to rank the truth among


def rates(rng):
    truth = {"phi": rng.uniform(), "kappa": 1 + rng.pareto(1.5)}
    truth["theta"] = rng.beta(truth["phi"] * truth["kappa"], (1 - truth["phi"]) * truth["kappa"], 5)
    with pm.Model() as model:
        phi, kappa = pm.Uniform("phi"), pm.Pareto("kappa", 1.5, 1)
        theta = pm.Beta("theta", phi * kappa, (1 - phi) * kappa, shape=5)
        pm.Binomial("y", 4, theta[GROUP], observed=rng.binomial(4, truth["theta"][GROUP]))
    return model, truth


def counts(rng):
    truth = {"shape": rng.lognormal(1, 0.5), "mean": rng.lognormal(1, 0.5)}
    truth["theta"] = rng.gamma(truth["shape"], truth["mean"] / truth["shape"], 5)
    with pm.Model() as model:
        shape, mean = pm.LogNormal("shape", 1, 0.5), pm.LogNormal("mean", 1, 0.5)
        theta = pm.Gamma("theta", shape, shape / mean, shape=5)
        pm.Poisson("y", theta[GROUP], observed=rng.poisson(truth["theta"][GROUP]))
    return model, truth


def levels(rng, noises=1):
    truth = {"mu": rng.normal(), "tau": abs(rng.normal()), "sigma": rng.lognormal(0, 0.5, noises)}
    truth["theta"] = rng.normal(truth["mu"], truth["tau"], 5)
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu"), pm.HalfNormal("tau"), shape=5)
        sigma = pm.LogNormal("sigma", 0, 0.5, shape=noises)[GROUP % noises]
        pm.Normal("y", theta[GROUP], sigma, observed=rng.normal(truth["theta"][GROUP], truth["sigma"][GROUP % noises]))
    return model, truth


def by_quadrature(model, rng):
    idata = cj.sample(model, draws=KEPT, chains=1, random_seed=rng, quiet=True)
    assert idata.posterior.attrs["method"] == "quadrature"
    return idata


def by_collapsed_nuts(model, rng):
    collapsed = cj.collapse(model)
    compiled = nutpie.compile_pymc_model(collapsed.model)
    run = nutpie.sample(compiled, draws=10 * KEPT, chains=1, seed=int(rng.integers(2**30)), progress_bar=False)
    return collapsed.recover(run.isel(draw=slice(None, None, 10), missing_dims="ignore"), rng)


@pytest.mark.parametrize(
    ("simulate", "route", "runs"),
    [
        (rates, by_quadrature, 300),
        (counts, by_quadrature, 300),
        (levels, by_quadrature, 300),
        (lambda rng: levels(rng, noises=4), by_quadrature, 200),
        (levels, by_collapsed_nuts, 40),
    ],
    ids=["beta", "gamma", "gaussian", "five remaining", "collapsed NUTS"],
)
def test_ranks_of_the_truth_are_uniform(simulate, route, runs):
    rng, ranks = np.random.default_rng(0), []
    for _ in range(runs):
        model, truth = simulate(rng)
        posterior = route(model, rng).posterior
        draws = np.hstack([posterior[name].values.reshape(KEPT, -1) for name in truth])
        true = np.hstack(list(truth.values()))
        # Rates can round to exactly 0 or 1, so ties are broken at random, as is the place within a rank.
        ranks.append((draws < true).sum(0) + rng.random(len(true)) * (1 + (draws == true).sum(0)))
    pvalues = stats.kstest(np.array(ranks) / (KEPT + 1), "uniform").pvalue
    assert pvalues.min() > 1e-3 / len(pvalues)


@pytest.mark.parametrize("name", ["rats", "baseball", "pumps", "kidney", "eight_schools", "radon", "kidiq"])
def test_agrees_with_long_nuts_runs(data_file, name):
    model = runpy.run_path(data_file("../workloads.py"))[name]()
    options = {"draws": 1500 if name == "kidney" else 10_000, "chains": 4, "random_seed": 0}
    ours = cj.sample(model, **options)
    theirs = pm.sample(model=model, target_accept=0.95, progressbar=False, **options)
    assert ours.posterior.attrs["method"] == "quadrature"
    for variable in model.free_RVs:
        own, other = (
            run.posterior[variable.name].values.reshape(4, options["draws"], -1)[..., :40] for run in (ours, theirs)
        )
        for share in (0.1, 0.5, 0.9):  # quantiles, since some of these have no variance
            below = 1.0 * (other < np.quantile(own, share, axis=(0, 1)))
            effective = az.ess(below, method="mean", chain_axis=0, draw_axis=1)
            error = np.sqrt(share * (1 - share) * (1 / effective + 1 / own[..., 0].size))
            assert (np.abs(below.mean(axis=(0, 1)) - share) < 4.5 * error).all(), (variable.name, share)
