"""What io/release_0_1.pickle holds. Release 0.1.0 wrote it by running this file; never change it."""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np

from conjugate import families as f
from conjugate import naive_bayes as nb

BY = list("abacba")
FLIPS, COUNTS, REALS = [1, 0, 1, 1, 0, 0], [3, 1, 4, 1, 5, 9], [0.1, -2.5, 3.25, 1e-3, 7.0, 2.2]
ROWS = {"u": REALS, "v": [2.0, 7.0, 1.0, 8.0, 2.5, 8.5]}
MU, PSI = {"u": 0.0, "v": 1.0}, [[2.0, 0.6], [0.6, 1.0]]
RATES = {"trials": 10, "by": list("abcdef")}

# name -> a prior, the first argument of update, and the others
UPDATES = {
    "flips": (f.BetaBernoulli(2, 3), FLIPS, {}),
    "trials": (f.BetaBernoulli(2, 3), COUNTS, {"trials": 10}),
    "success": (f.BetaBernoulli(2, 3), list("ynyynn"), {"success": "y"}),
    "geometric": (f.BetaGeometric(2, 3), COUNTS, {}),
    "negative binomial": (f.BetaNegativeBinomial(2, 3), COUNTS, {"successes": 2}),
    "categories": (f.DirichletMultinomial({"r": 1, "g": 2, "b": 0.5}), list("rgbrrg"), {}),
    "grid": (f.DiscreteBernoulli([0.1, 0.3, 0.8], [1, 1, 1]), FLIPS, {}),
    "waits": (f.GammaExponential(2, 3), COUNTS, {"censored": FLIPS}),
    "events": (f.GammaPoisson(2, 3), COUNTS, {"exposure": 0.3}),
    "improper": (f.GammaPoisson.jeffreys(), COUNTS, {}),
    "regression": (f.LinearRegression(MU, PSI, 3, 1), COUNTS, {"X": ROWS}),
    "regression, known noise": (f.RegressionKnownNoise(MU, PSI), COUNTS, {"X": ROWS, "noise_sigma": 0.7}),
    "mixture": (f.Mixture([f.BetaBernoulli(1, 5), f.BetaBernoulli(5, 1)], [1, 2]), FLIPS, {}),
    "mixture of matrices": (f.Mixture([f.NormalInverseWishart(MU, 2, nu, PSI) for nu in (6, 9)]), ROWS, {}),
    "known covariance": (f.MvNormalKnownCovariance(MU, PSI, 2), ROWS, {}),
    "known mean vector": (f.MvNormalKnownMean(6, PSI, MU), ROWS, {}),
    "normal": (f.NormalInverseGamma(0.1, 2, 3, 1), REALS, {}),
    "matrix": (f.NormalInverseWishart(MU, 2, 6, PSI), ROWS, {}),
    "known mean": (f.NormalKnownMean(3, 1, 0.5), REALS, {}),
    "known noise": (f.NormalNormal(0.1, 3), REALS, {"noise_sigma": 0.7}),
}
FITTED_PRIORS = {
    "by evidence": partial(f.BetaBernoulli.fit_prior, COUNTS, **RATES),
    "from candidates": partial(f.BetaBernoulli.fit_prior, COUNTS, candidates={"alpha": [1, 2], "beta": [3]}, **RATES),
}

Y = np.arange(24) % 3
X = (np.arange(24)[:, None] * [3, 5, 7, 11] % 13 + Y[:, None] * [4, 0, 2, 0]) // 3
CLASSIFIERS = {
    "Gaussian": (nb.GaussianNB, X / 7),
    "Gaussian, given prior": (partial(nb.GaussianNB, feature_prior=f.NormalInverseGamma(0, 1, 2, 2)), X / 7),
    "Bernoulli": (partial(nb.BernoulliNB, binarize=2), X),
    "categorical": (nb.CategoricalNB, X),
    "multinomial": (nb.MultinomialNB, X),
    "multinomial, fractions": (nb.MultinomialNB, X / 7),
    "multinomial, MAP": (partial(nb.MultinomialNB, alpha=2, prediction="map"), X),
}
ROWS_SEEN = {"fitted": 24, "partly fitted": 2}  # two rows leave a class empty


def updated(name, start=None, by=None):
    prior, x, arguments = UPDATES[name]
    return (start or prior).update(x, **arguments, by=by)


def answers(post):
    moments = [np.ravel(moment) for name in post.variables for moment in (post[name].mean(), post[name].std())]
    return np.hstack([*moments, post.log_evidence if post.proper else 0])


def _saved():
    """Each key, with its object and the release's own answers."""
    for name, (prior, x, arguments) in UPDATES.items():
        for kind, by in (("pooled", None), ("grouped", BY)):
            # Built twice, since asking for the evidence changes what a statistic holds.
            yield (name, kind, "reduced"), prior.reduce(x, **arguments, by=by), answers(updated(name, by=by))
            post = updated(name, by=by)
            yield (name, kind, "posterior"), updated(name, by=by), (answers(post), answers(updated(name, post, BY)))
    for name, fit in FITTED_PRIORS.items():
        yield name, fit(), (answers(fit()), fit().scores["log_evidence"].to_numpy())
    for name, (build, rows) in CLASSIFIERS.items():
        for kind, seen in ROWS_SEEN.items():
            model = build().fit(rows, Y) if kind == "fitted" else build().partial_fit(rows[:seen], Y[:seen], [0, 1, 2])
            yield (name, kind), model, (model.predict_proba(rows), model.summary(0).to_numpy())
    marginal = updated("mixture")["theta"]
    yield "marginal", marginal, marginal.cdf(0.4)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps({key: (pickle.dumps(kept), said) for key, kept, said in _saved()}))
