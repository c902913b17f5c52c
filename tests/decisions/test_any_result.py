"""The same verbs on solved PyMC models and on draws."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, signal, stats

import conjugate as cj
from conjugate import models

ARMS = {"arm": ["a", "b"]}


@pytest.fixture(scope="module")
def coins():
    """The posteriors are Beta(3, 2) and Beta(2, 3): a is best with probability 53/70, and loses 3/70."""
    with pm.Model(coords=ARMS) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Deterministic("failure", 1 - p, dims="arm")
        pm.Binomial("y", 3, p, observed=[2, 1], dims="arm")
    return model


def tree(values, dims=("arm",), **coords):
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"x": (("chain", "draw", *dims), values)}, coords)})


def test_independent_groups_of_a_solution_are_compared_exactly(coins):
    solution = cj.solve(coins)
    table = cj.compare(solution, variable="p")
    assert list(table.index) == ["a", "b"]
    assert table.to_numpy().ravel() == pytest.approx(np.array([53, 3, 17, 17]) / 70, rel=1e-9)
    pair = cj.contrast(solution, "a", "b")
    assert (pair.prob_greater, pair.prob_greater_mcse) == pytest.approx((53 / 70, 0))
    assert cj.rank(solution, variable="p")["mean"].to_dict() == pytest.approx({"a": 0.6, "b": 0.4})


@pytest.mark.parametrize("how", [cj.solve, lambda model: cj.sample(model, random_seed=0)])
def test_a_deterministic_is_compared_within_its_stated_error(coins, how):
    result = how(coins)
    row = cj.compare(result, variable="failure").loc["b"]
    assert abs(row.prob_best - 53 / 70) <= 4 * row.get("prob_best_mcse", 1e-9) < 0.03
    assert abs(row.expected_loss - 3 / 70) <= 4 * row.get("expected_loss_mcse", 1e-9) < 0.01
    ranks = cj.rank(result, variable="failure")
    assert list(ranks.index) == ["b", "a"]
    assert abs(ranks.expected_rank["b"] - (1 + 17 / 70)) < 4 * ranks.expected_rank_mcse["b"] < 0.05


@pytest.mark.parametrize("known_noise", [True, False])
def test_correlated_gaussian_groups_have_an_exact_difference(known_noise):
    y, arm = np.array([0.2, 1.0, 1.4, 0.9, 2.0]), np.array([0, 0, 1, 1, 1])
    with pm.Model(coords=ARMS) as model:
        sigma = 1 if known_noise else pm.math.sqrt(pm.InverseGamma("variance", 2, 2))
        theta = pm.Normal("mu", 0, 3 * sigma) + pm.Normal("z", 0, sigma, dims="arm")
        pm.Normal("y", pm.Deterministic("theta", theta, dims="arm")[arm], sigma, observed=y)
    prior, X, d = 9 + np.eye(2), np.eye(2)[arm], np.array([-1, 1])
    cov = np.linalg.inv(np.linalg.inv(prior) + X.T @ X)
    noise = (4 + y @ np.linalg.solve(X @ prior @ X.T + np.eye(5), y)) / 9
    centre, scale = d @ cov @ X.T @ y, np.sqrt(d @ cov @ d)
    gap = stats.norm(centre, scale) if known_noise else stats.t(9, centre, scale * np.sqrt(noise))

    solution = cj.solve(model)
    pair = cj.contrast(solution, "b", "a", variable="theta")
    assert pair.difference.interval(0.9) == pytest.approx(gap.interval(0.9))
    assert pair.summary().loc["lift", "median_mcse"] > 0 == pair.prob_greater_mcse
    above, below = (abs(integrate.quad(lambda x: x * gap.pdf(x), 0, end)[0]) for end in (np.inf, -np.inf))
    for lower, expected in ((False, [gap.cdf(0), above]), (True, [gap.sf(0), below])):
        assert cj.compare(solution, lower, "theta").loc["a"].tolist() == pytest.approx(expected)


def test_separate_normal_groups_shares_and_scalars_are_exact_too():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3), 1, observed=[0.0, 1.0, -80.0])
        pm.Multinomial("votes", 9, pm.Dirichlet("share", np.ones(2)), observed=[6, 3])
        for name, successes in (("p_a", 2), ("p_b", 1)):
            pm.Binomial(f"y_{name}", 3, pm.Beta(name, 1, 1), observed=successes)
    solution = cj.solve(model)
    assert cj.compare(solution, variable="mu").prob_best[1] == pytest.approx(stats.norm.cdf(0.5))
    assert cj.compare(solution, variable="share").prob_best[0] == pytest.approx(stats.beta.sf(0.5, 7, 4))
    shares = cj.contrast(solution, 0, 1, "share").difference
    assert abs(shares.cdf(0.2) - stats.beta.cdf(0.6, 7, 4)) < 4 * shares.cdf_mcse(0.2) < 0.01
    assert cj.compare(solution, variable=["p_a", "p_b"]).prob_best["p_a"] == pytest.approx(53 / 70)
    assert cj.contrast(solution, "p_a", baseline="p_b").prob_greater == pytest.approx(53 / 70)


def test_an_unused_arm_of_a_solution_does_not_compete():
    with pm.Model() as model:
        pm.Binomial("y", [10_000, 10_000, 0], pm.Beta("p", 1, 1, shape=3), observed=[300, 400, 0])
    table = cj.compare(cj.solve(model))
    assert table.prob_best[1] > 0.999
    assert table.loc[2].isna().all()


def test_the_stated_errors_of_autocorrelated_draws_match_their_spread():
    noise = np.random.default_rng(0).normal(size=(120, 2, 1100, 2))
    runs = signal.lfilter([0.6], [1, -0.8], noise, axis=2)[:, :, 100:] + [0.5, 0]
    rows = np.array([cj.compare(tree(run)).iloc[0] for run in runs])
    assert rows[:, 0].mean() == pytest.approx(stats.norm.cdf(0.5 / np.sqrt(2)), abs=0.01)
    assert rows[:, 2:].mean(0) == pytest.approx(rows[:, :2].std(0), rel=0.25)
    gaps = [cj.contrast(tree(run), 0, 1).difference for run in runs]
    assert np.mean([gap.ppf_mcse(0.5) for gap in gaps]) == pytest.approx(np.std([g.median() for g in gaps]), rel=0.25)


def test_ties_are_shared_and_an_unseen_win_is_still_uncertain():
    table = cj.compare(tree(np.tile([1, 1, 0], (1, 100, 1))))
    assert table.prob_best.tolist() == [0.5, 0.5, 0]
    assert table.prob_best_mcse[2] > 0.005


def test_a_matrix_is_compared_within_an_axis():
    values = np.random.default_rng(0).normal([[0, 20], [1, 19]], 0.01, (2, 50, 2, 2))
    table = cj.compare(tree(values, ("arm", "device"), **ARMS, device=["phone", "desk"]), within=1)
    assert table.prob_best.to_dict() == {("a", "phone"): 0, ("a", "desk"): 1, ("b", "phone"): 1, ("b", "desk"): 0}


def test_refusals(coins):
    for result in (cj.solve(coins), cj.sample(coins, draws=20, random_seed=0)):
        with pytest.raises(ValueError, match=r"`variable`.*p.*failure"):
            cj.compare(result, variable="q")
        with pytest.raises(ValueError, match="`variable=`"):
            cj.compare(result, "p")
        with pytest.raises(ValueError, match="`within`"):
            cj.compare(result, variable="p", within=0)
    with pytest.raises(ValueError, match="not finite"):
        cj.compare(tree(np.full((1, 20, 2), np.nan)))
    with pytest.raises(ValueError, match="result of `solve`"):
        cj.compare(coins)


def hierarchical(counts):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", pm.Exponential("shape", 1), 1, shape=3), observed=counts)
    return cj.sample(model, draws=20, random_seed=0)


def test_a_bayes_factor_across_kinds_of_result_carries_the_stated_error():
    counts = np.array([4, 0, 7])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=3), observed=counts)
    drawn, closed = hierarchical(counts), cj.GammaPoisson(2, 1).update(counts, by=range(3))
    evidence = integrate.quad(lambda a: np.exp(-a) * stats.nbinom.pmf(counts, a, 0.5).prod(), 0, 60, epsabs=0)[0]
    for other in (cj.solve(model), cj.sample(model, draws=20), closed):
        factor = cj.bayes_factor(drawn, other, log=True)
        assert factor == pytest.approx(np.log(evidence / stats.nbinom.pmf(counts, 2, 0.5).prod()), abs=1e-3)
        assert factor.error == drawn["posterior"].attrs["log_evidence_error"]
        with pytest.raises(ValueError, match="same data"):
            cj.bayes_factor(hierarchical([4, 1, 7]), other)
    drawn["posterior"].attrs["log_evidence_error"] = 0.1
    assert cj.bayes_factor(drawn, drawn).error == pytest.approx(np.expm1(0.1 * np.sqrt(2)))
    with pytest.raises(cj.NoClosedFormError, match="`b` holds no log evidence"):
        cj.bayes_factor(drawn, tree(np.zeros((1, 20, 2))))


def test_a_closed_form_against_the_model_of_the_same_measurements():
    x = np.array([0.3, -1.0, 2.5])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 2, observed=x)
    assert cj.bayes_factor(cj.solve(model), cj.NormalNormal(0, 1).update(x, noise_sigma=2)) == pytest.approx(1)
    with pytest.raises(ValueError, match="same data"):
        cj.bayes_factor(cj.solve(model), cj.NormalNormal(0, 1).update(-x, noise_sigma=2))


@pytest.mark.parametrize(
    ("family", "build", "prior", "known"),
    [
        (cj.BetaGeometric, models.beta_geometric, (2, 3), {}),
        (cj.BetaNegativeBinomial, models.beta_negative_binomial, (2, 3), {"successes": 3}),
        (cj.GammaExponential, models.gamma_exponential, (2, 3), {}),
        (cj.GammaPareto, models.gamma_pareto, (2, 3, 1.5), {}),
        (cj.ParetoUniform, models.pareto_uniform, (2, 3), {}),
    ],
)
def test_a_closed_form_against_the_model_of_the_same_waits_and_sizes(family, build, prior, known):
    solution = cj.solve(build([2, 5, 9], *prior, **known))
    assert cj.bayes_factor(solution, family(*prior).update([9, 2, 5], **known)) == pytest.approx(1)
    with pytest.raises(ValueError, match="same data"):
        cj.bayes_factor(solution, family(*prior).update([2, 5, 8], **known))


@pytest.mark.slow
def test_comparing_draws_does_not_load_pymc():
    code = (
        "import sys, conjugate as cj;"
        "cj.compare(cj.BetaBernoulli().update([1, 0], by=['a', 'b']).to_datatree());"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
