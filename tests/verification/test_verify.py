import json
import re
from unittest import mock

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from sampler_faults import FAULTS, SIZE, chains, correlation_removed, mean_apart_from_covariance
from scipy import stats

import conjugate as cj
from conjugate.testing import REFERENCE_MODELS
from conjugate.verification import SAMPLERS, mode
from conjugate.verification.density import check_density

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def verify(model, draws, **options):
    return cj.verify(model, draws, random_seed=0, **options)


def status(result, name):
    return next(check.status for check in result.checks if check.name == name)


def standard_normal(**options):
    with pm.Model(coords=options.pop("coords", None)) as model:
        pm.Normal("x", **options)
    return model


def coin(a, b, successes, trials):
    with pm.Model() as model:
        pm.Binomial("y", n=trials, p=pm.Beta("theta", a, b), observed=successes)
    return model


@pytest.mark.parametrize("fault", FAULTS)
def test_real_faults_fail_where_right_draws_pass(fault, rng):
    model, right, wrong = fault(rng)
    passed, failed = verify(model, right), verify(model, wrong)
    assert (passed.verdict, failed.verdict) == ("pass", "fail")
    assert failed.findings and not passed.findings
    assert "would have been found" in str(passed)


def test_dependence_that_should_not_be_there_fails(rng):
    x = rng.standard_normal((*SIZE, 30))
    x[..., 7] = 0.3 * x[..., 21] + np.sqrt(0.91) * x[..., 7]
    result = verify(standard_normal(shape=30), {"x": x})
    assert result.verdict == "fail"
    assert "correlation of x[7] and x[21]" in result.findings[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda z: z + 0.3, r"0\.[23]\d sd too high"),
        (lambda z: z - 0.3, r"0\.[23]\d sd too low"),
        (lambda z: z * 1.25, r"2\d% too wide"),
        (lambda z: z * 0.75, r"2\d% too narrow"),
        (lambda z: z + 50, "more than 3 sd too high"),
        (lambda z: (z + 0.1 * (z**2 - 1)) / np.sqrt(1.02), "lower tail is too light"),
        (lambda z: np.where(z == z.max(), 9, z), "a stray draw"),
        (np.zeros_like, "100% too narrow"),
    ],
)
def test_findings_say_what_is_off(change, words, rng):
    x = rng.standard_normal((*SIZE, 3))
    x[..., 1] = change(x[..., 1])
    result = verify(standard_normal(shape=3), {"x": x})
    assert list(result.table["status"]) == ["ok", "wrong", "ok"]
    assert len(result.findings) == 1 and result.findings[0].startswith("x[1]")
    assert re.search(words, result.findings[0])


@pytest.mark.parametrize(
    "draws",
    [
        lambda rng: chains(rng, 0.99)[0],
        lambda rng: rng.standard_normal((4, 10)),
        lambda rng: rng.standard_normal(SIZE) + np.array([[0.12], [-0.12], [0.12], [-0.12]]),
    ],
)
def test_badly_mixed_chains_are_inconclusive(draws, rng):
    result = verify(standard_normal(), {"x": draws(rng)})
    assert (result.verdict, result.table.loc["x", "status"]) == ("inconclusive", "unmixed")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_draws_that_round_to_a_boundary(dtype, rng):
    with pm.Model() as model:
        pm.Beta("theta", 0.05, 0.05, shape=2)
    right, wrong = (rng.beta(a, 0.05, (*SIZE, 2)).astype(dtype) for a in (0.05, 0.08))
    assert (right == 1).mean() > 0.05
    assert (verify(model, {"theta": right}).verdict, verify(model, {"theta": wrong}).verdict) == (
        "pass",
        "fail",
    )


@pytest.mark.parametrize(("concentration", "dtype"), [(0.005, "float64"), (2.0, "float32")])
def test_rounded_simplexes_pass(concentration, dtype, rng):
    with pm.Model() as model:
        pm.Dirichlet("theta", np.full(4, concentration))
    logs = stats.loggamma(concentration).rvs((*SIZE, 4), rng)
    theta = np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))
    assert verify(model, {"theta": theta.astype(dtype)}).verdict == "pass"


