"""Pickles that release 0.1.0 wrote give the answers that it gave, and go on learning."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pickled_cases import BY, CLASSIFIERS, FITTED_PRIORS, ROWS_SEEN, UPDATES, Y, answers, updated

from conjugate.families import FAMILIES
from conjugate.storage import dumps, loads

SAVED = pickle.loads(Path(__file__).with_name("release_0_1.pickle").read_bytes())
GROUPS = {"pooled": None, "grouped": BY}


def opened(key):
    kept, said = SAVED[key]
    return pickle.loads(kept), said


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("name", UPDATES)
def test_reduced_data_are_absorbed_and_merge_with_new_ones(name, kind):
    (old, said), (prior, x, arguments), by = opened((name, kind, "reduced")), UPDATES[name], GROUPS[kind]
    new = prior.reduce(x, **arguments, by=by)
    assert (old.groups, old.labels, old.count, old.failure) == (new.groups, new.labels, new.count, new.failure)
    assert_allclose(answers(prior.absorb(old)), said)
    assert_allclose(answers(prior.absorb(old.merge(new))), answers(prior.absorb(new.merge(new))))


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("name", UPDATES)
def test_posteriors_answer_update_and_save(name, kind):
    post, (said, after_more) = opened((name, kind, "posterior"))
    assert_allclose(answers(post), said)
    for kept in (post, loads(dumps(post), FAMILIES)):
        assert_allclose(answers(updated(name, kept, BY)), after_more)


@pytest.mark.parametrize("name", FITTED_PRIORS)
def test_fitted_priors_keep_their_scores(name):
    prior, (said, scores) = opened(name)
    assert_allclose(answers(prior), said)
    assert_allclose(prior.scores["log_evidence"], scores)


def test_the_marginal_of_a_mixture_opens():
    marginal, said = opened("marginal")
    assert_allclose(marginal.cdf(0.4), said)


@pytest.mark.parametrize("kind", ROWS_SEEN)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_predict_as_they_did_and_learn_as_if_fitted_on_all_rows(name, kind):
    (model, (probabilities, summary)), (build, X) = opened((name, kind)), CLASSIFIERS[name]
    assert_allclose(model.predict_proba(X), probabilities)
    assert_allclose(model.summary(0), summary)
    rows = np.r_[: ROWS_SEEN[kind], 2:20]
    expected = build().fit(X[rows], Y[rows]).predict_proba(X)
    assert_allclose(model.partial_fit(X[2:20], Y[2:20]).predict_proba(X), expected, rtol=1e-6)
