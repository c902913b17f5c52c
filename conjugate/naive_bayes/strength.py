"""How much a prior that was centred on the training data should count."""

from collections.abc import Callable

import numpy as np

from conjugate.numerics import Array, IntArray

FOLDS = 5


def by_evidence(log_evidence: Callable[[Array, IntArray], Array], seen: Array, least: Array) -> Array:
    """For each feature, the strength with the highest evidence, to a factor of 2.

    A centre that was estimated from `seen` observations is not worth more than those, so the search starts
    there, and halves until the evidence stops rising. The coarse steps cost nothing in prediction, and let
    many features share one strength. `log_evidence(strengths, features)` is asked only about those still moving.
    """
    strength = np.maximum(seen, 1.0)
    least = np.broadcast_to(least, strength.shape)
    moving = np.arange(len(strength))
    best = log_evidence(strength, moving)
    while len(moving := moving[strength[moving] / 2 >= least[moving]]):
        weaker = log_evidence(strength[moving] / 2, moving)
        rises = weaker > best[moving] + 1e-6  # rounding must not settle a tie
        moving = moving[rises]
        best[moving] = weaker[rises]
        strength[moving] /= 2
    return strength


def stratified_folds(classes: IntArray) -> IntArray:
    """The fold of each row: the rows of each class are dealt out in turn, however few they are."""
    folds = np.empty(len(classes), dtype=np.intp)
    folds[np.argsort(classes, kind="stable")] = np.arange(len(classes)) % FOLDS
    return folds


def candidates(seen: float) -> Array:
    """The strengths that cross-validation tries: powers of 4, from 1 to beyond the size of the data."""
    return 4.0 ** np.arange(np.log2(max(seen, 1.0)) / 2 + 2)