def test_impossible_draws_fail(rng):
    theta = rng.beta(7, 4, SIZE)
    theta[2, 5] = 1.2
    assert verify(coin(1, 1, 6, 9), {"theta": theta}).verdict == "fail"
    model, right, _ = mean_apart_from_covariance(rng)
    right["cov"][0, 3] = [[0.5, 0.6], [0.6, 0.5]]
    assert "impossible" in verify(model, right).findings[0]


def test_a_discrete_variable(rng):
    values = np.array([0.2, 0.5, 0.8])
    with pm.Model() as model:
        index = pm.Categorical("index", np.ones(3) / 3)
        pm.Binomial("y", n=5, p=pm.math.constant(values)[index], observed=3)
    weights = stats.binom.pmf(3, 5, values)
    result = verify(model, {"index": rng.choice(3, SIZE, p=weights / weights.sum())})
    assert result.verdict == "pass"
    plt.close(result.plot())
    assert verify(model, {"index": rng.choice(3, SIZE)}).verdict == "fail"


def test_a_flat_prior(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 2.0, observed=[1.0, 2.0, 3.0, 6.0])
    result = verify(model, {"mu": rng.normal(3, 1, SIZE)}, find_map=True)
    assert [check.status for check in result.checks] == ["pass"] * 4


def test_the_table_holds_exact_values_and_arvizs_diagnostics(rng):
    idata = az.from_dict(
        {
            "posterior": {"theta": rng.beta(7, 4, SIZE)},
            "sample_stats": {"diverging": np.eye(*SIZE, dtype=bool)},
        }
    )
    result = verify(coin(2, 1, 5, 8), idata, find_map=True)
    row, summary = result.table.loc["theta"], az.summary(idata, round_to="none").loc["theta"]
    assert list(row[["exact_mean", "exact_sd"]]) == pytest.approx([7 / 11, stats.beta(7, 4).std()])
    assert list(row[["mle", "map", "find_map"]]) == pytest.approx([5 / 8, 2 / 3, 2 / 3], rel=1e-5)
    for column in ("r_hat", "ess_bulk", "ess_tail"):
        assert row[column] == pytest.approx(summary[column])
    assert result.divergences == 4
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["table"][0]["label"] == "theta"
    assert status(verify(coin(2, 1, 5, 8), idata), "mode") == "skipped"


@pytest.mark.parametrize(
    ("a", "b", "successes", "trials", "words"),
    [
        (1, 1, 5, 5, "boundary"),
        (0.5, 0.5, 0, 5, "boundary"),
        (1, 1, 0, 0, "no unique"),
        (0.5, 0.5, 0, 0, "no unique"),
    ],
)
def test_an_awkward_mode_is_no_failure(a, b, successes, trials, words, rng):
    theta = rng.beta(a + successes, b + trials - successes, SIZE)
    result = verify(coin(a, b, successes, trials), {"theta": theta}, find_map=True)
    assert (result.verdict, status(result, "mode")) == ("pass", "note")
    assert words in result.checks[1].message


def test_an_optimiser_that_stops_early_is_not_blamed_on_the_draws(rng, monkeypatch):
    monkeypatch.setattr(mode, "_find_map", lambda model: {"theta": np.array(0.5)})
    result = verify(coin(1, 1, 6, 9), {"theta": rng.beta(7, 4, SIZE)}, find_map=True)
    assert result.verdict == "pass" and "stopped early" in result.checks[1].message


def test_the_particles_of_smc_count_for_less_than_independent_draws(rng):
    draws = {"x": rng.standard_normal(SIZE)}
    draws["x"] += 0.06 - draws["x"].mean()  # 3.8 standard errors of independent draws
    marks = dict.fromkeys(["beta", "log_marginal_likelihood"], np.ones((4, 4)))
    particles = verify(standard_normal(), az.from_dict({"posterior": draws, "sample_stats": marks}))
    assert (verify(standard_normal(), draws).verdict, particles.verdict) == ("fail", "pass")
    assert particles.detectable.shift > 0.1


@pytest.mark.slow
def test_find_map_on_a_model_of_many_terms(rng):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        for row in range(35):
            pm.Normal(f"y{row}", mu, observed=row / 17)
    result = verify(model, {"mu": rng.normal(35 / 36, 1 / 6, SIZE)}, find_map=True)
    assert [check.status for check in result.checks] == ["pass"] * 4


