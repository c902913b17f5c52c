"""Splitting rows into those to learn from and those held out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from conjugate.data import Rows
from conjugate.numerics import Array, IntArray, Segments

MOST_FOLDS = 1000

type Split = tuple[Rows, Rows]


def given_splits(rows: Rows, fold: IntArray, held: Any) -> Iterator[Split]:
    """Each of the folds `held` against the rest, given the fold of each row."""
    return ((rows.take(fold != own), rows.take(fold == own)) for own in held)


def random_splits(rows: Rows, shares: Array, rng: np.random.Generator) -> Iterator[Split]:
    """Disjoint random parts of these shares, each against the rest.

    A row that stands for many observations, by a whole weight or as a count, is itself divided: counts then give
    the same choice as the observations that they sum up, and a group of one row can be on both sides.
    """
    weights = rows.segments.weights
    if weights is not None and np.array_equal(weights, np.floor(weights)) and weights.max(initial=0) > 1:
        for part in _thinned(weights, shares, rng):
            yield _weighted(rows, weights - part), _weighted(rows, part)
    elif {"counts", "trials", "exposure"} & rows.columns.keys():
        counts = rows["counts" if "counts" in rows.columns else "x"].astype(float)
        if "trials" in rows.columns:
            counts = np.column_stack([counts, rows["trials"] - counts])
        for share, part in zip(shares, _thinned(counts, shares, rng), strict=True):
            yield _counted(rows, counts - part, 1 - share), _counted(rows, part, share)
    else:
        fold = np.searchsorted(shares.cumsum() * len(rows), rng.permutation(len(rows)) + 0.5)
        yield from given_splits(rows, fold, range(len(shares)))


def _thinned(counts: Array, shares: Array, rng: np.random.Generator) -> Iterator[Array]:
    left, open_share = counts.astype(np.int64), 1.0
    for share in shares:
        part = rng.binomial(left, 1.0 if share > open_share - 1e-12 else share / open_share)
        left, open_share = left - part, open_share - share
        yield part.astype(float)


def _weighted(rows: Rows, weights: Array) -> Rows:
    return replace(rows, segments=Segments(rows.segments.index, rows.segments.size, weights))


def _counted(rows: Rows, counts: Array, share: float) -> Rows:
    if "trials" in rows.columns:
        return replace(rows, columns={"x": counts[:, 0], "trials": counts.sum(1)})
    if "exposure" in rows.columns:
        return replace(rows, columns={"x": counts, "exposure": rows["exposure"].astype(float) * share})
    return replace(rows, columns={"counts": counts})
