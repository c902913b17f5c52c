"""Models of a few dozen scalars at most, with nothing conjugate: the kinds that textbooks and galleries are full of."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit, softmax

from benchmarks import harness

ORDERED = pm.distributions.transforms.ordered


def _design(rows, columns):
    rng = np.random.default_rng(rows + columns)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return rng, x, x @ rng.normal(0, columns**-0.5, columns)


def _linear(x, spread=2.5):
    return pm.Normal("intercept", 0, spread) + x @ pm.Normal("slopes", 0, spread, shape=x.shape[1])


# On real data.


def wells():
    table = harness.table("wells")
    x = table[["dist", "arsenic", "educ", "assoc"]].to_numpy() / [100, 1, 4, 1]
    with pm.Model() as model:
        pm.Bernoulli("switched", pm.math.sigmoid(_linear(x)), observed=table["switched"])
    return model


def robust_kidiq():
    table = harness.table("kidiq")
    with pm.Model() as model:
        line = pm.Normal("intercept", 80, 50) + table["mom_iq"].to_numpy() * pm.Normal("slope", 0, 5)
        tails, noise = pm.Gamma("tails", 2, 0.1), pm.HalfNormal("noise", 30)
        pm.StudentT("score", nu=tails, mu=line, sigma=noise, observed=table["kid_score"])
    return model


def overdispersed_ticks():
    table = harness.table("grouse_ticks")
    year, height = pd.factorize(table["year"])[0], table["height"].to_numpy()
    with pm.Model() as model:
        slope = pm.Normal("slope") * (height - height.mean()) / height.std(ddof=1)
        mean = pt.exp(pm.Normal("level", 0, 3, shape=3)[year] + slope)
        pm.NegativeBinomial("ticks", mu=mean, alpha=pm.Exponential("shape", 0.5), observed=table["ticks"])
    return model


# Regressions.


def logistic(rows=500, columns=4):
    rng, x, signal = _design(rows, columns)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=_linear(x), observed=rng.random(rows) < expit(signal))
    return model


def wide_logistic():
    return logistic(1500, 45)


def bioassay():
    """Racine et al. (1986), as Gelman et al. analyse it."""
    with pm.Model() as model:
        logit = pm.Normal("level", 0, 10) + pm.Normal("slope", 0, 10) * np.array([-0.86, -0.30, -0.05, 0.73])
        pm.Binomial("deaths", 5, logit_p=logit, observed=[0, 1, 3, 5])
    return model


def probit():
    rng, x, signal = _design(400, 3)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.invprobit(_linear(x)), observed=signal + rng.normal(size=400) > 0)
    return model


def poisson(rows=1000, columns=6):
    rng, x, signal = _design(rows, columns)
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(_linear(x)), observed=rng.poisson(np.exp(signal / 2)))
    return model


def negative_binomial(rows=4000):
    rng, x, signal = _design(rows, 3)
    with pm.Model() as model:
        counts = rng.poisson(np.exp(1 + signal) * rng.gamma(2, 0.5, rows))
        pm.NegativeBinomial("y", mu=pt.exp(_linear(x)), alpha=pm.HalfCauchy("shape", 5), observed=counts)
    return model


def robust(rows=100):
    rng, x, signal = _design(rows, 2)
    with pm.Model() as model:
        tails, noise = pm.Exponential("tails", 1 / 30), pm.HalfCauchy("noise", 10)
        pm.StudentT("y", nu=tails, mu=_linear(x, 20), sigma=noise, observed=signal + rng.standard_t(3, rows))
    return model


def quantile():
    rng, x, signal = _design(200, 2)
    with pm.Model() as model:
        y = signal + rng.normal(size=200)
        pm.AsymmetricLaplace("y", mu=_linear(x), b=pm.HalfNormal("b", 5), q=0.9, observed=y)
    return model


def lasso():
    rng, x, signal = _design(80, 12)
    with pm.Model() as model:
        mean = x @ pm.Laplace("slopes", 0, pm.HalfNormal("spread"), shape=12)
        pm.Normal("y", mean, pm.HalfNormal("noise", 2), observed=signal + rng.normal(size=80))
    return model


def beta_regression():
    rng, x, signal = _design(150, 3)
    with pm.Model() as model:
        y = rng.beta(20 * expit(signal), 20 * expit(-signal))
        pm.Beta("y", mu=pm.math.sigmoid(_linear(x)), nu=pm.HalfNormal("precision", 50), observed=y)
    return model


def ordinal():
    rng, x, signal = _design(600, 3)
    with pm.Model() as model:
        cuts = pm.Normal("cuts", np.linspace(-2, 2, 4), 2, transform=ORDERED)
        y = np.digitize(signal + rng.logistic(size=600), [-2, -0.5, 0.5, 2])
        pm.OrderedLogistic("y", x @ pm.Normal("slopes", shape=3), cuts, compute_p=False, observed=y)
    return model


def multinomial_logit():
    rng, x, _ = _design(300, 4)
    y = rng.multinomial(1, softmax(x @ rng.normal(size=(4, 3)), axis=1)).argmax(axis=1)
    with pm.Model() as model:
        logits = pm.Normal("levels", 0, 2, shape=3) + x @ pm.Normal("slopes", 0, 2, shape=(4, 3))
        pm.Categorical("y", pm.math.softmax(logits, axis=1), observed=y)
    return model


def monotonic_effect():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 5, 300)
    with pm.Model() as model:
        steps = pt.concatenate([[0.0], pm.Dirichlet("steps", np.full(4, 2.0)).cumsum()])
        logit = pm.Normal("intercept") + pm.Normal("total", 0, 2) * steps[level]
        pm.Bernoulli("y", logit_p=logit, observed=rng.random(300) < expit(np.sqrt(level) - 1))
    return model


def zero_inflated():
    rng, x, signal = _design(400, 2)
    with pm.Model() as model:
        counts = rng.poisson(np.exp(1 + signal / 2)) * (rng.random(400) < 0.7)
        pm.ZeroInflatedPoisson("y", pm.Beta("share", 1, 1), pt.exp(_linear(x)), observed=counts)
    return model


def tobit():
    rng, x, signal = _design(250, 2)
    with pm.Model() as model:
        latent = pm.Normal.dist(_linear(x), pm.HalfNormal("noise", 2))
        pm.Censored("y", latent, -1, 1, observed=np.clip(signal + rng.normal(size=250), -1, 1))
    return model


def truncated():
    rng, x, signal = _design(400, 1)
    y = signal + rng.normal(size=400)
    with pm.Model() as model:
        pm.TruncatedNormal("y", _linear(x[y > -0.5]), pm.HalfNormal("noise", 2), lower=-0.5, observed=y[y > -0.5])
    return model


def weibull_survival():
    rng, x, signal = _design(200, 2)
    times = 30 * np.exp(signal / 2) * rng.weibull(1.5, 200)
    with pm.Model() as model:
        lifetime = pm.Weibull.dist(pm.Gamma("shape", 2, 1), pt.exp(_linear(x, 5)))
        pm.Censored("time", lifetime, None, 50, observed=np.minimum(times, 50))
    return model


def survival_by_potential():
    rng, x, signal = _design(150, 2)
    times = rng.exponential(np.exp(-signal))
    with pm.Model() as model:
        log_hazard = _linear(x)
        pm.Potential("likelihood", (times < 2) * log_hazard - pt.exp(log_hazard) * np.minimum(times, 2))
    return model


# Curves.


def growth_curve():
    rng = np.random.default_rng(0)
    age = np.sort(rng.uniform(1, 30, 27))
    with pm.Model() as model:
        length = pm.Normal("limit", 0, 100) - pm.Normal("gap", 0, 100) * pm.Uniform("rate", 0.5, 1) ** age
        pm.Normal("y", length, pm.HalfNormal("noise"), observed=2.65 - 0.97 * 0.87**age + rng.normal(0, 0.1, 27))
    return model


def dose_response():
    dose = np.repeat(np.geomspace(1, 3000, 8), 3)
    y = 10 + 90 / (1 + (80 / dose) ** 1.2) + np.random.default_rng(0).normal(0, 5, 24)
    with pm.Model() as model:
        share = 1 / (1 + (pm.LogNormal("half", 4, 2) / dose) ** pm.LogNormal("slope", 0, 0.5))
        mean = pm.Normal("floor", 0, 50) + pm.HalfNormal("range", 100) * share
        pm.Normal("y", mean, pm.HalfNormal("noise", 10), observed=y)
    return model


def two_decays():
    time = np.linspace(0.1, 10, 40)
    y = np.log(5 * np.exp(-2 * time) + 2 * np.exp(-0.2 * time)) + np.random.default_rng(0).normal(0, 0.08, 40)
    with pm.Model() as model:
        parts = pm.LogNormal("sizes", 1, 1, shape=2) * pt.exp(-pm.LogNormal("rates", 0, 1.5, shape=2) * time[:, None])
        pm.Normal("y", pt.log(parts.sum(axis=1)), pm.HalfNormal("noise"), observed=y)
    return model


def gaussian_process(rows=60):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, rows))[:, None]
    with pm.Model() as model:
        kernel = pm.HalfCauchy("size", 5) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 2, 1))
        y = np.sin(x[:, 0]) + rng.normal(0, 0.3, rows)
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma=pm.HalfCauchy("noise", 5))
    return model


# Mixtures, covariances and recursions.


def normal_mixture(components=2, transform=None, rows=300, gap=5):
    rng = np.random.default_rng(0)
    y = rng.normal(gap * rng.integers(components, size=rows) - 4, 1)
    with pm.Model() as model:
        means = pm.Normal("means", 0, 10, shape=components, default_transform=transform, initval=np.arange(components))
        weights, spreads = pm.Dirichlet("weights", np.ones(components)), pm.HalfNormal("spreads", 3, shape=components)
        pm.NormalMixture("y", weights, means, spreads, observed=y)
    return model


def ordered_mixture():
    return normal_mixture(3, ORDERED)


def three_labels():
    return normal_mixture(3)


def robust_covariance():
    _, x, _ = _design(100, 3)
    with pm.Model() as model:
        factor, _, _ = pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvStudentT("y", nu=5, mu=pm.Normal("mean", shape=3), chol=factor, observed=x)
    return model


def two_groups():
    """Kruschke's (2013) model for a difference of means."""
    rng = np.random.default_rng(0)
    group = np.arange(90) % 2
    with pm.Model() as model:
        means, spreads = pm.Normal("means", 100, 10, shape=2), pm.Uniform("spreads", 0.1, 10, shape=2)
        y = 101 + group + (1 + group) * rng.standard_t(2, 90)
        pm.StudentT("y", nu=1 + pm.Exponential("tails", 1 / 29), mu=means[group], sigma=spreads[group], observed=y)
    return model


