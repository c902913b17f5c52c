"""Most tests stop at the gathered results, since drawing takes longer than all the rest."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from plot_cases import HOSTILE
from report_reader import Page
from scipy import integrate, stats

import conjugate as cj
from conjugate.reporting.gathering import gather
from conjugate.reporting.rendering.findings import findings
from conjugate.reporting.results import Omitted

pytestmark = pytest.mark.filterwarnings("error")


def analyse(model, draws=None):
    draws = cj.sample(model, draws=250, random_seed=0, quiet=True) if draws is None else draws
    return gather([("", model, draws)], 1, False, {}).analyses[0]


def said(analysis):
    return " ".join(text for _, text in findings(analysis))


def coins(successes=(6, 14), labels=("a", "b")):
    with pm.Model(coords={"coin": labels}) as model:
        pm.Binomial("y", 20, pm.Beta("p", 2, 3, dims="coin"), observed=np.array(successes), dims="coin")
    return model


def test_a_wrong_sampler_is_reported_and_leaves_the_exact_numbers_alone(tmp_path):
    model, rng = coins(labels=HOSTILE[:2]), np.random.default_rng(0)
    draws = {"p": rng.beta([8, 12], [17, 13], (2, 400, 2))}
    figures, style = plt.get_fignums(), dict(plt.rcParams["axes.prop_cycle"].by_key())
    page = Page(cj.report(model, tmp_path / "report.html", draws, random_seed=7))
    assert (plt.get_fignums(), plt.rcParams["axes.prop_cycle"].by_key()) == (figures, style)

    row, estimates = f"p[{HOSTILE[1]}]", "MLE, MAP, exact and MCMC"
    expected = {"MLE": 0.7, "MAP": 15 / 23, "Exact mean": 16 / 25, "MCMC mean": draws["p"][..., 1].mean()}
    for column, value in expected.items():
        assert page.number(estimates, row, column) == pytest.approx(value, abs=5e-4)
    assert "Verification failed" in page.sections["Findings"]
    wins = integrate.quad(lambda x: stats.beta.pdf(x, 16, 9) * stats.beta.cdf(x, 8, 17), 0, 1)[0]
    assert page.cell("Comparison of groups", HOSTILE[1], "Chance of being highest") == f"{wins:.1%}"
    assert f"−{-stats.betabinom.logpmf([6, 14], 20, 2, 3).sum():.3f}" in page.sections["Evidence"]
    assert "no record of divergences" in page.sections["Sampler diagnostics"]
    assert {f"Trace of {row}", f"Ranks of {row}", row} <= set(page.drawn)
    assert page.rows["Versions and seed"][1][1].startswith("7,")
    assert "script" not in page.tags


def test_a_bad_path_is_refused_before_sampling(tmp_path, monkeypatch):
    monkeypatch.setattr(pm, "sample", lambda *_, **__: pytest.fail("sampled"))
    with pytest.raises(ValueError, match="is a folder"):
        cj.report(coins(), (tmp_path / "x.html").mkdir() or tmp_path / "x.html")
    with pytest.raises(ValueError, match=r"expected a pm\.Model"):
        cj.report({"good": coins(), "bad": 3}, tmp_path / "report.html")


def test_a_verification_is_reused_but_not_for_other_data():
    verification = cj.verify(coins(), cj.sample(coins(), draws=250, random_seed=0), random_seed=0)
    assert analyse(coins(), verification).verification is verification
    with pytest.raises(ValueError, match="another model or other data"):
        analyse(coins((7, 14)), verification)


def test_power_scaling_matches_a_refit_under_the_doubled_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[2.0, 3.0, 4.0])
    row = analyse(model).sensitivity.table.loc["mu"]
    # The posterior goes from Normal(9 / 4, 1 / 2) to Normal(9 / 5, 1 / √5).
    assert abs(row["shift"] - (9 / 5 - 9 / 4) * 2) < 4 * row["error"] < 0.2
    assert row["narrowing"] == pytest.approx(1 - 2 / np.sqrt(5), abs=0.05)


def test_twice_the_weight_of_a_uniform_prior_is_two_more_trials():
    with pm.Model() as model:
        pm.Binomial("y", 40, pm.Beta("p", 1, 1), observed=8)
    expected = (stats.beta.mean(10, 34) - stats.beta.mean(9, 33)) / stats.beta.std(9, 33)
    assert analyse(model).sensitivity.table.loc["p", "shift"] == pytest.approx(expected, rel=0.15)


def test_the_predictive_check_finds_overdispersion_and_passes_a_right_model():
    rng = np.random.default_rng(0)
    for counts, misfit in ((rng.poisson(4, 200), False), (rng.negative_binomial(1, 0.2, 200), True)):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=counts)
        analysis = analyse(model)
        [check] = analysis.replications
        assert check.statistics.loc["number of zeros", "observed"] == (counts == 0).sum()
        assert check.statistics.loc["sd", "surprising"] == misfit == ("does not reproduce" in said(analysis))


def test_replicates_follow_the_exact_predictive():
    with pm.Model() as model:
        pm.Binomial("y", 500, pm.Beta("p", 1, 1), observed=100)
    row = analyse(model).replications[0].statistics.loc["value"]
    assert [row["low"], row["high"]] == pytest.approx(stats.betabinom(500, 101, 401).interval(0.89), abs=3)


def test_categories_take_their_labels_only_in_the_right_order():
    for order, labels in ((slice(None), ["x", "y", "z"]), (slice(None, None, -1), ["0", "1", "2"])):
        with pm.Model(coords={"side": list("xyz")}) as model:
            pm.Categorical("roll", pm.Dirichlet("p", np.ones(3), dims="side")[order], observed=[0, 0, 2])
        [check] = analyse(model, {"p": np.random.default_rng(0).dirichlet([3, 1, 2], (2, 100))}).replications
        assert (check.places, list(check.observed)) == (labels, [2, 0, 1])


def test_groups_are_compared_and_coefficients_are_not():
    rng = np.random.default_rng(0)
    X, shop = rng.normal(size=(30, 2)), np.arange(30) % 3
    with pm.Model() as model:
        level = pm.Deterministic("level", 5 + 2 * pm.Normal("z", shape=3))
        pm.Normal("y", level[shop] + X @ pm.Normal("coef", shape=2), 1, observed=3.0 * shop + rng.normal(size=30))
    [comparison] = analyse(model).comparisons
    assert (comparison.name, comparison.table.index[0]) == ("level", "2")
    assert comparison.table["prob_best"].sum() == pytest.approx(1)


def test_a_hierarchical_model_has_evidence_and_scales_only_its_top_prior():
    counts = np.array([4, 0, 7])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", pm.Exponential("shape", 1), 1, shape=3), observed=counts)
    analysis = analyse(model)
    evidence = integrate.quad(lambda a: np.exp(-a) * stats.nbinom.pmf(counts, a, 0.5).prod(), 0, 60, epsabs=0)[0]
    assert analysis.evidence.log_value == pytest.approx(np.log(evidence), abs=1e-3)
    assert (analysis.method, analysis.sensitivity.priors) == ("quadrature", ["shape"])
    prior = analysis.variables[0].table.loc["shape", ["prior_low", "prior_high"]]
    assert stats.expon.cdf(prior.to_numpy(float)) == pytest.approx([0.055, 0.945], abs=0.015)


def test_estimates_from_chains_that_have_not_mixed_open_with_a_warning():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("tilt", 2 * mu)
        pm.StudentT("y", nu=3, mu=mu, observed=[0.5, 1.0])
    analysis = analyse(model, {"mu": np.random.default_rng(0).normal([[0], [3]], 1, (2, 200))})
    assert said(analysis).startswith("Do not rely on the numbers below")
    assert isinstance(analysis.evidence, Omitted)
    assert analysis.variables[0].prior is None  # forward draws would miss the Potential


def test_a_wrong_link_shows_in_the_bins_of_binary_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=np.abs(x) > 0.675)
    statistics = analyse(model, {"b": rng.normal(0.05, 0.08, (2, 200))}).replications[0].statistics
    assert statistics["surprising"].iloc[1:].any()
    assert not statistics.loc["number of ones", "surprising"]


@pytest.mark.slow
def test_a_model_without_draws_is_sampled_and_the_seed_repeats_the_file(tmp_path):
    with pm.Model() as model:
        pm.StudentT("y", nu=3, mu=pm.Normal("mu", 0, 5), sigma=pm.HalfNormal("sigma", 2), observed=[0.5, 1, 3, 1.2])
    first, second = (cj.report(model, tmp_path / f"{n}.html", random_seed=1, progressbar=False) for n in "ab")
    assert first.read_bytes() == second.read_bytes()
    page = Page(first)
    assert "Verification was inconclusive" in page.sections["Findings"]
    assert "needs MCMC" in page.sections["Evidence"]
    assert page.number("Sampler diagnostics", "mu", "R-hat") < 1.05
