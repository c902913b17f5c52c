from itertools import count

import numpy as np
import pytest
from scipy import stats

import conjugate as cj


def width(distribution):
    return distribution.ppf(0.975) - distribution.ppf(0.025)


def first(met):
    return next(n for n in count(1) if met(n))


def test_hoeffding():
    assert cj.hoeffding_sample_size(0.1, 0.05) == 185
    assert cj.hoeffding_sample_size(0.01, 0.05) == 18445
    assert cj.hoeffding_sample_size(0.1, cj.hoeffding_bound(300, 0.1)) == 300
    n = np.array([10, 100, 1000])
    assert np.all(2 * stats.binom.sf(0.6 * n - 1, n, 0.5) <= cj.hoeffding_bound(n, 0.1))
    assert cj.hoeffding_bound(100, 0.1) == pytest.approx(0.2706705665)


def test_planning_with_no_events():
    assert cj.sample_size(cj.BetaBernoulli(1, 1), below=0.01, prob=0.95) == 298
    assert cj.sample_size(cj.BetaBernoulli(1, 1), above=0.99) == 298
    assert cj.sample_size(cj.BetaBernoulli(1, 1).update(0, trials=200), below=0.01) == 98
    assert cj.sample_size(cj.BetaBernoulli(1, 1000), below=0.01) == 0
    assert cj.sample_size(cj.GammaPoisson(1, 1), below=0.01) == np.ceil(np.log(20) / 0.01 - 1)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.5, 0.5), (2, 12)])
def test_a_width_for_every_outcome(a, b):
    expected = first(lambda n: width(stats.beta(a + np.arange(n + 1), b + n - np.arange(n + 1))).max() <= 0.25)
    assert cj.sample_size(cj.BetaBernoulli(a, b), width=0.25) == expected


def test_an_assumed_outcome():
    expected = first(lambda n: width(stats.beta(1 + 0.1 * n, 1 + 0.9 * n)) <= 0.15)
    assert cj.sample_size(cj.BetaBernoulli(), width=0.15, observed=0.1) == expected
    expected = first(lambda n: stats.gamma.sf(1, 2 + n, scale=1 / (2 + n / 1.5)) >= 0.95)
    assert cj.sample_size(cj.GammaExponential(2, 2), above=1, observed=1.5) == expected
    assert cj.sample_size(cj.NormalNormal(0, 1), width=0.1, noise_sigma=2) == np.ceil(
        4 * ((2 * 1.959964 / 0.1) ** 2 - 1)
    )


GOALS = {
    "width": lambda distribution, x: width(distribution) <= x,
    "below": lambda distribution, x: distribution.cdf(x) >= 0.95,
    "above": lambda distribution, x: distribution.sf(x) >= 0.95,
}


@pytest.mark.parametrize(("goal", "value"), [("width", 0.15), ("below", 0.5), ("above", 0.1)])
def test_assurance_for_counts_by_enumeration(goal, value):
    def trials(n):
        k = np.arange(n + 1)
        return stats.betabinom.pmf(k, n, 2, 4) @ GOALS[goal](stats.beta(2 + k, 4 + n - k), value)

    def events(n):
        k = np.arange(10 * n + 50)
        return stats.nbinom.pmf(k, 2, 6 / (6 + n)) @ GOALS[goal](stats.gamma(2 + k, scale=1 / (6 + n)), value)

    for prior, probability in ((cj.BetaBernoulli(2, 4), trials), (cj.GammaPoisson(2, 6), events)):
        n = cj.sample_size(prior, assurance=0.7, **{goal: value})
        assert probability(n - 1) < 0.7 <= probability(n)


@pytest.mark.parametrize(
    ("prior", "goal", "value", "noise"),
    [
        (cj.GammaExponential(3, 3), "width", 0.5, {}),
        (cj.GammaExponential(3, 3), "above", 0.45, {}),
        (cj.NormalNormal(0, 1), "below", 1, {"noise_sigma": 3}),
        (cj.NormalInverseGamma(0, 1, 3, 3), "width", 0.6, {}),
    ],
)
def test_assurance_for_measurements_by_simulation(prior, goal, value, noise):
    n, rng, studies = cj.sample_size(prior, assurance=0.7, **{goal: value}, **noise), np.random.default_rng(0), 4000
    truth = prior.sample(studies, rng)
    if "rate" in truth:
        x = rng.exponential(1 / truth["rate"], (n, studies))
    else:
        x = rng.normal(truth["mu"], np.sqrt(truth.get("variance", 9)), (n, studies))
    post = prior.update(x.ravel(), by=np.tile(np.arange(studies), n), **noise)
    assert GOALS[goal](post[next(iter(truth))], value).mean() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("prior", "arguments", "message"),
    [
        (cj.BetaBernoulli(), {}, "exactly one"),
        (cj.BetaBernoulli(), {"width": 0}, "`width`"),
        (cj.BetaBernoulli(), {"width": 0.1, "prob": 95}, "`prob`"),
        (cj.BetaBernoulli(), {"below": 0.1, "observed": 0.2}, "No sample"),
        (cj.BetaBernoulli(), {"below": 0.1, "assurance": 0.5}, "No sample"),
        (cj.GammaPoisson(1, 1), {"width": 0.1}, "`observed` or `assurance`"),
        (cj.NormalNormal(0, 1), {"width": 0.1}, "`noise_sigma`"),
        (cj.DirichletMultinomial([1, 1]), {"width": 0.1}, "`prior`"),
    ],
)
def test_refusals(prior, arguments, message):
    with pytest.raises(ValueError, match=message):
        cj.sample_size(prior, **arguments)