def garch():
    rng, y, variance = np.random.default_rng(0), [0.0], 1.0
    for _ in range(200):
        variance = 0.3 + 0.4 * y[-1] ** 2 + 0.3 * variance
        y.append(rng.normal(0, variance**0.5))
    with pm.Model() as model:
        shock = pm.Uniform("shock", 0, 1)
        memory = pm.Uniform("memory", 0, 1 - shock)
        pm.GARCH11("y", pm.HalfNormal("floor"), shock, memory, 1.0, observed=y)
    return model


def arma():
    noise = np.random.default_rng(0).normal(size=151)
    y = pd.Series(noise[1:] + 0.4 * noise[:-1]).ewm(alpha=0.4).mean().to_numpy()
    with pm.Model() as model:
        surprises = y[1:] - pm.Normal("level") - pm.Normal("carry", 0, 2) * y[:-1]
        errors = pytensor.scan(
            lambda surprise, last, echo: surprise - echo * last,
            sequences=[surprises],
            outputs_info=[pt.zeros(())],
            non_sequences=[pm.Normal("echo", 0, 2)],
            return_updates=False,
        )
        pm.Potential("likelihood", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("noise", 2.5)), errors))
    return model


def logit_normal():
    with pm.Model() as model:
        logit = pm.Normal("logit", pm.Normal("mean", 0, 1.5), pm.Exponential("spread", 1), shape=10)
        pm.Binomial("y", 30, logit_p=logit, observed=[4, 9, 7, 12, 6, 8, 15, 5, 9, 10])
    return model


