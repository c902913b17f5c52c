import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from conjugate.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB


def test_top_features_have_exact_intervals_in_both_classes():
    X = pd.DataFrame({"the": [1, 1, 1, 1, 1], "win": [1, 1, 0, 0, 0], "mum": [0, 0, 1, 1, 0]})
    top = BernoulliNB(alpha=1).fit(X, ["spam"] * 2 + ["ham"] * 3).top_features("spam", ci_prob=0.9)
    assert top.index.tolist() == ["win", "the", "mum"]
    assert_allclose(top.loc["win", ["eti90_lb", "eti90_ub"]].tolist(), stats.beta(3, 1).interval(0.9))
    assert_allclose(top.loc["win", ["versus_eti90_lb", "versus_eti90_ub"]].tolist(), stats.beta(1, 4).interval(0.9))
    assert top.information["win"] == pytest.approx(stats.entropy([0.75, 0.25], [0.2, 0.8]))


def test_word_information_adds_up_to_the_divergence(table):
    model = MultinomialNB().fit(*table)
    top = model.top_features(0, versus=2, feature_names=list("abcdef"))
    assert top.information.abs().sum() == pytest.approx(stats.entropy(*np.exp(model.feature_log_prob_[[0, 2]])))


def test_a_top_feature_tells_its_class_from_every_other():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 3)) + np.array([[9, 2, 0], [9, 0, 0], [0, -3, 0]])[y]
    model = GaussianNB().fit(X, y)
    assert model.top_features(0, n=1).versus.to_dict() == {"x1": 1}
    assert model.top_features(0, n=1, versus=2).index.tolist() == ["x0"]
    low, high = model.posterior(0)["mu"].interval(0.95)
    classical = stats.ttest_1samp(X[y == 0, 0], 0).confidence_interval(0.95)
    assert_allclose([low[0], high[0]], classical, atol=0.03)
    assert model.summary(0).index[[0, -1]].tolist() == ["mu[x0]", "variance[x2]"]


def test_categories_are_named_and_class_shares_have_a_posterior():
    model = CategoricalNB(alpha=1).fit(pd.DataFrame({"colour": ["red", "red", "blue"], "same": "x"}), [0, 0, 1])
    means = {"theta[colour=blue]": 0.25, "theta[colour=red]": 0.75, "theta[same=x]": 1}
    assert model.summary(0)["mean"].to_dict() == pytest.approx(means)
    assert model.top_features(0).index[0] == "colour=red"
    assert model.class_posterior_.alpha.tolist() == [3, 2]


def test_bad_requests_are_named(kind, table):
    model = kind().fit(*table)
    for arguments, name in [
        ({"label": 9}, "label"),
        ({"versus": 0}, "versus"),
        ({"feature_names": "a"}, "feature_names"),
    ]:
        with pytest.raises(ValueError, match=f"`{name}`"):
            model.top_features(**{"label": 0, **arguments})
