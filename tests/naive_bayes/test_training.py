"""One answer, however the rows arrive."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import conjugate as cj
from conjugate.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

KINDS = [BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB]


@given(st.sampled_from(KINDS), st.integers(0, 999), st.sets(st.integers(1, 29), max_size=3))
def test_batches_equal_one_fit(classifier, seed, cuts):
    rng = np.random.default_rng(seed)
    X, y = rng.poisson(1.5, (30, 3)), np.repeat(["a", "b", "c"], 10)
    model = classifier()
    for rows in np.split(np.arange(30), sorted(cuts)):
        model.partial_fit(X[rows], y[rows], classes=["c", "a", "b"])
    assert_allclose(model.predict_proba(X), classifier().fit(X, y).predict_proba(X), atol=1e-11)


@given(st.sampled_from(KINDS), st.integers(0, 999))
def test_weights_equal_repeated_rows(classifier, seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.poisson(1.5, (20, 3)), np.arange(20) % 2, np.append([1, 1], rng.integers(4, size=18))
    repeated = classifier().fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(classifier().fit(X, y, weights).predict_proba(X), repeated.predict_proba(X), atol=1e-11)


@pytest.mark.parametrize("prediction", ["predictive", "mle"])
def test_sparse_equals_dense(kind, prediction, table):
    X, y = table
    X[:, 0] += 1e9 * (kind is GaussianNB)
    X[:, 1], X[:, 2] = 0, 3
    weights, model = np.linspace(0.1, 2, len(y)), kind(prediction=prediction)
    expected = model.fit(X, y, weights).predict_proba(X)
    rows = sparse.csr_matrix(X)
    halves = sparse.csr_matrix((rows.data.repeat(2) / 2, rows.indices.repeat(2), rows.indptr * 2), X.shape)
    for matrix in (rows, rows.tocoo(), halves):
        assert_allclose(model.fit(matrix, y, weights).predict_proba(matrix), expected, atol=1e-9)
    assert halves.nnz == 2 * rows.nnz


def test_sparse_input_stays_sparse(kind):
    X = sparse.random_array((40_000, 500), density=5e-4, rng=0, format="csr").ceil()
    tracemalloc.start()
    kind().fit(X, np.arange(40_000) % 2).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 500 / 2  # half a byte a cell


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_narrow_types_equal_float64(kind, dtype, form, table):
    X, y = table
    X = np.minimum(X, 4) * (8000 if dtype == np.int16 and kind is not CategoricalNB else 30)
    narrow = form(X.astype(dtype))
    assert_allclose(kind().fit(narrow, y).predict_proba(narrow), kind().fit(X, y).predict_proba(X), atol=1e-8)


def test_a_million_float32_rows_near_a_thousand():
    x = (1000 + np.random.default_rng(0).normal(0, 0.01, 1_000_000)).astype(np.float32)
    model = GaussianNB(prediction="mle").fit(x[:, None], np.zeros(len(x), int))
    assert_allclose([model.theta_.item(), model.var_.item()], [x.mean(dtype=float), x.var(dtype=float)], rtol=1e-10)


@pytest.mark.parametrize("classifier", [BernoulliNB, CategoricalNB, GaussianNB])
def test_every_spelling_of_missing_is_missing(classifier, table):
    X, y = table
    gaps = X == 2
    with_nan = np.where(gaps, np.nan, X)
    expected = classifier().fit(with_nan, y).predict_proba(with_nan)
    for rows in (np.ma.array(X, mask=gaps), pd.DataFrame(with_nan).astype("Int64"), np.where(gaps, None, X).tolist()):
        assert_allclose(classifier().fit(rows, y).predict_proba(rows), expected, atol=1e-12)


def test_frames_of_labels_equal_their_codes():
    columns = {"colour": ["red", "blue", None, "red", "green"], "ripe": [True, False, True, None, False]}
    codes, y = [[2, 1], [0, 0], [np.nan, 1], [2, np.nan], [1, 0]], list("abaab")
    expected = CategoricalNB().fit(codes, y).predict_proba(codes)
    frame = pd.DataFrame(columns)
    for X in (frame, frame.astype("category"), frame.to_numpy(), frame.to_numpy().tolist(), pl.DataFrame(columns)):
        assert_allclose(CategoricalNB().fit(X, y).predict_proba(X), expected)
        batches = CategoricalNB().partial_fit(X[:1], y[:1], classes=["a", "b"]).partial_fit(X[1:], y[1:])
        assert_allclose(batches.predict_proba(X), expected)


def test_declared_categories_count_and_large_numbers_are_labels():
    X = pd.DataFrame({"size": pd.Categorical(["S", "L"], ["S", "M", "L"]), "id": [10**12, -4]})
    assert CategoricalNB().fit(X, [0, 1]).categories_ == [("S", "M", "L"), (-4, 10**12)]


def test_grid_search_in_a_pipeline_survives_a_pickle(kind, table):
    X, y = table
    grid = {f"{kind.__name__.lower()}__strength": [1, "evidence", "cv"]}
    search = GridSearchCV(make_pipeline(kind()), grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(X, y)
    assert_allclose(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_a_refused_batch_changes_nothing(kind, table):
    X, y = table
    model = kind().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="`y` has 7 at row 1"):
        model.partial_fit(X[:2], [0, 7])
    assert_allclose(model.predict_proba(X), before)


GOOD = [[1.0, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (GaussianNB(), {"X": pd.DataFrame({"a": [1, 2, np.inf]})}, "`X` has inf at row 2, column 'a'"),
        (GaussianNB(), {"X": [[1e200], [0], [1]]}, "too large"),
        (MultinomialNB(), {"X": sparse.csr_array([[1, 0], [0, -1], [1, 1]])}, "`X` has -1 at row 1, column 1"),
        (MultinomialNB(), {"X": [[1], [np.nan], [1]]}, '`X` is missing at row 1.*missing="drop"'),
        (BernoulliNB(binarize=None), {"X": [[1], [0.5], [2]]}, "`X` has 0.5 at row 1"),
        (BernoulliNB(binarize=-1), {"X": sparse.csr_array(GOOD)}, "`binarize`"),
        (BernoulliNB(), {"y": ["a", None, "b"]}, "`y` has no class at row 1"),
        (BernoulliNB(), {"y": ["a", np.nan, "b"]}, "`y` has no class at row 1"),
        (BernoulliNB(), {"y": [0, 1]}, "`y` has 2 rows"),
        (BernoulliNB(), {"sample_weight": [1, -1, 1]}, "`sample_weight` has -1 at position 1"),
        (BernoulliNB(alpha=-1), {}, "`alpha`"),
        (BernoulliNB(alpha=[1, 2, 3]), {}, "`alpha`"),
        (BernoulliNB(alpha=1, strength=3), {}, "only one"),
        (BernoulliNB(prediction="mean"), {}, "`prediction`"),
        (BernoulliNB(strength="auto"), {}, "`strength`"),
        (BernoulliNB(strength=0), {}, "`strength`"),
        (BernoulliNB(strength="cv"), {}, "at least 5 rows"),
        (BernoulliNB(class_prior=[0.5, 0.6]), {}, "`class_prior`"),
        (CategoricalNB(min_categories=10**9), {}, "`min_categories`"),
        (GaussianNB(priors=[1.0]), {}, "`priors`"),
        (GaussianNB(feature_prior=cj.NormalInverseGamma.reference()), {}, "`feature_prior`"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": GOOD, "y": [0, 1, 1], **arguments})


def test_partial_fit_needs_classes_and_no_cross_validation():
    with pytest.raises(ValueError, match="`classes`"):
        GaussianNB().partial_fit(GOOD, [0, 1, 1])
    with pytest.raises(ValueError, match="`classes`"):
        GaussianNB().fit(GOOD, [0, 1, 1]).partial_fit(GOOD, [0, 1, 1], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="`fit` only"):
        GaussianNB(strength="cv").partial_fit(GOOD, [0, 1, 1], classes=[0, 1])


def test_without_scikit_learn_the_import_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import conjugate.naive_bayes"
    assert (
        'pip install ".[sklearn]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