# Ridges, cones and several modes.


def product_ridge():
    """Only the product of two factors is seen, so the mass lies along both branches of a hyperbola."""
    with pm.Model() as model:
        pm.Normal("y", pm.Logistic("first") * pm.Logistic("second"), 0.07, observed=[1.8, 2.3, 2.0, 1.9])
    return model


def salaries():
    rng = np.random.default_rng(0)
    years = rng.uniform(0, 30, 120)
    with pm.Model() as model:
        line = pm.StudentT("start", nu=3, sigma=10) + years * pm.Cauchy("rise", 0, 2.5)
        dollars = 40_000 + 1500 * years + 6000 * rng.standard_t(4, 120)
        pm.StudentT("y", nu=pm.Gamma("tails", 2, 0.1), mu=line, sigma=pm.HalfCauchy("noise", 5), observed=dollars)
    return model


def separated_logistic(columns=2):
    """With the priors of Gelman et al. (2008)."""
    _, x, signal = _design(40, columns)
    with pm.Model() as model:
        logit = pm.Cauchy("intercept", 0, 10) + x @ pm.Cauchy("slopes", 0, 2.5, shape=columns)
        pm.Bernoulli("y", logit_p=logit, observed=signal > 0.1)
    return model


def smooth_switchpoint():
    year = np.arange(110)
    counts = np.random.default_rng(0).poisson(np.where(year < 40, 3, 1))
    with pm.Model() as model:
        late = pm.math.sigmoid(2 * (year - pm.Uniform("switch", 0, 110)))
        pm.Poisson("y", (1 - late) * pm.Exponential("before", 1) + late * pm.Exponential("after", 1), observed=counts)
    return model


def overlapping_mixture():
    return normal_mixture(2, ORDERED, rows=150, gap=2.7)


SMALL = (wells, robust_kidiq, overdispersed_ticks)
KINDS = (
    *(logistic, wide_logistic, bioassay, probit, poisson, negative_binomial, robust, quantile, lasso, beta_regression),
    *(ordinal, multinomial_logit, monotonic_effect, zero_inflated, tobit, truncated, weibull_survival),
    *(survival_by_potential, growth_curve, dose_response, two_decays, gaussian_process, normal_mixture),
    *(ordered_mixture, three_labels, robust_covariance, two_groups, garch, arma, logit_normal),
    *(product_ridge, salaries, separated_logistic, smooth_switchpoint, overlapping_mixture),
)
LONG = (logistic, poisson, negative_binomial, robust)  # each takes its number of rows
