"""Models of the kinds in PyMC's example gallery."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt

from benchmarks.harness import table

from .tools import coords, grid_neighbours


def two_groups(rng):
    samples = {"drug": 101.5 + 2 * rng.standard_t(2, 47), "placebo": 100.5 + rng.standard_t(2, 42)}
    nu, means = pm.Exponential("nu_minus_one", 1 / 29) + 1, []
    for name, iq in samples.items():
        means.append(pm.Normal(f"{name}_mean", 101, 10))
        pm.StudentT(name, nu=nu, mu=means[-1], lam=pm.Uniform(f"{name}_sd", 0.1, 10) ** -2, observed=iq)
    pm.Deterministic("difference", means[0] - means[1])


def rugby(rng):
    home, away = np.tile(np.nonzero(1 - np.eye(6)), 2)
    strength = rng.normal(0, 0.3, 6)
    coords(team=["Wales", "France", "Ireland", "Scotland", "Italy", "England"])
    attack, defence = (pm.Normal(n, 0, pm.HalfNormal(f"sd_{n}", 2), dims="team") for n in ("attack", "defence"))
    attack, defence, base = attack - pt.mean(attack), defence - pt.mean(defence), pm.Normal("intercept", 3, 1)
    rate = pt.exp(base + pm.Normal("home", 0, 1) + attack[home] + defence[away])
    pm.Poisson("home_points", rate, observed=rng.poisson(np.exp(3.1 + strength[home] - strength[away])))
    rate = pt.exp(base + attack[away] + defence[home])
    pm.Poisson("away_points", rate, observed=rng.poisson(np.exp(2.9 + strength[away] - strength[home])))


def stochastic_volatility(rng):
    returns = rng.standard_t(10, 500) * np.exp(-4.5 + np.cumsum(rng.normal(0, 0.08, 500)))
    walk = pm.GaussianRandomWalk(
        "volatility", sigma=pm.Exponential("step", 10), init_dist=pm.Normal.dist(0, 100), steps=499
    )
    pm.StudentT("returns", nu=pm.Exponential("nu", 0.1), lam=pt.exp(-2 * walk), observed=returns)


def piecewise_hazard(rng):
    spread = rng.binomial(1, 0.7, 44)
    time = rng.exponential(200 / (1 + spread))
    end, starts = np.minimum(time, rng.uniform(60, 225, 44)), np.arange(0, 225, 3)
    exposure = np.clip(end[:, None] - starts, 0, 3)
    death = (time == end)[:, None] & (starts == 3 * (end[:, None] // 3))
    baseline = pm.Gamma("baseline", 0.01, 0.01, shape=len(starts))
    hazard = pm.Deterministic("hazard", pt.outer(pt.exp(pm.Normal("beta", 0, 1000) * spread), baseline))
    pm.Poisson("death", exposure * hazard, observed=death.astype(int))


def hilbert_space_gp(rng):
    x = np.linspace(0, 30, 300)
    cov = pm.Exponential("eta", 1) ** 2 * pm.gp.cov.Matern52(1, ls=pm.LogNormal("ell", 1, 0.6))
    f = pm.gp.HSGP(m=[60], c=1.5, cov_func=cov).prior("f", X=pm.Data("x", x[:, None]))
    pm.Normal("y", f, pm.Exponential("sigma", 1), observed=rng.normal(np.sin(x / 2) + np.cos(x / 5), 0.5))


def gp_classification(rng):
    x = np.linspace(0, 1.5, 80)
    cov = pm.HalfNormal("eta", 5) ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("ell", mu=0.5, sigma=0.3))
    f = pm.gp.Latent(cov_func=cov).prior("f", X=x[:, None])
    pm.Bernoulli("y", pm.Deterministic("p", pm.math.invlogit(f)), observed=rng.binomial(1, 0.5 + 0.45 * np.sin(6 * x)))


def three_normals(rng):
    coords(cluster=3)
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 5, transform=ordered, initval=[-4, 0, 4], dims="cluster")
    sigma, w = pm.HalfNormal("sigma", 1, dims="cluster"), pm.Dirichlet("w", np.ones(3), dims="cluster")
    label = rng.integers(3, size=500)
    pm.NormalMixture("x", w, mu, sigma, observed=rng.normal(5 * (label - 1), np.array([0.5, 2, 0.75])[label]))


def disease_map(rng):
    neighbours, expected = grid_neighbours(8), rng.gamma(3, 4, 64)
    cases = rng.poisson(expected * np.exp(0.5 * np.sin(np.arange(64) // 8) + rng.normal(0, 0.2, 64)))
    rho, sigma = pm.Beta("rho", 0.5, 0.5), pm.HalfNormal("sigma", 1)
    mixed = pt.sqrt(1 - rho) * pm.Normal("theta", shape=64) + pt.sqrt(rho / 0.6) * pm.ICAR("phi", W=neighbours)
    pm.Poisson("cases", pt.exp(np.log(expected) + pm.Normal("beta0", 0, 1) + sigma * mixed), observed=cases)


def truncated_regression(rng):
    x = rng.uniform(-10, 10, 200)
    y = rng.normal(x, 2)
    x, y = x[abs(y) < 5], y[abs(y) < 5]
    line = pm.Normal.dist(pm.Normal("slope", 0, 1) * x + pm.Normal("intercept", 0, 1), pm.HalfNormal("sigma", 1))
    pm.Truncated("y", line, lower=-5, upper=5, observed=y)


def forests(rng):
    counts = rng.multinomial(50, rng.dirichlet(6 * np.array([0.45, 0.3, 0.15, 0.09, 0.01]), 10))
    coords(tree=5, forest=10)
    a = pm.Dirichlet("fraction", np.ones(5), dims="tree") * pm.LogNormal("concentration", 1, 1)
    pm.Multinomial(
        "counts", 50, pm.Dirichlet("p", a, dims=("forest", "tree")), observed=counts, dims=("forest", "tree")
    )


def penguins_with_dims(rng):
    d = table("penguins").dropna()
    codes, species = d.species.factorize()
    coords(species=species, bird=len(d))
    kind = pmd.Data("kind", codes, dims="bird")
    flipper = pmd.Data("flipper", d.flipper_length_mm.to_numpy(float) - 200, dims="bird")
    a = pmd.Normal("a", 4000, 1000) + pmd.ZeroSumNormal("offset", sigma=500.0, core_dims="species")
    mu = a.isel(species=kind) + pmd.Normal("b", 0, 100, dims="species").isel(species=kind) * flipper
    mass = pmd.as_xtensor(d.body_mass_g.to_numpy(float), dims=("bird",))
    pmd.Normal("mass", pmd.Deterministic("mu", mu), pmd.HalfNormal("sigma", 500), observed=mass)


def mediation(rng):
    x = rng.normal(size=75)
    m = rng.normal(0.5 * x, 0.5)
    a, b, direct = (pm.Normal(name, 0, 1) for name in ("a", "b", "direct"))
    pm.Normal("m", pm.Normal("im", 0, 1) + a * x, pm.HalfCauchy("sd_m", 1), observed=m)
    y = rng.normal(0.6 * m + 0.3 * x, 0.5)
    pm.Normal("y", pm.Normal("iy", 0, 1) + b * m + direct * x, pm.HalfCauchy("sd_y", 1), observed=y)
    pm.Deterministic("total", a * b + direct)
