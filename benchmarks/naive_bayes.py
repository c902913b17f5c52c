"""`fit` plus `predict_proba` of the naive Bayes classifiers, beside scikit-learn's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special, stats
from sklearn import naive_bayes as theirs

from benchmarks.harness import Row, peak_mb, timed
from conjugate import naive_bayes as ours

type Data = tuple[Any, Any]


def measurements(count: int, width: int = 100, classes: int = 10) -> Data:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=count)
    return rng.normal(rng.normal(0, 0.3, (classes, width))[y], rng.uniform(0.8, 1.25, (classes, width))[y]), y


def documents(count: int, width: int = 50_000, classes: int = 10, length: int = 60) -> Data:
    """Half of each document follows Zipf's law, so words repeat; the rest lean to a range that its class owns."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=count)
    common = (width ** rng.random((count, length // 2))).astype(int)
    topical = (rng.integers(width // 2, size=common.shape) + y[:, None] * (width // classes)) % width
    words = np.hstack([common, topical]).astype(np.int32).ravel()
    owners = np.arange(count, dtype=np.int32).repeat(length)
    return sparse.csr_array((np.ones(len(words), int), (owners, words)), (count, width)), y


def answers(count: int, width: int = 50, classes: int = 10) -> Data:
    X, y = measurements(count, width, classes)
    return np.digitize(X, [-1, -0.3, 0.3, 1]), y


def fit_and_predict(model: Any, X: Any, y: Any) -> Any:
    return model.fit(X, y).predict_proba(X)


def scipys_predictive(model: Any, X: Any) -> Any:
    if sparse.issparse(X):
        alphas = [model.posterior(label)["theta"].alpha for label in model.classes_]
        joint = np.transpose([stats.dirichlet_multinomial.logpmf(X.toarray(), alpha, X.sum(1)) for alpha in alphas])
    else:
        nu = model.strength_ + model.class_count_[:, None]
        joint = stats.t.logpdf(X[:, None], nu, model.theta_, np.sqrt(model.var_)).sum(-1)
    return special.softmax(joint + model.class_log_prior_, axis=1)


def compare(
    kind: str, settings: dict[str, Any], make: Callable[[int], Data], count: int, goal: float | None, same: bool
) -> Row:
    """One row. scikit-learn has no predictive, so unless the model is the `same`, SciPy checks some of the answers."""
    model, (X, y) = getattr(ours, kind)(**settings), make(count)
    work = partial(fit_and_predict, model, X, y)
    seconds, probabilities = timed(work, 0.5)
    peer_seconds, peer_probabilities = timed(partial(fit_and_predict, getattr(theirs, kind)(), X, y), 0.5)
    if same:
        np.testing.assert_allclose(probabilities, peer_probabilities, atol=1e-9, rtol=0)
    else:
        np.testing.assert_allclose(probabilities[:20], scipys_predictive(model, X[:20]), atol=1e-8, rtol=1e-7)
    peak = growth = None
    if count >= 10_000:
        peak = peak_mb(work)
        growth = seconds / timed(partial(fit_and_predict, model, *make(count // 10)), 0.3)[0]
    shape = f"{'sparse ' if sparse.issparse(X) else ''}{X.shape[0]:,} × {X.shape[1]:,}, {y.max() + 1} classes"
    call = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    return Row(f"{kind}({call}), {shape}", "scikit-learn", seconds, peer_seconds, goal, peak_mb=peak, growth=growth)


def rows() -> Iterator[Row]:
    laplace = {"prediction": "map", "alpha": 2}
    yield compare("GaussianNB", {}, measurements, 200_000, 2, same=False)
    yield compare("GaussianNB", {"prediction": "mle", "var_smoothing": 1e-9}, measurements, 200_000, 2, same=True)
    yield compare("GaussianNB", {}, partial(measurements, width=10, classes=3), 1_000, None, same=False)
    for classes in (2, 10):
        make = partial(documents, classes=classes)
        yield compare("MultinomialNB", {"alpha": 1}, make, 100_000, 1, same=False)
        yield compare("MultinomialNB", laplace, make, 100_000, 1, same=True)
        yield compare("BernoulliNB", {"alpha": 1, "class_alpha": 0}, make, 100_000, 1, same=True)
    yield compare("MultinomialNB", {}, documents, 100_000, None, same=False)
    yield compare("MultinomialNB", {"alpha": 1}, partial(documents, width=2_000, classes=2), 1_000, None, same=False)
    yield compare("CategoricalNB", laplace, answers, 100_000, 1, same=True)
