"""Predictions against SciPy, numerical integration and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats
from sklearn import datasets
from sklearn import naive_bayes as theirs

import conjugate as cj
from conjugate.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB, multinomial, student


def class_shares(y):
    return (np.bincount(y) + 1) / (len(y) + y.max() + 1)


@pytest.mark.parametrize("name", ["BernoulliNB", "MultinomialNB", "CategoricalNB"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shares", [{}, {"fit_prior": False}, {"class_prior": [0.1, 0.2, 0.7]}])
def test_plug_in_classifiers_reproduce_scikit_learn(name, weighted, shares, table):
    X, y = table
    weights = np.linspace(0.2, 3, len(y)) if weighted else None
    pairs = [({"prediction": "map", "alpha": 1.4}, 0.4), ({"prediction": "mle"}, 1e-12)]  # at 0 theirs gives NaN
    if name != "MultinomialNB":
        pairs.append(({"alpha": 0.4, "class_alpha": 0}, 0.4))
    for settings, alpha in pairs:
        mine = globals()[name](**settings, **shares).fit(X, y, weights)
        peer = getattr(theirs, name)(alpha=alpha, **shares).fit(X, y, weights)
        assert_allclose(mine.predict_proba(X), peer.predict_proba(X), atol=1e-9, rtol=0)
        assert_allclose(*(np.exp(np.hstack(model.feature_log_prob_)) for model in (mine, peer)), atol=1e-9)
        assert_allclose(mine.class_count_, peer.class_count_)


@pytest.mark.parametrize("data", ["iris", "wine", "breast_cancer"])
@pytest.mark.parametrize("smoothing", [0, 1e-9, 1e-2])
def test_gaussian_mle_reproduces_scikit_learn(data, smoothing):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    mine = GaussianNB(prediction="mle", var_smoothing=smoothing).fit(X, y)
    peer = theirs.GaussianNB(var_smoothing=smoothing).fit(X, y)
    assert_allclose(mine.predict_proba(X), peer.predict_proba(X), atol=1e-9, rtol=0)
    for name in ("theta_", "var_", "class_prior_", "epsilon_"):
        assert_allclose(getattr(mine, name), getattr(peer, name), rtol=1e-10)


def test_multinomial_predictive_is_dirichlet_multinomial(table):
    X, y = table
    alpha, rows = np.linspace(0.1, 2, 6), np.array([[0, 1, 0, 70, 2, 0], [1, 0, 0, 0, 0, 0], [3, 3, 1, 0, 5, 2]])
    dists = [alpha + X[y == c].sum(0) for c in range(3)]
    joint = np.transpose([stats.dirichlet_multinomial.logpmf(rows, dist, rows.sum(1)) for dist in dists])
    expected = special.softmax(joint + np.log(class_shares(y)), axis=1)
    assert_allclose(MultinomialNB(alpha=alpha).fit(X, y).predict_proba(rows), expected, rtol=1e-10)


def test_a_fraction_of_a_word_gives_that_fraction_of_its_log_probability(table):
    joint = MultinomialNB().fit(*table).predict_joint_log_proba(np.outer([0, 0.25, 1, 2, 2.5, 3], np.eye(6)[0]))
    assert_allclose(joint[[1, 4]], [0.75 * joint[0] + 0.25 * joint[2], (joint[3] + joint[5]) / 2])


def test_gaussian_predictive_is_the_integral_over_mean_and_variance():
    x, prior = np.array([0.3, 1.1, 2.0]), stats.normal_inverse_gamma(0.5, 2, 3, 1.5)
    mean, variance = np.meshgrid(np.linspace(-12, 12, 801), np.geomspace(0.02, 200, 401))

    def evidence(rows):
        density = prior.pdf(mean, variance) * stats.norm.pdf(rows[:, None, None], mean, np.sqrt(variance)).prod(0)
        return integrate.trapezoid(integrate.trapezoid(density * variance, mean), np.log(variance[:, 0]))

    model = GaussianNB(feature_prior=cj.NormalInverseGamma(0.5, 2, 3, 1.5)).fit(x[:, None], [0, 0, 0])
    expected = evidence(np.append(x, 2.5)) / evidence(x)
    assert np.exp(model.predict_joint_log_proba([[2.5]])).item() == pytest.approx(expected, rel=1e-7)


def test_gaussian_map_is_the_familys_mode(table):
    X, y = table
    prior = cj.NormalInverseGamma(1, 2, 3, 4)
    model, mode = GaussianNB(prediction="map", feature_prior=prior).fit(X, y), prior.update(X[:, 2], by=y).map()
    assert_allclose([model.theta_[:, 2], model.var_[:, 2]], [mode["mu"], mode["variance"]])
    expected = stats.norm.logpdf(X[:, None], model.theta_, np.sqrt(model.var_)).sum(-1) + np.log(np.bincount(y) / 90)
    assert_allclose(model.predict_joint_log_proba(X), expected)


@pytest.mark.parametrize("least", [3, None])
@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", "b", "c"]])
def test_a_category_unseen_in_training(least, labels):
    model = CategoricalNB(alpha=1, min_categories=least, class_prior=[2 / 3, 1 / 3])
    model.fit([[labels[0]], [labels[0]], [labels[1]]], [0, 0, 1])
    assert model.predict_proba([[labels[2]]])[0, 0] == pytest.approx(8 / 13)


@pytest.mark.parametrize("prediction", ["predictive", "map", "mle"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_missing_feature_is_as_if_there_were_no_such_column(kind, prediction, form, table):
    X, y = table
    settings = {"missing": "drop", "alpha": 1.5} if kind is MultinomialNB else {}
    model = kind(prediction=prediction, **settings)
    expected = model.fit(X[:, 1:], y).predict_proba(X[:, 1:])
    model.fit(X, y)
    X[:, 0] = np.nan
    assert_allclose(model.predict_proba(form(X)), expected, atol=1e-12)


def test_a_row_with_nothing_known_gets_the_class_shares(kind, table):
    model = kind(**{"missing": "drop"} if kind is MultinomialNB else {}).fit(*table)
    assert_allclose(model.predict_proba(np.full((1, 6), np.nan))[0], class_shares(table[1]))


@pytest.mark.parametrize("classifier", [BernoulliNB, CategoricalNB, GaussianNB])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_training_uses_the_known_part_of_each_row(classifier, form, table):
    X, y = table
    gaps = np.random.default_rng(1).random(X.shape) < 0.3
    expected = sum(
        classifier(class_alpha=1e300).fit(X[~gaps[:, j]][:, [j]], y[~gaps[:, j]]).predict_log_proba(X[:, [j]])
        for j in range(6)
    )
    model = classifier(class_alpha=1e300).fit(form(np.where(gaps, np.nan, X)), y)
    assert_allclose(model.predict_proba(X), special.softmax(expected, axis=1), atol=1e-12)


def test_multinomial_training_skips_the_words_of_an_incomplete_row():
    model = MultinomialNB(missing="drop").fit([[1, 2], [np.nan, 5], [3, 0]], [0, 0, 1])
    assert model.feature_count_.tolist() == [[1, 2], [3, 0]]
    assert model.class_count_.tolist() == [2, 1]


@pytest.mark.parametrize("prediction", ["predictive", "mle"])
def test_compiled_student_sums_match_numpy(prediction, monkeypatch):
    rng = np.random.default_rng(2)
    y = rng.integers(3, size=300)
    X = rng.normal(size=(300, 200)) * rng.uniform(1, 1.5, (3, 200))[y] + 1e6
    X[:, 5], X[::7, :3] = 1.0, np.nan
    model = GaussianNB(prediction=prediction).fit(X, y)
    X[1] = 1e40  # overflows a product
    expected = model.predict_joint_log_proba(X)
    monkeypatch.setattr(student, "_CELLS_WORTH_COMPILING", 0)
    assert_allclose(model.predict_joint_log_proba(X), expected, rtol=1e-12)
    assert_allclose(model.predict_joint_log_proba(X[2:7]), expected[2:7], rtol=1e-12)


@pytest.mark.parametrize("alpha", [0, 1e-3, 1e9])
def test_compiled_count_sums_match_numpy(alpha, monkeypatch):
    rng = np.random.default_rng(3)
    X = rng.choice([0, 0, 0, 1, 2, 7, 32, 33, 0.5, 1e6], (12, 300))
    X[4] = 0
    model = MultinomialNB(alpha=alpha).fit(X, np.arange(12) % 3)
    expected = model.predict_joint_log_proba(X[::-1])
    monkeypatch.setattr(multinomial, "_CELLS_WORTH_COMPILING", 0)
    assert_allclose(model.predict_joint_log_proba(X[::-1]), expected, rtol=1e-12)
