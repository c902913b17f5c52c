"""Models of the kinds in Bayesian Data Analysis, in Gelman and Hill, and in posteriordb."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from benchmarks.harness import table

from .tools import coords, index, standardised


def kid_interaction(rng):
    d = table("kidiq")
    design = np.column_stack([np.ones(len(d)), d.mom_hs, d.mom_iq, d.mom_hs * d.mom_iq])
    pm.Normal("score", design @ pm.Flat("beta", shape=4), pm.HalfCauchy("sigma", 2.5), observed=d.kid_score)


def earnings_in_dollars(rng):
    d = table("earnings")
    beta = pm.Flat("beta", shape=2)
    pm.Normal("earn", beta[0] + beta[1] * d.height.to_numpy(), pm.HalfFlat("sigma"), observed=d.earn)


def wells_interaction(rng):
    d = table("wells")
    design = np.column_stack([d.dist, d.arsenic, d.dist * d.arsenic, d.educ])
    pm.Bernoulli("switched", logit_p=pm.Flat("alpha") + pt.dot(design, pm.Flat("beta", shape=4)), observed=d.switched)


def radon_contextual(rng):
    d = table("radon_mn")
    county, floor = index("county", d.county), pm.Data("floor", d.floor)
    by_county = d.groupby("county")[["log_uranium", "floor"]].mean()
    g = pm.Normal("g", 0, 10, shape=3)
    mean = g[0] + g[1] * by_county.log_uranium.to_numpy() + g[2] * by_county.floor.to_numpy()
    a = pm.Deterministic("a", mean + pm.Normal("z", dims="county") * pm.HalfCauchy("sigma_a", 5), dims="county")
    b = pm.Normal("b", pm.Normal("mu_b", 0, 10), pm.Exponential("sigma_b", 1), dims="county")
    pm.Normal("y", a[county] + b[county] * floor, pm.Uniform("sigma_y", 0, 100), observed=d.log_radon)


def police_stops(rng):
    precinct, group = np.indices((75, 3)).reshape(2, -1)
    arrests = rng.integers(20, 3000, 225)
    stops = rng.poisson(arrests * np.exp(-0.6 + rng.normal(0, 0.6, 75)[precinct] + rng.normal(0, 0.3, 225)))
    by_precinct = pm.Normal("precinct", 0, pm.Uniform("sd_precinct", 0, 10), shape=75)
    extra = pm.Normal("extra", 0, pm.Uniform("sd_extra", 0, 10), shape=225)
    log_rate = np.log(arrests) + pm.Normal("group", 0, 10, shape=3)[group] + by_precinct[precinct] + extra
    pm.Poisson("stops", pt.exp(log_rate), observed=stops)


def two_parameter_irt(rng):
    answers = rng.binomial(1, expit(rng.lognormal(0, 0.4, (20, 1)) * (rng.normal(size=100) - rng.normal(size=(20, 1)))))
    coords(item=20, person=100)
    theta = pm.Normal("theta", 0, 1, dims="person")
    a = pm.LogNormal("a", 0, pm.HalfCauchy("sigma_a", 2), dims="item")
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), dims="item")
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=answers, dims=("item", "person"))


def lagged_regression(rng):
    y = np.zeros(200)
    for t in range(2, 200):
        y[t] = 0.6 * y[t - 1] + 0.25 * y[t - 2] + rng.normal(0, 0.15)
    beta = pm.Normal("beta", 0, 10, shape=5)
    mu = pm.Normal("alpha", 0, 10) + sum(beta[k] * y[4 - k : -1 - k] for k in range(5))
    pm.Normal("y", mu, pm.HalfCauchy("sigma", 2.5), observed=y[5:])


def capture_recapture(rng):
    caught = rng.binomial(3, 0.4, 110)
    caught = np.pad(caught[caught > 0], (0, 150))
    real = pm.Bernoulli("real", pm.Uniform("omega", 0, 1), shape=len(caught), initval=np.ones(len(caught), int))
    pm.Binomial("y", 3, real * pm.Uniform("p", 0, 1), observed=caught)
    pm.Deterministic("population", real.sum())


def bioassay(rng):
    alpha, beta = pm.Flat("alpha"), pm.Flat("beta")
    pm.Binomial("deaths", 5, logit_p=alpha + beta * np.array([-0.86, -0.3, -0.05, 0.73]), observed=[0, 1, 3, 5])
    pm.Deterministic("ld50", -alpha / beta)


def speed_of_light(rng):
    mu, log_sigma = pm.Flat("mu"), pm.Flat("log_sigma")
    pm.Normal("y", mu, pm.Deterministic("sigma", pt.exp(log_sigma)), observed=table("newcomb").deviation_ns)


def rats_with_potential(rng):
    d = table("rat_tumours")
    ab = pm.HalfFlat("ab", shape=2)
    pm.Potential("hyperprior", -2.5 * pt.log(ab.sum()))
    pm.Binomial("y", d.rats, pm.Beta("theta", ab[0], ab[1], shape=len(d)), observed=d.tumours)


def beta_blockers(rng):
    n = rng.integers(40, 1900, (22, 2))
    deaths = rng.binomial(n, expit(rng.normal(-2.2, 0.5, (22, 1)) + [0, 1] * rng.normal(-0.25, 0.13, (22, 1))))
    base, d, sd = pm.Normal("base", 0, 300, shape=22), pm.Normal("d", 0, 1000), pm.HalfCauchy("sd", 1)
    delta = pm.StudentT("delta", nu=4, mu=d, sigma=sd, shape=22)
    pm.Binomial("control", n[:, 0], logit_p=base, observed=deaths[:, 0])
    pm.Binomial("treated", n[:, 1], logit_p=base + delta, observed=deaths[:, 1])
    pm.StudentT("delta_new", nu=4, mu=d, sigma=sd)


def golf_putts(rng):
    feet, tries = np.arange(2, 21.0), np.linspace(1400, 150, 19).astype(int)
    angle = np.arcsin((4.25 - 1.68) / 24 / feet)
    sigma = pm.HalfNormal("sigma", 1)
    p = pm.Deterministic("p", 2 * pt.exp(pm.logcdf(pm.Normal.dist(0, 1), angle / sigma)) - 1)
    pm.Binomial("holed", tries, p, observed=rng.binomial(tries, np.tanh(angle / 0.03)))


def horseshoe(rng):
    design = rng.normal(size=(100, 30))
    y = standardised(rng.normal(design[:, :3] @ [2, -1.5, 1]))
    sigma = pm.HalfNormal("sigma", 2.5)
    tau, lam = pm.HalfStudentT("tau", 2, sigma / 90), pm.HalfStudentT("lam", 5, 1, shape=30)
    slab = pm.InverseGamma("slab", 1, 1)
    beta = pm.Deterministic("beta", pm.Normal("z", shape=30) * tau * lam * pt.sqrt(slab / (slab + tau**2 * lam**2)))
    pm.Normal("y", pm.Normal("beta0", 0, 5) + design @ beta, sigma, observed=y)