def test_a_wrong_closed_form_fails_the_density_and_mode_checks(rng):
    model = coin(1, 1, 6, 9)
    assert check_density(model, cj.solve(coin(1.0001, 1, 6, 9)), rng).status == "fail"
    solution = cj.solve(model)
    with mock.patch.object(type(solution), "map", return_value={"theta": np.array(7 / 11)}):
        assert mode.check_mode(model, solution, None, wanted=True)[0].status == "fail"


def test_the_density_check_allows_for_rounding(rng):
    with pm.Model() as offset:
        pm.Normal("y", pm.Normal("mu", 1e9, 10), 0.01, observed=1e9 + rng.normal(0, 0.01, 5000))
    for model in (offset, coin(1, 1, 4e11, 1e12), coin(5e12, 5e12, 500, 1000)):
        assert check_density(model, cj.solve(model), rng).status == "pass"


def hierarchy(prior_rate):
    with pm.Model() as model:
        rate = pm.Gamma("rate", pm.Exponential("shape", prior_rate), 1.0, shape=4)
        pm.Poisson("y", rate, observed=[0, 2, 5, 1])
    return model


def test_a_wrong_hyperprior_is_found_by_quadrature(rng):
    def draws(prior_rate):
        grid, y = np.linspace(1e-4, 15, 30_000), np.array([0, 2, 5, 1])
        weights = np.exp(stats.nbinom.logpmf(y, grid[:, None], 0.5).sum(axis=1) - prior_rate * grid)
        shape = rng.choice(grid, SIZE, p=weights / weights.sum())
        return {"shape": shape, "rate": rng.gamma(shape[..., None] + y, 0.5)}

    right, wrong = verify(hierarchy(1.0), draws(1.0)), verify(hierarchy(1.0), draws(0.3))
    assert (right.verdict, set(right.table["reference"])) == ("pass", {"simulated"})
    assert wrong.verdict == "fail" and wrong.findings[0].startswith("shape: the draws are")
    plt.close(wrong.plot())


def test_right_conditionals_do_not_excuse_the_other_variables(rng):
    y = np.arange(60) % 8
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", pm.LogNormal("shape", shape=60), 1.0), observed=y)
    shape = rng.lognormal(size=(*SIZE, 60))
    result = verify(model, {"shape": shape, "rate": rng.gamma(shape + y, 0.5)})
    assert result.verdict == "fail"
    assert (result.tests.loc[result.tests["kind"] == "conditional", "p_value"] > 0.01).all()


def test_a_model_without_a_density_is_inconclusive(rng):
    with pm.Model():
        pm.Normal("y", pm.Normal("x"), observed=pm.Minibatch(np.arange(9.0), batch_size=3), total_size=9)
        result = cj.verify(idata={"x": rng.standard_normal(SIZE)})
    assert (result.verdict, result.detectable, result.evidence) == ("inconclusive", None, {"x": ()})
    assert "minibatches" in result.unchecked[0] and "not every parameter" in str(result)
    with pytest.raises(ValueError, match="nothing to plot"):
        result.plot()


@pytest.mark.parametrize("decimals", [15, 3])
def test_copied_and_frozen_chains_do_not_pass(decimals, rng):
    model, theta = coin(1, 1, 6, 9), rng.beta(7, 4, SIZE).round(decimals)
    assert verify(model, {"theta": theta}).verdict == "pass"
    copied = verify(model, {"theta": theta[[0, 0, 0, 0]]})
    assert copied.verdict == "inconclusive" and "copies" in copied.checks[3].message
    theta[2, -100:] = np.round(7 / 11, decimals)
    frozen = verify(model, {"theta": theta})
    assert frozen.verdict == "inconclusive" and re.search(r"frozen for 10\d draws.* of chain 2", str(frozen.checks))


def test_a_nearly_certain_discrete_value_is_not_frozen():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("flag", 0.5), 0.25, observed=1.0)  # the odds are e⁸ to 1
    flag = np.ones((4, 1000), int)
    flag[0, 30] = 0
    assert verify(model, {"flag": flag}).verdict == "pass"


