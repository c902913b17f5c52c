"""Twenty more from the same sources, written after the routes had been mended on the others."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

from benchmarks.harness import table

from .tools import coords, from_formula, grid_neighbours, index, standardised


def tulips(rng):
    water, shade = np.tile(np.indices((3, 3)).reshape(2, -1) - 1, 3)
    b = pm.Normal("b", 0, 0.25, shape=3)
    mu = pm.Normal("a", 0.5, 0.25) + b[0] * water + b[1] * shade + b[2] * water * shade
    blooms = rng.normal(0.36 + 0.2 * water - 0.11 * shade - 0.14 * water * shade, 0.12)
    pm.Normal("blooms", mu, pm.Exponential("sigma", 1), observed=blooms)


def chimpanzees(rng):
    actor, block, treatment = np.tile(np.indices((7, 6, 4)).reshape(3, -1), 3)
    left = rng.binomial(1, expit(np.array([-0.4, 4, -0.7, -0.7, -0.4, 0.6, 2])[actor] + 0.4 * (treatment % 2)))
    by_actor = pm.Normal("z", shape=7) * pm.Exponential("sigma_a", 1)
    by_block = pm.Normal("x", shape=6) * pm.Exponential("sigma_g", 1)
    logit = pm.Normal("a_bar", 0, 1.5) + by_actor[actor] + by_block[block] + pm.Normal("b", 0, 0.5, shape=4)[treatment]
    pm.Binomial("left", 1, pm.Deterministic("p", pm.math.invlogit(logit)), observed=left)


def overdispersed_admissions(rng):
    d = table("ucb_admissions")
    p = pm.math.invlogit(pm.Normal("a", 0, 1.5, shape=2)[index("gender", d.gender)])
    theta = pm.Deterministic("theta", pm.Exponential("phi", 1) + 2)
    pm.BetaBinomial("admit", n=d.applications, alpha=p * theta, beta=(1 - p) * theta, observed=d.admitted)


def monks(rng):
    manuscripts = rng.poisson(1, 365) * rng.binomial(1, 0.8, 365)
    drinking, rate = pm.math.sigmoid(pm.Normal("ap", -1.5, 1)), pt.exp(pm.Normal("al", 1, 0.5))
    pm.ZeroInflatedPoisson("y", psi=1 - drinking, mu=rate, observed=manuscripts)


def instrument(rng):
    ability, quarter = rng.normal(size=500), standardised(rng.integers(1, 5, 500))
    education = standardised(rng.normal(ability + quarter))
    a, b = pm.Normal("a", 0, 0.2, shape=2), pm.Normal("b", 0, 0.5, shape=2)
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    mu = a + b * np.c_[education, quarter]
    pm.MvNormal("y", mu, chol=chol, observed=np.c_[standardised(rng.normal(ability)), education])


def bushes_in_logs(rng):
    size = rng.normal(size=(46, 1)) + rng.normal(0, 0.4, (46, 5))
    beta = pm.Flat("beta", shape=6)
    weight = np.exp(rng.normal(5.3 + size @ [0.4, 0.5, 0.3, 0.1, 0], 0.33))
    pm.LogNormal("weight", beta[0] + pt.dot(size, beta[1:]), pm.HalfFlat("sigma"), observed=weight)


def flight_simulator(rng):
    group, airport = np.indices((5, 8)).reshape(2, -1)
    gamma = pm.Normal("gamma", 0, pm.Uniform("sd_group", 0, 100), shape=5)
    delta = pm.Normal("delta", 0, pm.Uniform("sd_airport", 0, 100), shape=8)
    y = rng.normal(0.44 + rng.normal(0, 0.35, 8)[airport], 0.22)
    pm.Normal("y", pm.Normal("mu", 0, 100) + gamma[group] + delta[airport], pm.Uniform("sd", 0, 100), observed=y)


def peregrines(rng):
    year = standardised(np.arange(40))
    alpha, beta = pm.Uniform("alpha", -20, 20), pm.Uniform("beta", -10, 10, shape=3)
    log_rate = alpha + beta[0] * year + beta[1] * year**2 + beta[2] * year**3
    pm.Poisson("pairs", pt.exp(log_rate), observed=rng.poisson(np.exp(4.3 + 1.2 * year - 0.23 * year**3)))


def dogs(rng):
    shocked = np.ones((30, 25), int)
    for trial in range(1, 25):
        shocks = shocked[:, :trial].sum(1)
        shocked[:, trial] = rng.binomial(1, 0.92**shocks * 0.79 ** (trial - shocks))
    shocks = shocked.cumsum(1)[:, :-1]
    p = pm.Uniform("a", 0, 1) ** shocks * pm.Uniform("b", 0, 1) ** (np.arange(1, 25) - shocks)
    pm.Bernoulli("y", p, observed=shocked[:, 1:])


def salmonella(rng):
    dose = np.repeat([0, 10, 33, 100, 333, 1000], 3)
    colonies = rng.poisson(np.exp(rng.normal(2.2 + 0.31 * np.log(dose + 10) - 0.001 * dose, 0.25)))
    b, extra = pm.Normal("b", 0, 1000, shape=3), pm.Normal("extra", 0, tau=pm.Gamma("tau", 0.001, 0.001), shape=18)
    pm.Poisson("y", pt.exp(b[0] + b[1] * np.log(dose + 10) + b[2] * dose + extra), observed=colonies)


def stack_loss(rng):
    z = rng.normal(size=(21, 1)) + rng.normal(0, 0.6, (21, 3))
    mu = pm.Normal("b0", 0, 300) + z @ pm.Normal("b", 0, 300, shape=3)
    pm.Laplace("loss", mu, 1 / pm.Gamma("tau", 0.001, 0.001), observed=rng.laplace(17 + z @ [7, 3, -0.5], 2))


def law_school_test(rng):
    answers = rng.binomial(1, expit(0.75 * rng.normal(size=(1000, 1)) + np.array([2.7, 1, 0.25, 1.3, 2.1])))
    ability = pm.HalfNormal("beta", 100) * pm.Normal("theta", shape=1000)
    pm.Bernoulli("r", logit_p=ability[:, None] - pm.Normal("alpha", 0, 100, shape=5), observed=answers)


def baseball(rng):
    d = table("efron_morris")
    coords(player=d.player)
    phi, kappa = pm.Uniform("phi", 0, 1), pt.exp(pm.Exponential("log_kappa", 1.5))
    theta = pm.Beta("theta", phi * kappa, (1 - phi) * kappa, dims="player")
    pm.Binomial("y", d.at_bats, theta, observed=d.hits, dims="player")
    pm.Binomial("y_new", 4, pm.Beta("theta_new", phi * kappa, (1 - phi) * kappa), observed=0)


def rolling_regression(rng):
    x, drift = rng.normal(size=300), np.cumsum(rng.normal(0, 0.05, (2, 300)), axis=1)
    alpha, beta = (
        pm.GaussianRandomWalk(n, sigma=pm.Exponential(f"sd_{n}", 50), init_dist=pm.Normal.dist(0, 10), shape=300)
        for n in ("alpha", "beta")
    )
    pm.Normal("y", alpha + beta * x, pm.HalfNormal("sd", 0.1), observed=rng.normal(drift[0] + drift[1] * x, 0.1))


def lip_cancer(rng):
    expected, outdoors = rng.gamma(2, 5, 49), rng.uniform(0, 2.4, 49)
    cases = rng.poisson(expected * np.exp(0.4 * outdoors - 0.4 + 0.5 * np.cos(np.arange(49) % 7)))
    tau, alpha = pm.Gamma("tau", 2, 2), pm.Beta("alpha", 1, 1)
    phi = pm.CAR("phi", mu=np.zeros(49), W=grid_neighbours(7), alpha=alpha, tau=tau)
    log_risk = pm.Normal("b0", 0, 1) + pm.Normal("b1", 0, 1) * outdoors + phi
    pm.Poisson("cases", expected * pt.exp(log_risk), observed=cases)


def sunspot_mixture(rng):
    counts = rng.poisson(rng.gamma(1.5, 50, 300))
    sticks = pm.Beta("sticks", 1, pm.Gamma("alpha", 1, 1), shape=30)
    w = sticks * pt.concatenate([[1], pt.cumprod(1 - sticks)[:-1]])
    pm.Mixture("y", w / w.sum(), pm.Poisson.dist(pm.Gamma("rate", 2, 0.02, shape=30)), observed=counts)


def synthetic_control(rng):
    donors = 10 + np.cumsum(rng.normal(0, 0.5, (70, 7)), axis=0)
    mu = pm.math.dot(pm.Data("donors", donors), pm.Dirichlet("w", np.ones(7)))
    pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=rng.normal(donors @ rng.dirichlet(np.full(7, 0.5)), 0.25))


def radon_formula(rng):
    from_formula("log_radon ~ floor + log_uranium + (floor | county)", table("radon_mn"))


def contraception_formula(rng):
    from_formula(
        "use['Y'] ~ age + I(age**2) + urban + livch + (1 | district)", table("contraception"), family="bernoulli"
    )


def adoption_times(rng):
    d = pd.DataFrame({"colour": rng.choice(["black", "other"], 800)})
    days = rng.exponential(np.where(d.colour == "black", 60, 50))
    d = d.assign(days=np.minimum(days, 90), status=np.where(days > 90, "right", "none"))
    from_formula("censored(days, status) ~ colour", d, family="exponential", link="log")
