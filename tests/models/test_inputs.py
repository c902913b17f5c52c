"""The forms in which data reach a builder, and what it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
import xarray as xr
from pytensor.compile.mode import Mode
from scipy import stats

import conjugate as cj
from conjugate import models


def observed(model):
    return model.rvs_to_values[model["y"]].eval()


def log_density(model, **point):
    return model.compile_logp(jacobian=False)(point or model.initial_point())


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_any_table(table):
    data = table({"bought": ["yes", "no", None, "yes"], "arm": ["B", "A", "A", "B"]})
    model = models.beta_bernoulli("bought", success="yes", by="arm", data=data, missing="drop")
    assert model.coords["group"] == ("A", "B")
    assert observed(model).tolist() == [1, 0, 1]
    assert model["group_index"].eval().tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"mass": [3000, 4000], "bill": [40, 45]}),
        pl.DataFrame({"mass": [3000, 4000], "bill": [40, 45]}),
        pa.table({"mass": [3000, 4000], "bill": [40, 45]}),
        xr.DataArray([[3000, 40], [4000, 45]], dims=("bird", "size"), coords={"size": ["mass", "bill"]}),
    ],
)
def test_columns_are_matched_by_label(X):
    model = models.normal_inverse_wishart(X, mu={"bill": 40, "mass": 4000}, kappa=1, nu=4, psi=1)
    assert model.coords["column"] == model.coords["column_bis"] == ("bill", "mass")
    assert observed(model).tolist() == [[40, 3000], [45, 4000]]


def test_rows_are_matched_by_label():
    model = models.beta_bernoulli(pd.Series({"a": 1, "b": 8}), trials=pd.Series({"b": 9, "a": 2}))
    assert model["trials"].eval().tolist() == [2, 9]


def test_several_group_columns():
    data = pd.DataFrame({"k": [1, 2, 3], "site": ["x", "y", "x"], "year": [2020, 2020, 2021]})
    model = models.gamma_poisson("k", 1, 1, by=["site", "year"], data=data)
    assert model.coords["group"] == ("x, 2020", "x, 2021", "y, 2020")


def test_chunks_are_joined_with_their_groups():
    model = models.beta_bernoulli(iter([[1, 0], [1, 1]]), by=iter([["c", "b"], ["a", "c"]]))
    assert model.coords["group"] == ("a", "b", "c")
    assert observed(model).tolist() == [1, 0, 1, 1]
    assert model["group_index"].eval().tolist() == [2, 1, 0, 2]


def test_counts_past_32_bits_do_not_wrap():
    k, n = 3 * 10**9, 6 * 10**9
    model = models.beta_bernoulli(k, trials=n)
    assert log_density(model) == pytest.approx(stats.binom.logpmf(k, n, 0.5), abs=1e-3)
    assert observed(models.dirichlet_multinomial(counts=[k, n], alpha=[1, 1])).tolist() == [[k, n]]


def test_narrow_types_are_widened():
    x = np.array([100, 120, 110, 90], np.int8)
    assert models.dirichlet_multinomial(counts=x, alpha=np.ones(4))["trials"].eval() == 420
    narrow, wide = (models.normal_known_mean(values, 2, 1, mu=-100) for values in (x, x.astype(float)))
    assert log_density(narrow) == log_density(wide)


def test_the_model_keeps_its_own_copy_of_the_data():
    x, exposure = np.array([1, 2]), np.array([1.0, 2.0])
    model = models.gamma_poisson(x, 1, 1, exposure=exposure)
    before = log_density(model)
    x[0], exposure[0] = 50, 7
    assert log_density(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.beta_bernoulli([1, 0.5]), "`x` has 0.5 at row 1"),
        (lambda: models.beta_bernoulli([1, np.nan]), "`x` is missing at row 1"),
        (lambda: models.beta_bernoulli(np.ma.array([1, 0], mask=[0, 1])), "`x` is missing at row 1"),
        (lambda: models.beta_bernoulli(12, trials=10), "no more successes than `trials`"),
        (lambda: models.beta_bernoulli([1], alpha=0), "`alpha`"),
        (lambda: models.beta_bernoulli([None, 1], weights=[1, 0.5], missing="drop"), "0.5 at row 1"),
        (lambda: models.beta_bernoulli([1], weights=1e12), "beyond the limit"),
        (lambda: models.beta_bernoulli(iter([[1, 0], [1, 2]])), "`x` has 2 at row 3"),
        (lambda: models.beta_bernoulli(iter([])), "no chunks"),
        (lambda: models.beta_bernoulli(iter([["H", "T"], ["t"]]), success="H"), "chunks differ"),
        (lambda: models.gamma_poisson([2.7], 1, 1), "`x` has 2.7 at row 0"),
        (lambda: models.gamma_poisson([1e30], 1, 1), r"counts up to 2\*\*53"),
        (lambda: models.dirichlet_multinomial(counts=[1, 2]), "`alpha` is needed"),
        (lambda: models.dirichlet_multinomial(["a", "z"], {"a": 1, "b": 1}), "'z' at row 1"),
        (lambda: models.discrete_bernoulli([1, 0], values=[0, 1]), "impossible"),
        (lambda: models.normal_normal([1], 0, 1, noise_sigma=None), "`noise_sigma` is needed"),
        (lambda: models.normal_inverse_wishart([[1, 2]], [0, 0], 1, 1, 1), "`nu`"),
        (
            lambda: models.normal_inverse_wishart([[1, 2]], [0, 0], 1, 4, [[1, 2], [2, 1]]),
            "positive definite",
        ),
        (lambda: models.linear_regression([1], [0, 0], 1, 1, 1, X=[[1, 2, 3]]), "`X` must have 2 columns"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_unknown_argument_is_refused():
    with pytest.raises(TypeError, match="`noise_sigma`"):
        models.normal_inverse_gamma([1], 0, 1, 1, 1, noise_sigma=2)


def test_samplers_start_at_a_value_that_the_data_allow():
    model = models.discrete_bernoulli([1, 0, 1, 0], values=[0, 0.5, 1], weights=[3, 1, 2], by=list("aabc"))
    assert model.initial_point()["index"].tolist() == [1, 2, 0]
    assert np.isfinite(log_density(model))


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.gamma_poisson([0, 3], 2, 1, exposure=[0, 1]),
        lambda: models.gamma_poisson([0, 3, 1], 2, 1, exposure=[0, 1, 2], by=[0, 0, 1]),
        lambda: models.gamma_exponential([0, 0, 3000], 2, 1, censored=[True, False, True]),
        lambda: models.beta_bernoulli([0, 3], trials=[0, 3]),
        lambda: models.pareto_uniform([2, 0, 3000], 1, 1, by=[0, 0, 1]),
    ],
)
def test_extreme_rows_leave_the_gradient_finite(build):
    model = build()
    assert np.isfinite(model.compile_dlogp(mode=Mode("py", "fast_run"))(model.initial_point())).all()


def test_a_builder_ignores_an_open_model():
    with pm.Model() as outer:
        models.beta_bernoulli([1, 0])
    assert not outer.named_vars


def test_a_model_can_be_extended():
    with models.beta_bernoulli([1, 0, 0], alpha=2, beta=2) as model:
        pm.Binomial("more", 10, model["theta"], observed=4)
    assert cj.solve(model)["theta"].mean() == pytest.approx(7 / 17)


def test_predictions_at_new_rows():
    x = np.arange(20.0)
    model = models.linear_regression(3 + 2 * x, [0, 0], 1e-9, 1, 1e-6, X=np.column_stack([x**0, x]))
    idata = cj.solve(model).to_datatree(draws=5, chains=1, random_seed=1)
    with model:
        pm.set_data({"X": [[1, 100], [1, -1]]})
        new = pm.sample_posterior_predictive(idata, predictions=True, progressbar=False, random_seed=1)
    np.testing.assert_allclose(new["predictions"]["y"].mean(("chain", "draw")), [203, 1], atol=0.01)
