"""Naive Bayes classifiers for scikit-learn, with exact posterior predictives and priors that the data choose."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError(
        'conjugate.naive_bayes needs scikit-learn. In a clone of the project, run: pip install ".[sklearn]"'
    )

from .bernoulli import BernoulliNB
from .categorical import CategoricalNB
from .gaussian import GaussianNB
from .multinomial import MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
