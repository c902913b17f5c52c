"""Predictions, and Deterministics of draws that are too small or too large for floating point."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import conjugate as cj

DRAWS = 20_000
TINY = 0.001


def assert_mean(draws, expected):
    assert np.isfinite(draws).all()
    assert (np.abs(draws.mean(axis=0) - expected) <= 4.5 * draws.std(axis=0) / np.sqrt(len(draws))).all()


def draws_of(model):
    posterior = cj.sample(model, draws=DRAWS, chains=1, random_seed=0).posterior
    assert posterior.attrs["method"] == "exact"
    return {name: values.values[0] for name, values in posterior.items()}


def test_logs_of_a_vague_gamma():
    with pm.Model() as model:
        rate = pm.Gamma("rate", TINY, TINY, shape=2)
        pm.Poisson("y", rate, observed=[0, 0])
        pm.Deterministic("log", pt.log(rate))
        pm.Deterministic("scaled", pt.log10(3 * pt.sqrt(rate[1])))
        pm.Deterministic("log_ratio", pt.log(rate[0] / rate[1]))
        pm.Deterministic("share", rate[0] / rate.sum())
    draws, mean = draws_of(model), special.digamma(TINY) - np.log(1 + TINY)
    assert 0.4 < (draws["rate"] == 0).mean() < 0.55
    assert_mean(draws["log"], mean)
    # Below 1e-300 the distribution function is x ** alpha / gamma(1 + alpha), to all digits.
    shares = np.exp(TINY * (draws["log"] + np.log(1 + TINY)) - special.gammaln(1 + TINY))
    shares = np.where(draws["log"] < -690, shares, stats.gamma.cdf(draws["rate"], TINY, scale=1 / (1 + TINY)))
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 1e-4
    assert_mean(draws["scaled"], (np.log(3) + mean / 2) / np.log(10))
    assert_mean(draws["share"], 0.5)
    assert np.median(np.abs(draws["log_ratio"] - (draws["log"] @ [1, -1]))) < 1e-9


def test_logs_of_shares_and_variances():
    with pm.Model() as model:
        p, shares = pm.Beta("p", 0.002, TINY), pm.Dirichlet("shares", np.full(3, TINY))
        pm.Categorical("y", shares, observed=[0])
        pm.Deterministic("log", pt.log(p))
        pm.Deterministic("log1p", pt.log1p(-p))
        pm.Deterministic("log_rest", pt.log(1 - p))
        pm.Deterministic("logit", pm.math.logit(p))
        pm.Deterministic("special_logit", pt.special.logit(p))
        pm.Deterministic("log_shares", pt.log(shares)[1:])
        pm.Deterministic("log_others", pt.log1p(-shares[0]))
        pm.Deterministic("log_variance", pt.log(pm.InverseGamma("v", TINY, 2)))
        pm.Deterministic("log_new", pt.log(pm.Gamma("new", TINY + 0 * p, 2)))
    draws, psi = draws_of(model), special.digamma
    assert_mean(draws["log"], psi(0.002) - psi(0.003))
    assert_mean(draws["log1p"], psi(TINY) - psi(0.003))
    np.testing.assert_allclose(draws["log_rest"], draws["log1p"], atol=1e-9)
    assert_mean(draws["logit"], psi(0.002) - psi(TINY))
    np.testing.assert_allclose(draws["special_logit"], draws["logit"], atol=1e-9)
    assert_mean(draws["log_shares"], psi(TINY) - psi(1.003))
    assert_mean(draws["log_others"], psi(0.002) - psi(1.003))
    assert_mean(draws["log_variance"], np.log(2) - psi(TINY))
    assert_mean(draws["log_new"], psi(TINY) - np.log(2))


def test_logs_under_a_switchpoint():
    with pm.Model() as model:
        rate = pm.Gamma("rate", TINY, 1, shape=2)
        pm.Poisson("y", pt.switch(np.arange(4) < pm.DiscreteUniform("k", 1, 2), *rate), observed=[0, 0, 5, 6])
        pm.Deterministic("log", pt.log(rate[0]))
    assert_mean(draws_of(model)["log"], special.digamma(TINY) - np.log(3))


@pytest.mark.parametrize(
    ("predict", "given_rate"),
    [
        (lambda rate: pm.Weibull("new", 2, rate), lambda rate: stats.weibull_min(2, scale=rate)),
        (lambda rate: pm.Gamma("new", 3, rate), lambda rate: stats.gamma(3, scale=1 / rate)),
        (lambda rate: pm.HalfStudentT("new", nu=1, sigma=rate), lambda rate: stats.halfcauchy(scale=rate)),
        (
            lambda rate: pm.Truncated("new", pm.Exponential.dist(rate), upper=1),
            lambda rate: stats.truncexpon(rate, scale=1 / rate),
        ),
    ],
    ids=["Weibull", "Gamma", "HalfStudentT", "Truncated"],
)
def test_a_prediction_leaves_the_model_exact(predict, given_rate):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=[1, 2])
        predict(rate)
    assert cj.solve(model)["rate"].parameters() == {"alpha": 5, "beta": 3}
    draws = draws_of(model)
    assert stats.kstest(given_rate(draws["rate"]).cdf(draws["new"]), "uniform").pvalue > 1e-4
