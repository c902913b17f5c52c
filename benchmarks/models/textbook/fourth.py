"""Thirty more: from Bayes Rules!, Regression and Other Stories, Kéry, Hoff, the BUGS examples and Stan's guide."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit

from .tools import from_formula

ORDERED = pm.distributions.transforms.ordered


def running_times(rng):
    runner, age = np.repeat(np.arange(36), 5), rng.uniform(50, 61, 180)
    net = rng.normal(90, 13, 36)[runner] + 1.3 * (age - 55) + rng.normal(0, 5, 180)
    from_formula("net ~ age + (age | runner)", pd.DataFrame({"net": net, "age": age, "runner": runner.astype(str)}))


def airbnb_reviews(rng):
    area, rating, room = rng.integers(43, size=1200), rng.uniform(3.5, 5, 1200), rng.choice(list("abc"), 1200)
    mean = np.exp(1.9 + 0.27 * rating + rng.normal(0, 0.2, 43)[area])
    data = {"reviews": rng.poisson(rng.gamma(1, mean)), "rating": rating, "room": room, "area": area.astype(str)}
    from_formula("reviews ~ rating + room + (1 | area)", pd.DataFrame(data), family="negativebinomial")


def climbers(rng):
    team, age, oxygen = rng.integers(200, size=2000), rng.uniform(20, 65, 2000), rng.random(2000) < 0.3
    logit = pm.Normal("team", pm.Normal("level", 0, 2.5), pm.Exponential("spread", 1), shape=200)[team]
    logit += pm.Normal("age", 0, 0.25) * (age - 37) + pm.Normal("oxygen", 0, 5) * oxygen
    truth = rng.normal(-3, 3.6, 200)[team] - 0.05 * (age - 37) + 5.8 * oxygen
    pm.Bernoulli("y", logit_p=logit, observed=rng.random(2000) < expit(truth))


def roaches(rng):
    before, treated, days = rng.gamma(0.4, 1, 262), rng.random(262) < 0.6, rng.uniform(0.5, 2, 262)
    b = pm.Normal("b", 0, 2.5, shape=3)
    counts = rng.poisson(rng.gamma(0.3, days * np.exp(2.8 + 0.8 * before - 0.7 * treated) / 0.3))
    mean = days * pt.exp(b[0] + b[1] * before + b[2] * treated)
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 1), observed=counts)


def electric_company(rng):
    pair, grade = np.tile(np.arange(96), 2), np.tile(np.repeat(np.arange(4), 24), 2)
    treated = np.repeat([1, 0], 96)
    level, spread = pm.Normal("level", 100, 30, shape=4), pm.HalfNormal("spread", 15, shape=4)
    own = pm.Normal("pair", level[grade[:96]], spread[grade[:96]])
    y = rng.normal(70 + 13 * grade[:96], 9)[pair] + 6 * treated + rng.normal(0, 6, 192)
    mean = own[pair] + pm.Normal("effect", 0, 10, shape=4)[grade] * treated
    pm.Normal("y", mean, pm.HalfNormal("sigma", 10, shape=4)[grade], observed=y)


def storable_votes(rng):
    value = rng.uniform(0, 100, 120)
    cuts = pm.Normal("cuts", [30, 60], 20, transform=ORDERED, initval=[30, 60])
    scale, votes = pm.HalfNormal("scale", 20), np.digitize(value + 8 * rng.logistic(size=120), [33, 65])
    pm.OrderedLogistic("y", eta=value / scale, cutpoints=cuts / scale, observed=votes, compute_p=False)


def school_variances(rng):
    school = np.repeat(np.arange(100), rng.integers(4, 32, 100))
    mean = pm.Normal("theta", pm.Normal("mu", 50, 5), pt.sqrt(pm.InverseGamma("tau2", 0.5, 50)), shape=100)
    nu, typical = pm.Exponential("nu", 0.1), pm.Gamma("typical", 1, 0.01)
    variance = pm.InverseGamma("sigma2", nu / 2, nu * typical / 2, shape=100)
    y = rng.normal(rng.normal(48, 5, 100)[school], rng.lognormal(2.2, 0.15, 100)[school])
    pm.Normal("y", mean[school], pt.sqrt(variance)[school], observed=y)


def reading_comprehension(rng):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(25))
    y = rng.multivariate_normal([47, 54], [[182, 148], [148, 244]], 22)
    pm.MvNormal("y", pm.MvNormal("mu", [50, 50], [[625, 312], [312, 625]]), chol=chol, observed=y)


def sparrow_fledglings(rng):
    age = rng.integers(1, 7, 52)
    b, truth = pm.Normal("b", 0, 10, shape=3), np.exp(0.28 + 0.68 * age - 0.13 * age**2)
    pm.Poisson("y", pt.exp(b[0] + b[1] * age + b[2] * age**2), observed=rng.poisson(truth))


def ice_core(rng):
    carbon, noise = rng.normal(230, 25, 200), np.zeros(200)
    for t in range(1, 200):
        noise[t] = 0.8 * noise[t - 1] + rng.normal(0, 1.1)
    residual = -23 + 0.08 * carbon + noise - pm.Normal("a", 0, 30) - pm.Normal("b", 0, 1) * carbon
    start = pm.Normal.dist(0, 5)
    errors = pm.AR.dist(pm.Uniform("rho", 0, 1)[None], pm.HalfNormal("sigma", 3), init_dist=start, shape=200)
    pm.Potential("y", pm.logp(errors, residual))


def n_mixture(rng):
    cover = rng.normal(size=60)
    counts = rng.binomial(rng.poisson(np.exp(1 + 0.5 * cover))[:, None], 0.5, (60, 3))
    size, mean = np.arange(30), pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * cover)
    seen = pm.logp(pm.Binomial.dist(size[:, None, None], pm.Beta("p", 1, 1)), counts).sum(-1)
    pm.Potential("y", pm.math.logsumexp(seen + pm.logp(pm.Poisson.dist(mean), size[:, None]), axis=0))


def population_growth(rng):
    counts = np.log(270) + np.cumsum(rng.normal(0.02, 0.15, 25)) + rng.normal(0, 0.08, 25)
    growth = pm.Normal("growth", pm.Normal("mean", 0, 1), pm.Uniform("process", 0, 1), shape=24)
    level = pm.Normal("first", 5.6, 10) + pt.concatenate([[0], pt.cumsum(growth)])
    pm.Normal("y", level, pm.Uniform("observation", 0, 1), observed=counts)


def dippers(rng):
    """Cormack-Jolly-Seber, from the table of first recaptures."""
    survival, capture = pm.Beta("survival", 1, 1, shape=6), pm.Beta("capture", 1, 1)
    gap = np.arange(6) - np.arange(6)[:, None]
    lived = pt.cumsum(pt.log(survival))
    cells = (gap >= 0) * pt.exp(lived - (lived - pt.log(survival))[:, None]) * capture * (1 - capture) ** gap.clip(0)
    truth = (gap >= 0) * 0.56 ** (gap + 1.0) * 0.9 * 0.1 ** gap.clip(0)
    released = np.array([22, 60, 78, 80, 88, 98])
    table = rng.multinomial(released, np.column_stack([truth, 1 - truth.sum(1)]))
    pm.Multinomial("y", released, pt.concatenate([cells, 1 - cells.sum(1, keepdims=True)], axis=1), observed=table)


def distance_sampling(rng):
    distance = np.abs(rng.normal(0, 35, 150))
    detection = pm.HalfNormal.dist(pm.LogNormal("sigma", 3.5, 1))
    pm.Truncated("y", detection, upper=100, observed=distance[distance < 100])


def fish_growth(rng):
    lake, age = np.repeat(np.arange(12), 30), rng.integers(1, 12, 360)
    limit = pm.LogNormal("limit", pm.Normal("mu_limit", 4, 1), pm.HalfNormal("sd_limit", 0.5), shape=12)
    speed = pm.LogNormal("speed", pm.Normal("mu_speed", -1, 1), pm.HalfNormal("sd_speed", 0.5), shape=12)
    truth = rng.lognormal(4, 0.15, 12)[lake] * -np.expm1(-rng.lognormal(-1.2, 0.2, 12)[lake] * (age + 0.5))
    mean = limit[lake] * (1 - pt.exp(-speed[lake] * (age + pm.HalfNormal("start"))))
    pm.LogNormal("y", pt.log(mean), pm.HalfNormal("sigma", 0.3), observed=truth * rng.lognormal(0, 0.08, 360))


def epilepsy(rng):
    patient, base = np.repeat(np.arange(59), 4), rng.normal(size=59)
    treated = np.arange(59) % 2
    b = pm.Normal("b", 0, 10, shape=3)
    own = pm.Normal("patient", 0, tau=pm.Gamma("tau_patient", 0.01, 0.01), shape=59)
    visit = pm.Normal("visit", 0, tau=pm.Gamma("tau_visit", 0.01, 0.01), shape=236)
    truth = (1.7 + 0.7 * base - 0.3 * treated + rng.normal(0, 0.5, 59))[patient] + rng.normal(0, 0.35, 236)
    mean = pt.exp((b[0] + b[1] * base + b[2] * treated + own)[patient] + visit)
    pm.Poisson("y", mean, observed=rng.poisson(np.exp(truth)))


def bioequivalence(rng):
    person, period = np.repeat(np.arange(10), 2), np.tile([-0.5, 0.5], 10)
    drug = period * np.repeat(rng.choice([-1, 1], 10), 2)
    own = pm.Normal("person", 0, tau=pm.Gamma("between", 0.001, 0.001), shape=10)
    b = pm.Normal("b", 0, 1000, shape=3)
    y = rng.normal(1.44, 0.14, 10)[person] - 0.18 * period + rng.normal(0, 0.11, 20)
    pm.Normal("y", b[0] + b[1] * drug + b[2] * period + own[person], tau=pm.Gamma("within", 0.001, 0.001), observed=y)


def beetles(rng):
    dose = np.linspace(1.69, 1.88, 8)
    eta = pm.Normal("a", 0, 30) + pm.Normal("b", 0, 30) * (dose - dose.mean())
    deaths = rng.binomial(60, -np.expm1(-np.exp(22 * (dose - dose.mean()))))
    pm.Binomial("y", 60, 1 - pt.exp(-pt.exp(eta)), observed=deaths)


def stagnant_water(rng):
    x = np.sort(rng.uniform(-1.4, 1.2, 29))
    change, slopes = pm.Uniform("change", -1.3, 1.1), pm.Normal("slopes", 0, 10, shape=2)
    mean = pm.Normal("level", 0, 10) + pt.switch(x < change, slopes[0], slopes[1]) * (x - change)
    y = 0.54 + np.where(x < 0.03, -0.42, -1.02) * (x - 0.03) + rng.normal(0, 0.02, 29)
    pm.Normal("y", mean, tau=pm.Gamma("tau", 0.001, 0.001), observed=y)


def network_meta_analysis(rng):
    study, treatment = np.repeat(np.arange(24), 2), np.concatenate([rng.permutation(4)[:2] for _ in range(24)])
    effects = pt.concatenate([[0], pm.Normal("d", 0, 10, shape=3)])
    contrast = pm.Normal("delta", effects[treatment[1::2]] - effects[treatment[::2]], pm.Uniform("sd", 0, 5))
    logit = pm.Normal("baseline", 0, 10, shape=24)[study] + np.tile([0, 1], 24) * contrast[study]
    truth = rng.normal(-2.4, 0.6, 24)[study] + 0.4 * treatment + rng.normal(0, 0.5, 48)
    pm.Binomial("y", 150, logit_p=logit, observed=rng.binomial(150, expit(truth)))


def diagnostic_tests(rng):
    """Two tests without a gold standard, in two populations."""
    prevalence = pm.Beta("prevalence", 1, 1, shape=2)
    sensitivity, specificity = pm.Beta("sensitivity", 8, 2, shape=2), pm.Beta("specificity", 9, 1, shape=2)
    results = np.indices((2, 2)).reshape(2, 4).T
    ill = pt.switch(results, sensitivity, 1 - sensitivity).prod(axis=1)
    well = pt.switch(results, 1 - specificity, specificity).prod(axis=1)
    table = rng.multinomial(500, [[0.86, 0.04, 0.03, 0.07], [0.28, 0.04, 0.03, 0.65]])
    pm.Multinomial("y", 500, prevalence[:, None] * ill + (1 - prevalence[:, None]) * well, observed=table)


def rasch(rng):
    answers = rng.random((150, 20)) < expit(rng.normal(size=(150, 1)) - rng.normal(size=20))
    ability = pm.Normal("ability", 0, pm.HalfNormal("sd_ability", 2), shape=150)
    difficulty = pm.Normal("difficulty", pm.Normal("mean", 0, 2), pm.HalfNormal("sd_difficulty", 2), shape=20)
    pm.Bernoulli("y", logit_p=ability[:, None] - difficulty, observed=answers)


def ideal_points(rng):
    party = np.where(np.arange(30) < 15, -1, 1)
    votes = rng.random((30, 40)) < expit(rng.normal(party, 0.5)[:, None] * rng.normal(0, 1.5, 40) + rng.normal(size=40))
    position = pm.Normal("position", party, 1)
    logit = position[:, None] * pm.Normal("slope", 0, 2, shape=40) + pm.Normal("level", 0, 2, shape=40)
    pm.Bernoulli("y", logit_p=logit, observed=votes)


def seemingly_unrelated(rng):
    X = np.column_stack([np.ones(120), rng.normal(size=(120, 3))])
    y = X @ rng.normal(size=(4, 3)) + rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 120)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=4, sd_dist=pm.HalfCauchy.dist(2.5))
    pm.MvNormal("y", X @ pm.Normal("b", 0, 5, shape=(4, 3)), chol=chol, observed=y)


def rounded_weights(rng):
    y, law = rng.normal(10.3, 0.8, 25).round(), pm.Normal.dist(pm.Flat("mu"), pm.HalfCauchy("sigma", 2))
    pm.Potential("y", pm.math.logdiffexp(pm.logcdf(law, y + 0.5), pm.logcdf(law, y - 0.5)))


def exponential_smoothing(rng):
    y = 10 + np.cumsum(rng.normal(0, 0.4, 80)) + rng.normal(0, 0.6, 80)
    first, weight = pm.Normal("first", 10, 5), pm.Beta("weight", 2, 2)
    levels = pytensor.scan(
        lambda seen, level, w: w * seen + (1 - w) * level, pt.as_tensor(y[:-1]), first, weight, return_updates=False
    )
    pm.Normal("y", pt.concatenate([first[None], levels]), pm.HalfNormal("sigma", 2), observed=y)


def epidemic(rng):
    def day(susceptible, infected, contact, recovery):
        cases = contact * susceptible * infected / 763
        return susceptible - cases, infected + cases - recovery * infected

    rates = [pm.LogNormal("contact", 0.5, 0.5), pm.Beta("recovery", 4, 6)]
    start = [pt.constant(np.float64(762)), pt.constant(np.float64(1))]
    _, infected = pytensor.scan(day, outputs_info=start, non_sequences=rates, n_steps=14, return_updates=False)
    in_bed = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
    pm.NegativeBinomial("y", mu=pt.maximum(infected, 0.01), alpha=1 / pm.Exponential("inverse", 5), observed=in_bed)


def wind_directions(rng):
    hour = rng.uniform(-1, 1, 100)
    centre = pm.VonMises("centre", 0, 0.5) + 2 * pt.arctan(pm.Normal("b", 0, 1) * hour)
    pm.VonMises("y", centre, pm.Gamma("kappa", 2, 0.3), observed=rng.vonmises(0.8 + 2 * np.arctan(0.4 * hour), 4))


def quantile_regression(rng):
    age = rng.uniform(0, 20, 400)
    knots = np.linspace(0, 20, 9)
    basis = np.maximum(1 - np.abs(age[:, None] - knots) / 2.5, 0)
    mean = basis @ pm.Normal("b", 20, 5, shape=9)
    y = 16 + 0.015 * age**2 + rng.gamma(3, 0.3 + age / 30)
    pm.AsymmetricLaplace("y", mu=mean, b=pm.HalfNormal("rate", 3), q=0.9, observed=y)


def insurance_claims(rng):
    region, X = rng.integers(20, size=800), rng.normal(size=(800, 3))
    own = pm.Normal("region", 0, 1, shape=20) * pm.HalfNormal("spread")
    mean = pt.exp(pm.Normal("level", 7, 2) + X @ pm.Normal("b", 0, 1, shape=3) + own[region])
    claims = (rng.random(800) < 0.3) * rng.gamma(2, np.exp(7 + 0.3 * X[:, 0] + rng.normal(0, 0.3, 20)[region]) / 2)
    shape = pm.Gamma("shape", 2, 0.5)
    pm.HurdleGamma("y", pm.Beta("psi", 1, 1), alpha=shape, beta=shape / mean, observed=claims)
