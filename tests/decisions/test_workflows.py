"""From a data frame to an answer in five lines or fewer."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import conjugate as cj
from conjugate.decisions import contrast, rank


def test_an_ab_decision_on_resume_callbacks(data_file):
    resumes = pd.read_csv(data_file("resume_callbacks.csv"))
    post = cj.BetaBernoulli(1, 1).update(resumes.received_callback, by=resumes.race)
    table = cj.compare(post)
    lift = contrast(post, "white", baseline="black").lift.interval(0.95)

    # 157 and 235 callbacks out of 2,435 each. With whole parameters the probability is a finite sum.
    with mp.workdps(40):
        terms = (mp.beta(236 + i, 2201 + 2279) / (2279 + i) / mp.beta(1 + i, 2279) for i in range(158))
        expected = float(mp.fsum(terms) / mp.beta(236, 2201))
    assert table.prob_best["black"] == pytest.approx(expected, rel=1e-9, abs=0)
    rng = np.random.default_rng(0)
    simulated = rng.beta(236, 2201, 10**6) / rng.beta(158, 2279, 10**6) - 1
    assert lift == pytest.approx(np.quantile(simulated, [0.025, 0.975]), abs=2e-3)


def test_shrunken_ranked_rates_of_kidney_cancer(data_file):
    counties = pd.read_csv(data_file("kidney_cancer.csv"))
    early = {"exposure": counties.pop_1980_84, "by": counties.index}
    prior = cj.GammaPoisson.fit_prior(counties.deaths_1980_84, **early)
    table = rank(prior.update(counties.deaths_1980_84, **early))

    deaths, people = counties.deaths_1980_84.to_numpy(), counties.pop_1980_84.to_numpy()

    def loss(logs):
        return -stats.nbinom.logpmf(deaths, np.exp(logs[0]), 1 / (1 + people / np.exp(logs[1]))).sum()

    alpha, beta = np.exp(optimize.minimize(loss, [3, 13], method="Nelder-Mead", tol=1e-7).x)
    shrunken, raw = table["mean"].sort_index().to_numpy(), deaths / people
    assert shrunken == pytest.approx((alpha + deaths) / (beta + people), rel=1e-5)
    assert len(table) == 3110
    assert table["mean"].is_monotonic_decreasing
    later = counties.deaths_1985_89 / counties.pop_1985_89
    assert np.mean((shrunken - later) ** 2) < 0.7 * np.mean((raw - later) ** 2)
    assert stats.spearmanr(shrunken, later).statistic > stats.spearmanr(raw, later).statistic


def test_a_predictive_interval_for_a_new_penguin(data_file):
    penguins = pd.read_csv(data_file("penguins.csv"))
    post = cj.NormalInverseGamma.reference().update(penguins.body_mass_g, by=penguins.species, missing="drop")
    low, high = post.predictive().interval(0.95)

    from statsmodels.regression.linear_model import OLS

    for species, *interval in zip(post.groups, low, high, strict=True):
        mass = penguins.body_mass_g[penguins.species == species].dropna().to_numpy()
        classical = OLS(mass, np.ones(len(mass))).fit().get_prediction([1]).conf_int(obs=True)[0]
        assert interval == pytest.approx(classical, rel=1e-10)
