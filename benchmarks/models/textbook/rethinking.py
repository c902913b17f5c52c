"""Models of the kinds in McElreath's Statistical Rethinking."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from scipy.special import expit, softmax

from benchmarks.harness import table

from .tools import coords, index, standardised


def height_on_weight(rng):
    weight = rng.normal(45, 6.5, 352)
    height = rng.normal(154 + 0.9 * (weight - 45), 5)
    a, b, sigma = pm.Normal("a", 178, 20), pm.LogNormal("b", 0, 1), pm.Uniform("sigma", 0, 50)
    mu = pm.Deterministic("mu", a + b * (pm.Data("weight", weight) - weight.mean()))
    pm.Normal("height", mu, sigma, observed=height)


def blossom_spline(rng):
    year = np.sort(rng.uniform(812, 2015, 827))
    knots = np.pad(np.quantile(year, np.linspace(0, 1, 15)), 3, "edge")
    basis = BSpline.design_matrix(year, knots, 3).toarray()
    coords(spline=basis.shape[1])
    w = pm.Normal("w", 0, 10, dims="spline")
    mu = pm.Deterministic("mu", pm.Normal("a", 100, 10) + pm.math.dot(basis, w.T))
    pm.Normal("day", mu, pm.Exponential("sigma", 1), observed=rng.normal(104 + 3 * np.sin(year / 120), 6))


def ruggedness(rng):
    africa, rugged = rng.binomial(1, 0.3, 170), rng.beta(1.2, 4, 170)
    gdp = rng.normal(1.05 - 0.16 * africa + (0.27 * africa - 0.14) * (rugged - 0.215), 0.11)
    coords(continent=["other", "Africa"])
    a, b = pm.Normal("a", 1, 0.1, dims="continent"), pm.Normal("b", 0, 0.3, dims="continent")
    pm.Deterministic("contrast", b[1] - b[0])
    pm.Normal("gdp", a[africa] + b[africa] * (rugged - 0.215), pm.Exponential("sigma", 1), observed=gdp)


def admissions(rng):
    d = table("ucb_admissions")
    gender, dept = index("gender", d.gender), index("dept", d.dept)
    a, delta = pm.Normal("a", 0, 1.5, dims="gender"), pm.Normal("delta", 0, 1.5, dims="dept")
    p = pm.Deterministic("p", pm.math.invlogit(a[gender] + delta[dept]))
    pm.Binomial("admit", d.applications, p, observed=d.admitted)


def island_tools(rng):
    population, contact = np.exp(rng.uniform(7, 12.5, 10)), np.arange(10) % 2
    a, b, g = pm.Normal("a", 1, 1, shape=2), pm.Exponential("b", 1, shape=2), pm.Exponential("g", 1)
    rate = pm.math.exp(a[contact]) * population ** b[contact] / g
    pm.Poisson("tools", rate, observed=rng.poisson(2.3 * population**0.28))


def careers(rng):
    income = rng.uniform(size=500)
    chosen = rng.multinomial(1, softmax(np.c_[0.5 - 2 * income, 1 - income, 0 * income], axis=1)).argmax(1)
    a, b = pm.Normal("a", 0, 1.5, shape=2), pm.Normal("b", 0, 1, shape=2)
    scores = pm.math.stack([a[0] + b[0] * income, a[1] + b[1] * income, pt.zeros(500)]).T
    pm.Categorical("career", pm.math.softmax(scores, axis=1), observed=chosen)


def trolley_education(rng):
    education, action = rng.integers(8, size=2000), rng.binomial(1, 0.4, 2000)
    response = np.digitize(
        -0.7 * action - 0.04 * education + rng.logistic(size=2000), [-2.5, -1.8, -1.2, -0.2, 0.4, 1.3]
    )
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 1.5, shape=6, transform=ordered, initval=np.arange(6) - 2.5)
    steps = pt.cumsum(pt.concatenate([pt.zeros(1), pm.Dirichlet("delta", np.full(7, 2.0))]))
    phi = pm.Normal("bE", 0, 1) * steps[education] + pm.Normal("bA", 0, 1) * action
    pm.OrderedLogistic("response", phi, cuts, observed=response, compute_p=False)


def tadpoles(rng):
    n = np.repeat([10, 25, 35], 16)
    a = pm.Normal("a", pm.Normal("a_bar", 0, 1.5), pm.Exponential("sigma", 1), shape=48)
    pm.Binomial("survived", n, pm.math.invlogit(a), observed=rng.binomial(n, expit(rng.normal(1.4, 1.6, 48))))


def cafes(rng):
    cafe, afternoon = np.repeat(np.arange(20), 10), np.tile([0, 1], 100)
    truth = rng.multivariate_normal([3.5, -1], [[1, -0.35], [-0.35, 0.25]], 20)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    ab = pm.MvNormal("ab", pt.stack([pm.Normal("a", 5, 2), pm.Normal("b", -1, 0.5)]), chol=chol, shape=(20, 2))
    wait = rng.normal(truth[cafe, 0] + truth[cafe, 1] * afternoon, 0.5)
    pm.Normal("wait", ab[cafe, 0] + ab[cafe, 1] * afternoon, pm.Exponential("sigma", 1), observed=wait)


def island_distances(rng):
    place, population = rng.uniform(0, 5, (10, 2)), np.exp(rng.uniform(7, 12.5, 10))
    squares = ((place[:, None] - place) ** 2).sum(-1)
    cov = pm.Exponential("etasq", 2) * pt.exp(-pm.Exponential("rhosq", 0.5) * squares) + 0.01 * np.eye(10)
    k = pm.MvNormal("k", np.zeros(10), cov=cov)
    rate = pm.Exponential("a", 1) * population ** pm.Exponential("b", 1) / pm.Exponential("g", 1) * pt.exp(k)
    pm.Poisson("tools", rate, observed=rng.poisson(2.3 * population**0.28 * rng.lognormal(0, 0.25, 10)))


def divorce_with_errors(rng):
    age, (d_se, m_se) = rng.normal(size=50), rng.uniform(0.15, 1.2, (2, 50))
    marriage = rng.normal(-0.7 * age, 0.7)
    divorce = rng.normal(-0.55 * age + 0.2 * marriage, 0.55)
    m_true = pm.Normal("M_true", 0, 1, shape=50)
    mu = pm.Normal("a", 0, 0.2) + pm.Normal("bA", 0, 0.5) * age + pm.Normal("bM", 0, 0.5) * m_true
    d_true = pm.Normal("D_true", mu, pm.Exponential("sigma", 1))
    pm.Normal("D", d_true, d_se, observed=rng.normal(divorce, d_se))
    pm.Normal("M", m_true, m_se, observed=rng.normal(marriage, m_se))


def milk_imputed(rng):
    mass = rng.normal(size=29)
    brain = rng.normal(0.7 * mass, 0.7)
    energy = standardised(rng.normal(0.6 * brain - 0.7 * mass, 0.7))
    brain[rng.choice(29, 12, replace=False)] = np.nan
    imputed = pm.Normal("B", pm.Normal("nu", 0, 0.5), pm.Exponential("sigma_B", 1), observed=brain)
    mu = pm.Normal("a", 0, 0.5) + pm.Normal("bB", 0, 0.5) * imputed + pm.Normal("bM", 0, 0.5) * mass
    pm.Normal("K", mu, pm.Exponential("sigma", 1), observed=energy)
