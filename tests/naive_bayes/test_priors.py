"""The priors that the data choose, on data that trouble plug-in classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import datasets
from sklearn import naive_bayes as theirs
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from conjugate.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB


def held_out(model, X, y, **options):
    probabilities = cross_val_predict(model, X, y, method="predict_proba", **options)
    return np.mean(np.unique(y)[probabilities.argmax(1)] == y), log_loss(y, probabilities)


@pytest.mark.parametrize("prediction", ["predictive", "map", "mle"])
def test_units_and_origins_do_not_matter(prediction):
    X, y = datasets.load_iris(return_X_y=True)
    X = np.column_stack([X, np.random.default_rng(0).integers(-99, 99, 150)])
    moved = X * [1e-9, 1, -3, 1, 1e9] + [0, 1e3, 0, 0, 1e15]
    model = GaussianNB(prediction=prediction)
    assert_allclose(model.fit(moved, y).predict_proba(moved), model.fit(X, y).predict_proba(X), atol=1e-9)
    assert model.fit(moved, y).score(moved, y) > 0.9 > 0.5 > theirs.GaussianNB().fit(moved, y).score(moved, y)


@pytest.mark.parametrize("prediction", ["predictive", "map", "mle"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1, 7], [1, 7], [4, 7], [5, 7], [6, 7]], [0, 0, 1, 1, 1]),
        ([[1, 0], [4, 2], [5, 3], [6, 1]], [0, 1, 1, 1]),
        ([[1, 0], [4, 0], [9, 2]], [0, 1, 2]),
        ([[0.1, np.nan], [0.1, np.nan], [0.3, 1], [0.3, 2]], [0, 0, 1, 1]),
    ],
)
def test_zero_variance_and_single_examples(X, y, prediction):
    model = GaussianNB(prediction=prediction).fit(X, y)
    assert model.predict(X).tolist() == y
    assert np.isfinite(model.predict_log_proba(np.add(X, 0.01))).all()


def test_a_class_without_spread_still_wins_its_neighbourhood():
    model = GaussianNB().fit([[1], [1], [4], [5], [6]], [0, 0, 1, 1, 1])
    assert model.predict([[1.2]]) == [0]


def test_constant_features_say_nothing():
    model = GaussianNB().fit(np.full((4, 2), 0.1), [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[0.1, 50]]), [[4 / 6, 2 / 6]])


@pytest.mark.parametrize(("centre", "spread"), [(1e6, 0.01), (0, 1e4)])
def test_a_far_or_wide_class_does_not_blur_the_others(centre, spread):
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(np.array([0, 1, centre])[y], np.array([0.01, 0.01, spread])[y])[:, None]
    assert_allclose(np.sqrt(GaussianNB().fit(X, y).var_[:2, 0]), 0.01, rtol=0.25)


@pytest.mark.parametrize("signal", ["means", "variances"])
def test_few_telling_features_among_more_than_there_are_rows(signal):
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 400))
    X[:, :3] = X[:, :3] + 2 * y[:, None] if signal == "means" else X[:, :3] * (1 + 4 * y[:, None])
    (accuracy, loss), (peer_accuracy, peer_loss) = (held_out(m, X, y) for m in (GaussianNB(), theirs.GaussianNB()))
    assert accuracy > peer_accuracy and loss < peer_loss


def test_the_chosen_strength_has_more_evidence_than_its_neighbours():
    rng = np.random.default_rng(0)
    counts = np.array([rng.multinomial(2000, probabilities) for probabilities in rng.dirichlet(np.full(30, 2.0), 20)])
    model = MultinomialNB().fit(counts, np.arange(20))
    alpha = model.posterior(0)["theta"].alpha - counts[0]
    evidence = [stats.dirichlet_multinomial.logpmf(counts, alpha * k, 2000).sum() for k in (0.5, 1, 2)]
    assert np.argmax(evidence) == 1
    assert alpha.sum() == pytest.approx(model.strength_)
    assert 30 < model.strength_ < 120  # the classes were drawn with 60


def test_fractions_get_a_sixteenth_of_an_occurrence_for_each_word():
    assert MultinomialNB().fit([[0.2, 0.2, 0, 0], [0, 0.2, 0.9, 0]], [0, 1]).strength_ == pytest.approx(4 * 0.2 / 16)


def test_fractional_weights_leave_counts_counts():
    X, y = np.random.default_rng(0).poisson(1, (40, 30)), np.arange(40) % 2
    plain, weighted = (MultinomialNB().fit(X, y, sample_weight=w).predict_proba(X) for w in (1, 1 + 1e-9))
    assert_allclose(plain, weighted, atol=1e-6)


def test_each_feature_has_its_own_strength():
    y = np.arange(200) % 2
    model = BernoulliNB().fit(np.column_stack([y, np.arange(200) % 4 < 2]), y)
    assert model.strength_[0] < 2 and model.strength_[1] == 200


def test_cross_validation_takes_the_lowest_held_out_loss(kind, table):
    X, y = table
    order = np.argsort(y, kind="stable")
    X, y, folds = X[order], y[order], PredefinedSplit(np.arange(90) % 5)
    loss = {s: held_out(kind(strength=s), X, y, cv=folds)[1] for s in 4.0 ** np.arange(6)}
    assert np.all(kind(strength="cv").fit(X, y).strength_ == min(loss, key=loss.get))


def test_spam(data_file):
    sms, folds = pd.read_csv(data_file("sms_spam.csv")), StratifiedKFold(5, shuffle=True, random_state=0)
    (accuracy, loss), (peer_accuracy, peer_loss) = (
        held_out(make_pipeline(CountVectorizer(), model), sms.text, sms.label, cv=folds)
        for model in (MultinomialNB(), theirs.MultinomialNB())
    )
    assert accuracy >= peer_accuracy - 0.002 and loss <= 0.9 * peer_loss


def test_fmri(data_file):
    scans = pd.read_csv(data_file("haxby_face_house.csv"))
    X = scans.filter(regex=r"^v\d").to_numpy(np.int16)
    accuracy, loss = held_out(GaussianNB(), X, scans.label, groups=scans.run, cv=LeaveOneGroupOut())
    peer = held_out(theirs.GaussianNB(), X.astype(float), scans.label, groups=scans.run, cv=LeaveOneGroupOut())
    assert accuracy >= peer[0] and loss <= 0.7 * peer[1]


def standard_errors_off(model, label):
    """How far each posterior mean lies from the class's own counts, by the score test."""
    counts = model.feature_count_[model.classes_.tolist().index(label)]
    expected = model.posterior(label)["theta"].mean() * counts.sum()
    return np.abs(counts - expected) / np.sqrt(expected)