@pytest.mark.parametrize("name", ["die", "rare_event", "mixed_scales", "ridge", "covariance", "funnel"])
def test_right_draws_rounded_to_three_decimals_pass(name):
    model = REFERENCE_MODELS[name]()
    draws = cj.sample(model, random_seed=2)["posterior"].to_dataset().round(3)
    assert verify(model, draws, alpha=0.001).verdict == "pass"


@pytest.mark.slow
def test_find_map_is_compared_with_a_mode_that_was_searched_for(rng):
    model = REFERENCE_MODELS["logistic"]()
    result = verify(model, cj.sample(model, random_seed=1), find_map=True)
    assert (result.verdict, status(result, "mode")) == ("pass", "pass")
    with pm.Model() as skewed:  # the mode as declared is at 1.5 log 4; with the Jacobian it would be elsewhere
        pm.Potential("likelihood", -2 * pm.math.exp(-pm.Exponential("x", 1 / 3) / 1.5))
    assert verify(skewed, cj.sample(skewed, random_seed=1), find_map=True).table.loc["x", "map"] == pytest.approx(
        1.5 * np.log(4), rel=1e-4
    )
    funnel = REFERENCE_MODELS["funnel"]()
    result = verify(funnel, cj.sample(funnel, random_seed=1), find_map=True)
    assert status(result, "mode") == "note" and result.table["map"].isna().all()


def test_draws_from_the_same_seed_are_not_their_own_reference():
    model = REFERENCE_MODELS["covariance"]()
    first, second = (verify(model, cj.sample(model, random_seed=0)) for _ in range(2))
    assert first.verdict == "pass" and first.tests.equals(second.tests)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "alpha.*between 0 and 1"),
        ({"sampler": "gibbs"}, "expected one of"),
        ({"tune": 5}, "tune cannot be given"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        cj.verify(standard_normal(), {"x": np.zeros(10)}, **options)


def test_many_odd_labels_stay_readable_and_stay_text(rng):
    labels = ["<script>alert(1)</script>", "$x_$", "red\x1b[31m\n", "long " * 40, *map(str, range(56))]
    x = rng.standard_normal((2, 300, 60)) + np.repeat([1e7, 0], [12, 48])
    result = verify(standard_normal(coords={"item": labels}, dims="item"), {"x": x})
    lines = str(result).splitlines()
    assert max(map(len, lines)) <= 100 and len(lines) < 90 and "\x1b" not in str(result)
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert result.findings[-1] == "4 more quantities are off."
    figure = result.plot(["x[$x_$]"])
    figure.canvas.draw()
    assert figure.axes[0].get_title("left") == "x[$x_$]"
    plt.close(figure)


def test_a_narrow_posterior_far_from_zero_prints_its_digits(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a_mean_with_a_long_name", 1e9, 1), 0.01, observed=1e9 + 0.25)
    result = verify(model, {"a_mean_with_a_long_name": rng.normal(1e9 + 0.25, 0.01, SIZE)}, find_map=True)
    assert result.verdict == "pass" and "1000000000.25" in str(result)
    assert max(map(len, str(result).splitlines())) <= 100


def test_the_plot_shows_the_exact_density_and_a_band(rng):
    figure = verify(coin(1, 1, 6, 9), {"theta": rng.beta(7, 4, SIZE)}).plot()
    x, density = figure.axes[0].lines[-1].get_data()
    np.testing.assert_allclose(density, stats.beta(7, 4).pdf(x))
    band = figure.axes[1].collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(stats.kstwo.isf(0.01, 4000), rel=0.35)
    plt.close(figure)


def test_the_plot_leads_with_what_failed(rng):
    model, _, wrong = correlation_removed(rng)
    figure = verify(model, wrong).plot()
    assert figure.axes[1].get_title("left") == "departs from the posterior"
    plt.close(figure)


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("sampler", [None, *SAMPLERS[1:-1]])
def test_pymcs_samplers(sampler):
    model = correlation_removed(np.random.default_rng(0))[0]
    options = {} if sampler == "advi" else {"cores": 1}
    result = cj.verify(model, sampler=sampler, random_seed=0, progressbar=False, **options)
    assert (status(result, "density"), status(result, "mode")) == ("pass", "pass")
    assert result.verdict == ("fail" if sampler == "advi" else "pass")
    assert ("particles" in result.checks[3].message) == (sampler == "smc")
