import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import conjugate as cj
from conjugate.decisions import contrast, rank


def close(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


def pair(a, b):
    return contrast({"a": a, "b": b}, "a", baseline="b")


def test_two_uniforms():
    both = pair(cj.BetaBernoulli(), cj.BetaBernoulli())
    assert both.difference.cdf([-2, -0.9, 0, 0.5, 2]) == close([0, 0.005, 0.5, 0.875, 1])
    assert both.difference.interval(0.75) == close((-0.5, 0.5))
    assert both.lift.interval(0.9) == close((-0.9, 9))
    assert both.prob_equivalent(0.1) == close(0.19)
    assert both.prob_equivalent(0.25, relative=True) == close(0.6 - 0.375)


@settings(max_examples=12)
@given(st.floats(-1.5, 4), st.floats(-1.5, 4))
def test_the_lift_of_rates_is_an_f_ratio(first, second):
    a, b = 10**first, 10**second
    lift, ratio = pair(cj.GammaPoisson(a, 2 * a), cj.GammaPoisson(b, 3 * b)).lift, stats.f(2 * a, 2 * b, scale=1.5)
    assert lift.sf(0.7) == pytest.approx(ratio.sf(1.7), rel=1e-9, abs=1e-290)
    assert lift.ppf(0.95) + 1 == pytest.approx(ratio.ppf(0.95), rel=1e-8, abs=1e-10)


@pytest.mark.parametrize("sigma", [1e-4, 2, 1e4])
def test_normal_differences(sigma):
    both, distribution = pair(cj.NormalNormal(103, 1), cj.NormalNormal(100, sigma)), stats.norm(3, np.hypot(1, sigma))
    assert both.difference.interval(0.94) == close(distribution.interval(0.94))
    assert both.difference.sf(distribution.isf(1e-100)) == close(1e-100)
    assert both.prob_greater == close(distribution.sf(0))


def test_equivalence_far_from_the_margin():
    for mu in (-20, 20):
        both = pair(cj.NormalNormal(mu, 0.6), cj.NormalNormal(0, 0.8))
        assert both.prob_equivalent(1) == close(special.ndtr(-19) - special.ndtr(-21))


def test_lift_over_a_baseline_of_either_sign():
    lift = pair(cj.NormalNormal(1, 1), cj.NormalNormal(-0.5, 1)).lift
    halves = [
        integrate.quad(lambda b: stats.norm.pdf(b + 0.5) * special.ndtr(b + 0.4 * abs(b) - 1), *ends)[0]
        for ends in ((-12, 0), (0, 12))
    ]
    assert lift.cdf(0.4) == close(sum(halves))


def test_cauchy_differences():
    prior = cj.NormalInverseGamma(0, 1, 0.5, 0.5)
    assert pair(prior, prior).difference.interval(0.99) == close(stats.cauchy(0, 2).interval(0.99))


def test_a_far_tail_that_comes_from_the_narrow_group():
    both = pair(cj.NormalInverseGamma(-3, 1, 1e5, 1e-5), cj.NormalInverseGamma(6, 1, 25, 25 * 0.05**2))
    assert both.difference.sf(0) == close(stats.t.cdf(-9 / 0.05, 50), rel=1e-8)
    assert both.lift.sf(0.5) == close(stats.t.cdf(-12 / 0.05, 50), rel=1e-8)


def test_ten_million_trials():
    both = contrast(cj.BetaBernoulli().update([310_000, 300_000], trials=10**7, by=["A", "B"]), "B", "A")
    assert both.difference.sf(0) == close(5.82076892676446754e-39)
    assert both.lift.sf(0) == close(5.82076892676446754e-39)
    table = both.summary(0.95)
    assert table.loc["difference", "eti95_ub"] == pytest.approx(-1e-3 + 1.96 * 7.69e-5, abs=1e-7)
    assert "lift" in repr(both)


def test_jeffreys_arms_at_both_ends():
    a, b = stats.beta(0.5, 20.5), stats.beta(3.5, 0.5)
    expected = integrate.quad(lambda q: b.cdf(a.ppf(q) + 0.6), 0, 1, points=[a.cdf(0.4)], epsabs=1e-12)[0]
    assert pair(cj.BetaBernoulli(0.5, 20.5), cj.BetaBernoulli(3.5, 0.5)).difference.sf(-0.6) == close(expected)


def test_contrast_refusals():
    post = cj.BetaBernoulli().update([1, 0], by=["a", "b"])
    with pytest.raises(ValueError, match="`baseline` must be one of 'a', 'b'"):
        contrast(post, "a", "c")
    with pytest.raises(ValueError, match="must differ"):
        contrast(post, "a", "a")
    with pytest.raises(ValueError, match="`margin`"):
        contrast(post, "a", "b").prob_equivalent(-1)


@pytest.mark.parametrize("lower", [False, True])
def test_expected_ranks_against_pairwise_chances(lower):
    rng = np.random.default_rng(0)
    post = cj.NormalNormal(0, 3).update(rng.normal(0, 2, 300), noise_sigma=rng.uniform(0.1, 2, 300), by=range(300))
    table = rank(post, lower_is_better=lower)
    sign = -1 if lower else 1
    assert table.index.tolist() == np.argsort(-sign * post.mu).tolist()
    assert table["rank"].tolist() == list(range(1, 301))
    beaten = special.ndtr(sign * (post.mu - post.mu[:, None]) / np.hypot(post.sigma, post.sigma[:, None]))
    assert table.sort_index().expected_rank.to_numpy() == pytest.approx(0.5 + beaten.sum(1), abs=4 * 100 / 2000**0.5)


def test_rank_intervals_cover_the_true_ranks():
    rng = np.random.default_rng(1)
    rates = rng.gamma(5, 1, 1000)
    table = rank(cj.GammaPoisson(5, 1).update(rng.poisson(3 * rates), exposure=3, by=range(1000))).sort_index()
    covered = (table.rank_lb <= (true := stats.rankdata(-rates))) & (true <= table.rank_ub)
    assert covered.mean() == pytest.approx(0.89, abs=0.035)


def test_ties_favour_no_group():
    table = rank(cj.DiscreteBernoulli([0.5]).update([1, 1], by=["a", "b"]))
    assert table["rank"].tolist() == [1, 1]
    assert table.expected_rank.tolist() == pytest.approx([1.5, 1.5], abs=0.05)