@pytest.mark.parametrize("strength", ["evidence", 1e5])
def test_a_few_telling_words_among_many_that_are_alike_keep_their_counts(strength):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer([10, 3, 0.1], rng.gamma(0.5, 4, 3000)))
    counts[:, :3] = [[0, 900, 0], [300, 0, 0], [0, 0, 40]]
    model = MultinomialNB(strength=strength).fit(counts, range(3))
    assert max(standard_errors_off(model, label).max() for label in range(3)) < (1.2 if strength == "evidence" else 2)


def test_spam_words_agree_with_their_counts_and_beat_a_grid_search(data_file):
    sms, words = pd.read_csv(data_file("sms_spam.csv")), CountVectorizer()
    X, folds = words.fit_transform(sms.text), StratifiedKFold(5, shuffle=True, random_state=0)
    model = MultinomialNB().fit(X, sms.label)
    top = model.top_features("spam", 30, feature_names=words.get_feature_names_out())
    ham, spam = model.feature_count_[:, [words.vocabulary_[word] for word in top.index]]
    for counts, total, side in zip((ham, spam), model.feature_count_.sum(1), ("versus_", ""), strict=True):
        assert np.all(stats.poisson.cdf(counts, top[f"{side}eti89_ub"] * total) > 0.001)
        assert np.all(stats.poisson.sf(counts - 1, top[f"{side}eti89_lb"] * total) > 0.001)
    best = min(held_out(theirs.MultinomialNB(alpha=a), X, sms.label, cv=folds)[1] for a in np.logspace(-2, 1, 7))
    assert held_out(MultinomialNB(), X, sms.label, cv=folds)[1] < best
