"""Forty more: from PyMC's gallery, posteriordb, Kruschke, Martin, and Lee and Wagenmakers."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit, ndtr, softmax

ORDERED = pm.distributions.transforms.ordered


def therapeutic_touch(rng):
    omega, kappa = pm.Beta("omega", 1, 1), pm.Gamma("kappa_minus_two", 0.01, 0.01) + 2
    theta = pm.Beta("theta", omega * (kappa - 2) + 1, (1 - omega) * (kappa - 2) + 1, shape=28)
    person = np.repeat(np.arange(28), 10)
    pm.Bernoulli("y", theta[person], observed=rng.random(280) < rng.beta(8, 10, 28)[person])


def robust_anova(rng):
    group = np.repeat(np.arange(5), 25)
    a = pm.Normal("a", 0, pm.Gamma("sigma_a", mu=20, sigma=30), shape=5)
    sigma = pm.Gamma("sigma", mu=pm.Gamma("typical", mu=15, sigma=20), sigma=pm.Gamma("sd", mu=10, sigma=15), shape=5)
    y = np.array([63, 64, 63, 57, 39])[group] + 14 * rng.standard_t(8, 125)
    pm.StudentT(
        "y", nu=pm.Exponential("nu", 1 / 30), mu=pm.Normal("a0", 57, 90) + a[group], sigma=sigma[group], observed=y
    )


def guessing_logistic(rng):
    x = rng.normal(size=110)
    guess = pm.Beta("guess", 1, 9)
    p = guess / 2 + (1 - guess) * pm.math.sigmoid(pm.Normal("b0", 0, 2) + pm.Normal("b1", 0, 2) * x)
    pm.Bernoulli("y", p, observed=rng.random(110) < 0.05 + 0.9 * expit(2.5 * x))


def contingency_table(rng):
    eye, hair = np.indices((4, 4)).reshape(2, -1)
    a, b = (pm.Normal(name, 0, pm.Gamma(f"sigma_{name}", 1.6, 0.3), shape=4) for name in "ab")
    both = pm.Normal("ab", 0, pm.Gamma("sigma_ab", 1.6, 0.3), shape=(4, 4))
    counts = [20, 94, 84, 17, 68, 7, 119, 26, 5, 16, 29, 14, 15, 10, 54, 14]
    pm.Poisson("y", pt.exp(pm.Normal("a0", 3, 3) + a[eye] + b[hair] + both[eye, hair]), observed=counts)


def hierarchical_robust_lines(rng):
    person, x = np.repeat(np.arange(25), 6), rng.normal(size=150)
    a, b = (pm.Normal(n, pm.Normal(f"mu_{n}", 0, 10), pm.Uniform(f"sd_{n}", 0.001, 10), shape=25) for n in "ab")
    y = rng.normal(0, 0.8, 25)[person] + rng.normal(0.6, 0.3, 25)[person] * x + 0.4 * rng.standard_t(5, 150)
    mean = a[person] + b[person] * x
    pm.StudentT("y", nu=pm.Exponential("nu", 1 / 30), mu=mean, sigma=pm.HalfNormal("sigma"), observed=y)


def signal_detection(rng):
    d, c = (pm.Normal(n, pm.Normal(f"mu_{n}", 0, 5), pm.HalfNormal(f"sd_{n}", 2), shape=40) for n in "dc")
    true_d, true_c = rng.normal(1.8, 0.6, 40), rng.normal(0, 0.4, 40)
    pm.Binomial("hits", 20, pm.math.invprobit(d / 2 - c), observed=rng.binomial(20, ndtr(true_d / 2 - true_c)))
    pm.Binomial("alarms", 20, pm.math.invprobit(-d / 2 - c), observed=rng.binomial(20, ndtr(-true_d / 2 - true_c)))


def seven_scientists(rng):
    precision = pm.Gamma("precision", 0.1, 0.1, shape=7)
    pm.Normal("x", pm.Normal("mu", 0, 30), tau=precision, observed=[-27.02, 3.57, 8.19, 9.9, 9.6, 9.95, 10.06])


def exam_groups(rng):
    studied = pm.Bernoulli("studied", 0.5, shape=15)
    scores = [21, 17, 21, 18, 22, 31, 31, 34, 34, 35, 35, 36, 39, 36, 35]
    pm.Binomial("k", 40, pm.math.switch(studied, pm.Uniform("phi", 0.5, 1), 0.5), observed=scores)


def memory_retention(rng):
    lag, person = np.tile([1, 2, 4, 7, 12, 21, 35, 59, 99], 4), np.repeat(np.arange(4), 9)
    decay, floor = pm.Beta("decay", 1, 1, shape=4), pm.Beta("floor", 1, 1, shape=4)
    recalled = rng.binomial(18, np.minimum(np.exp(-0.3 * lag) + 0.2, 1))
    pm.Binomial("k", 18, pt.clip(pt.exp(-decay[person] * lag) + floor[person], 0, 0.999), observed=recalled)


def continuous_change(rng):
    time = np.arange(200)
    level = pm.math.switch(time < pm.Uniform("tau", 0, 200), pm.Normal("early", 0, 10), pm.Normal("late", 0, 10))
    pm.Normal("y", level, pm.HalfNormal("sigma", 5), observed=rng.normal(np.where(time < 120, 3, 1), 1.5))


def text_messages(rng):
    day = np.arange(74)
    counts = rng.poisson(np.where(day < 45, 18, 23))
    rate = pm.math.switch(pm.DiscreteUniform("tau", 0, 73) > day, pm.Exponential("a", 0.05), pm.Exponential("b", 0.05))
    pm.Poisson("y", rate, observed=counts)


def heteroscedastic_babies(rng):
    month = rng.integers(0, 25, 800)
    mean = pm.Normal("a", 0, 100) + pm.Normal("b", 0, 10) * month**0.5
    sigma = pm.HalfNormal("c", 10) + pm.HalfNormal("d", 10) * month
    pm.Normal("y", mean, sigma, observed=rng.normal(48 + 7.9 * month**0.5, 2.4 + 0.04 * month))


def iris_softmax(rng):
    x = rng.normal(size=(150, 4))
    y = rng.multinomial(1, softmax(x @ rng.normal(0, 2, (4, 3)), axis=1)).argmax(axis=1)
    logits = pm.Normal("a", 0, 5, shape=3) + x @ pm.Normal("b", 0, 5, shape=(4, 3))
    pm.Categorical("y", pm.math.softmax(logits, axis=1), observed=y)


def chemical_shifts(rng):
    acid = rng.integers(19, size=1700)
    mu = pm.Normal("mu", pm.Normal("mu_mu", 0, 10), pm.HalfNormal("mu_sd", 10), shape=19)
    y = rng.normal(rng.normal(0, 0.4, 19)[acid], rng.uniform(0.8, 1.6, 19)[acid])
    pm.Normal("y", mu[acid], pm.HalfNormal("sigma", 10, shape=19)[acid], observed=y)


def discrete_choice(rng):
    cost = rng.normal(size=(400, 4, 2))
    chosen = (cost @ [-1.0, -0.5] + [0.5, 1, -0.5, 0] + rng.gumbel(size=(400, 4))).argmax(axis=1)
    constants = pt.concatenate([pm.Normal("constants", 0, 2, shape=3), [0.0]])
    pm.Categorical("y", logit_p=constants + cost @ pm.Normal("b", 0, 1, shape=2), observed=chosen)


def multilevel_choice(rng):
    person, price = np.repeat(np.arange(40), 12), rng.normal(size=(480, 3))
    chosen = (rng.normal(-1, 0.6, 40)[person, None] * price + rng.gumbel(size=(480, 3))).argmax(axis=1)
    b = pm.Normal("mu", 0, 1) + pm.HalfNormal("sd") * pm.Normal("z", shape=40)
    pm.Categorical("y", logit_p=pm.ZeroSumNormal("brand", shape=3) + b[person, None] * price, observed=chosen)


def frailty(rng):
    clinic, treated = np.repeat(np.arange(38), 4), rng.integers(2, size=152)
    time = rng.exponential(1 / (0.02 * rng.gamma(2, 0.5, 38)[clinic] * np.exp(-treated)))
    shape = pm.Gamma("k", 2, 0.5)
    hazard = pm.Gamma("z", shape, shape, shape=38)[clinic] * pt.exp(pm.Normal("a", -4, 2) + pm.Normal("b") * treated)
    pm.Poisson("y", hazard * np.minimum(time, 150), observed=time < 150)


def accelerated_failure(rng):
    x = rng.integers(2, size=44)
    log_time = rng.gumbel(0.3 - 0.6 * x, 0.8)
    eta, s = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, pm.HalfNormal("s", 5)
    seen = log_time < 1
    pm.Gumbel("y", eta[seen], s, observed=log_time[seen])
    pm.Potential("censored", pt.log(1 - pt.exp(-pt.exp(-(1 - eta[~seen]) / s))))


def imputed_censoring(rng):
    y = rng.normal(13, 5, 200)
    mu, sigma = pm.Normal("mu", 10, 10), pm.HalfNormal("sigma", 10)
    above = pm.distributions.transforms.Interval(16, None)
    pm.Normal(
        "beyond", mu, sigma, shape=int((y > 16).sum()), default_transform=above, initval=np.full((y > 16).sum(), 17.0)
    )
    pm.Normal("y", mu, sigma, observed=y[y <= 16])


def binned_data(rng):
    cuts = np.array([-5.0, 0, 2, 7])
    counts = np.bincount(np.digitize(rng.normal(-2, 2, 1500), cuts), minlength=5)
    below = pt.exp(pm.logcdf(pm.Normal.dist(pm.Normal("mu"), pm.HalfNormal("sigma")), cuts))
    pm.Multinomial("y", 1500, pt.diff(pt.concatenate([[0], below, [1]])), observed=counts)


def prophet(rng):
    t = np.linspace(0, 1, 144)
    waves = np.column_stack([f(2 * np.pi * 12 * k * t) for k in range(1, 11) for f in (np.sin, np.cos)])
    trend = pm.Normal("a", 0, 0.5) + pm.Normal("b", 0, 0.5) * t
    y = rng.normal((0.15 + 0.6 * t) * (1 + 0.15 * waves[:, 0] - 0.08 * waves[:, 3]), 0.02)
    pm.Normal("y", trend * (1 + waves @ pm.Normal("f", 0, 0.1, shape=20)), pm.HalfNormal("sigma", 0.1), observed=y)


def trend_changes(rng):
    t, knots = np.linspace(0, 1, 300), np.linspace(0.03, 0.8, 25)
    bends = np.maximum(t[:, None] - knots, 0)
    trend = pm.Normal("m", 0, 5) + pm.Normal("k", 0, 5) * t + bends @ pm.Laplace("delta", 0, 0.5, shape=25)
    pm.Normal("y", trend, pm.HalfNormal("sigma", 0.5), observed=rng.normal(t - 2 * bends[:, 12], 0.05))


def media_mix(rng):
    spend = rng.gamma(1, 0.3, (150, 2))
    lagged = np.stack([np.roll(spend, lag, axis=0) for lag in range(8)])

    def response(carry, saturation, size):
        weights = carry ** np.arange(8)[:, None, None]
        return (size * pt.tanh(saturation * (weights * lagged).sum(0) / weights.sum(0) / 2)).sum(1)

    parts = pm.Beta("carry", 1, 3, shape=2), pm.Gamma("lam", 3, 1, shape=2), pm.HalfNormal("beta", 2, shape=2)
    y = rng.normal(0.3 + response(0.4, 4.0, np.array([0.5, 0.3])).eval(mode="FAST_COMPILE"), 0.04)
    pm.Normal("y", pm.Normal("base", 0, 2) + response(*parts), pm.HalfNormal("sigma", 2), observed=y)


def lifetime_value(rng):
    age = rng.uniform(27, 39, 500)
    repeats = rng.poisson(rng.gamma(0.5, 0.2, 500) * np.minimum(age, rng.exponential(40, 500)))
    last = np.where(repeats > 0, age * rng.beta(np.maximum(repeats, 1), 2), 0)
    r, alpha, a, b = (pm.HalfNormal(name, 10) for name in ("r", "alpha", "a", "b"))
    common = pt.gammaln(r + repeats) - pt.gammaln(r) + r * pt.log(alpha)
    common += pt.gammaln(a + b) + pt.gammaln(b + repeats) - pt.gammaln(b) - pt.gammaln(a + b + repeats)
    alive = -(r + repeats) * pt.log(alpha + age)
    gone = pt.log(a) - pt.log(b + np.maximum(repeats, 1) - 1) - (r + repeats) * pt.log(alpha + last)
    pm.Potential("likelihood", common + pt.switch(repeats > 0, pt.logaddexp(alive, gone), alive))


def reinforcement_learning(rng):
    action = rng.random(150) < 0.7
    reward = rng.random(150) < np.where(action, 0.6, 0.4)
    chosen = np.eye(2)[action.astype(int)]
    values = pytensor.scan(
        lambda arm, gain, q, rate: q + rate * arm * (gain - q),
        sequences=[pt.as_tensor(chosen), pt.as_tensor(reward * 1.0)],
        outputs_info=[pt.full(2, 0.5, dtype="float64")],
        non_sequences=[pm.Beta("alpha", 1, 1)],
        return_updates=False,
    )
    pm.Bernoulli("y", logit_p=pm.HalfNormal("beta", 10) * (values[:-1, 1] - values[:-1, 0]), observed=action[1:])


def hidden_markov_forward(rng):
    y = rng.normal(np.where(np.cumsum(rng.random(100) < 0.1) % 2, 9, 3), 1)
    moves = pm.Dirichlet("moves", np.ones((2, 2)))
    emitted = pm.logp(pm.Normal.dist(pm.Normal("mu", [3, 10], 1, transform=ORDERED), 1), y[:, None])
    forward = pytensor.scan(
        lambda now, past, log_moves: now + pt.logsumexp(past[:, None] + log_moves, axis=0),
        sequences=[emitted[1:]],
        outputs_info=[emitted[0]],
        non_sequences=[pt.log(moves)],
        return_updates=False,
    )
    pm.Potential("likelihood", pt.logsumexp(forward[-1]))


def factor_analysis(rng):
    y = np.outer(rng.normal(size=200), [1, 0.8, 0.7, 1.2, 0.9]) + rng.normal(0, 0.6, (200, 5))
    loadings = pt.concatenate([[1.0], pm.Normal("loadings", 1, 2, shape=4)])
    score = pm.Normal("score", 0, pm.HalfNormal("sd"), shape=200)
    mean = pm.Normal("tau", 0, 3, shape=5) + score[:, None] * loadings
    pm.Normal("y", mean, pm.InverseGamma("psi", 5, 3, shape=5), observed=y)


def errors_in_variables(rng):
    true = rng.normal(size=80)
    x = pm.Normal("x", pm.Normal("mu", 0, 2), pm.HalfNormal("sd", 2), shape=80)
    pm.Normal("measured", x, 0.5, observed=rng.normal(true, 0.5))
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, observed=rng.logistic(size=80) < true)


def location_and_scale_by_person(rng):
    person = np.repeat(np.arange(50), 10)
    mean = pm.Normal("a", 0, 5) + pm.HalfNormal("sd_a") * pm.Normal("z_a", shape=50)
    log_sd = pm.Normal("s", 0, 1) + pm.HalfNormal("sd_s") * pm.Normal("z_s", shape=50)
    y = rng.normal(rng.normal(2, 1, 50)[person], rng.lognormal(0, 0.4, 50)[person])
    pm.Normal("y", mean[person], pt.exp(log_sd)[person], observed=y)


def zero_inflated_sites(rng):
    site, x = np.repeat(np.arange(23), 20), rng.normal(size=460)
    counts = rng.poisson(np.exp(0.7 + 0.4 * x + rng.normal(0, 0.5, 23)[site])) * (rng.random(460) < expit(1 - x))
    effect = pm.Normal("effect", pm.Normal("a", 0, 2), pm.HalfNormal("sd"), shape=23)
    psi = pm.math.sigmoid(pm.Normal("c", 0, 2) + pm.Normal("d") * x)
    pm.ZeroInflatedPoisson("y", psi, pt.exp(effect[site] + pm.Normal("b") * x), observed=counts)


def occupancy(rng):
    cover, wind = rng.normal(size=150), rng.normal(size=(150, 3))
    seen = (rng.random(150) < expit(cover))[:, None] & (rng.random((150, 3)) < expit(-wind))
    present = pm.Bernoulli("z", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * cover, shape=150)
    detection = pm.math.sigmoid(pm.Normal("c", 0, 2) + pm.Normal("d", 0, 2) * wind)
    pm.Bernoulli("y", present[:, None] * detection, observed=seen)


def theophylline(rng):
    person, time = np.repeat(np.arange(12), 10), np.tile([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24], 12)

    def level(absorbed, cleared, volume, exp):
        return 4.5 / volume * absorbed / (absorbed - cleared) * (exp(-cleared * time) - exp(-absorbed * time))

    typical = {"ka": (0.4, 0.5), "ke": (-2.4, 0.15), "v": (-0.8, 0.15)}
    own = [
        pm.LogNormal(n, pm.Normal(f"mu_{n}", m, 0.5), pm.HalfNormal(f"sd_{n}", 0.5), shape=12)
        for n, (m, _) in typical.items()
    ]
    true = level(*(rng.lognormal(*pair, 12)[person] for pair in typical.values()), np.exp)
    pm.Normal(
        "y", level(*(each[person] for each in own), pt.exp), pm.HalfNormal("sigma"), observed=rng.normal(true, 0.7)
    )


def bradley_terry(rng):
    home, away = rng.integers(20, size=(2, 380))
    true = rng.normal(size=20)
    skill = pm.ZeroSumNormal("skill", pm.HalfNormal("sd"), shape=20)
    won = rng.logistic(size=380) < true[home] - true[away] + 0.3
    pm.Bernoulli("y", logit_p=pm.Normal("home") + skill[home] - skill[away], observed=won)


def poststratification(rng):
    state, age, income = (rng.integers(n, size=3000) for n in (50, 6, 5))
    effects = [pm.HalfNormal(f"sd_{n}") * pm.Normal(f"z_{n}", shape=n) for n in (50, 6, 5)]
    y = rng.logistic(size=3000) < rng.normal(0, 0.4, 50)[state] + 0.1 * age - 0.15 * income
    pm.Bernoulli("y", logit_p=pm.Normal("a") + effects[0][state] + effects[1][age] + effects[2][income], observed=y)


def vector_autoregression(rng):
    y = np.zeros((120, 2))
    for t in range(1, 120):
        y[t] = y[t - 1] @ [[0.5, 0.1], [-0.2, 0.4]] + rng.normal(size=2)
    mean = pm.Normal("a", 0, 1, shape=2) + np.c_[y[1:-1], y[:-2]] @ pm.Normal("lags", 0, 1, shape=(4, 2))
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=1, sd_dist=pm.HalfNormal.dist(2))
    pm.MvNormal("y", mean, chol=chol, observed=y[2:])


def extreme_sea_levels(rng):
    y = rng.gumbel(3.87, 0.2, 65)
    xi, sigma = pm.TruncatedNormal("xi", 0, 0.2, lower=-0.6, upper=0.6, initval=0.05), pm.HalfNormal("sigma", 0.3)
    t = 1 + xi * (y - pm.Normal("mu", 3.8, 0.2)) / sigma
    pm.Potential("likelihood", pt.switch(t > 0, -pt.log(sigma) - (1 + 1 / xi) * pt.log(t) - t ** (-1 / xi), -np.inf))


def student_t_schools(rng):
    theta = pm.StudentT("theta", nu=4, mu=pm.Normal("mu", 0, 5), sigma=pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def small_horseshoe(rng):
    x = rng.normal(size=(100, 10))
    beta = pm.Normal("z", shape=10) * pm.HalfCauchy("local", 1, shape=10) * pm.HalfCauchy("tau", 1)
    y = rng.normal(2 * x[:, 0] - x[:, 1])
    pm.Normal("y", pm.Normal("a", 0, 5) + x @ beta, pm.HalfNormal("sigma", 2), observed=y)


def regression_mixture(rng):
    x = rng.normal(size=200)
    y = rng.normal(np.where(rng.random(200) < 0.4, -1 + 2 * x, 2 - x), 0.6)
    mean = pm.Normal("a", [-1, 1], 3, transform=ORDERED) + pm.Normal("b", 0, 3, shape=2) * x[:, None]
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(2)), mean, pm.HalfNormal("sigma"), observed=y)


def ornstein_uhlenbeck(rng):
    path = np.zeros(100)
    for t in range(1, 100):
        path[t] = 0.9 * path[t - 1] + rng.normal(0, 0.3)
    start = pm.Normal.dist(0, 1)
    x = pm.EulerMaruyama(
        "x", 0.1, lambda x, pull: (-pull * x, 1.0), (pm.HalfNormal("pull", 3),), init_dist=start, shape=100
    )
    pm.Normal("y", x, 0.2, observed=rng.normal(path, 0.2))
