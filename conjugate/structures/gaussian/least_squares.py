"""Sparse least squares: once and to full accuracy, or quickly at many values of the weights."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

from conjugate.graph.evaluation import Values
from conjugate.graph.linear import ONE, Linear, Slots, Weights
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import Array, IntArray
from conjugate.structures.backends import Backend

from .elimination import Elimination, Factor, summing, upper_root

_MOST_PAIRS = 3e9
_MOST_QR_WORK = 3e10
_MOST_PRECONDITIONED = 300


class Singular(Refusal):
    """The rows leave some unknown undetermined."""


def solve_once(design: csr_array) -> Factor:
    """Minimise |design @ x| with x[ONE] = 1. Refuses rather than lose more than about ten digits."""
    rows, size = design.shape
    high, low, values = _gram(design, np.arange(size))
    every = np.arange(size)  # a column without entries still needs its diagonal
    high, low = np.append(high, every), np.append(low, every)
    codes, example = distinct(high, low)
    plan = Elimination(high[example], low[example], size)
    with np.errstate(all="ignore"):
        factor = plan.factorise(np.bincount(codes, np.append(values, np.zeros(size))))
        sparse, width = size - len(plan.top), len(plan.top)
        loss = factor.cancellation()
        if rows * width**2 <= _MOST_QR_WORK and size * width <= 5e7 and (np.abs(loss[:sparse]) < 1e13).all():
            factor = factor.refined(design)
            loss = factor.cancellation()
            loss[sparse:] **= 0.5
    if not ((loss > 0) & (loss < 1e13)).all():
        raise Singular("its Gaussian block is singular to working precision")
    if (loss > 1e10).any():
        raise Refusal("its Gaussian block is too ill-conditioned to solve accurately; centre and scale the covariates")
    return factor


def _gram(matrix: csr_array, columns: IntArray) -> tuple[IntArray, IntArray, Array]:
    """The products of pairs of features, the first of which belongs to the higher (or the same) column."""
    rows, features = matrix.shape
    lengths = np.diff(matrix.indptr).astype(float)
    if rows * features <= 6 * matrix.nnz + 10_000 and features <= 6000:
        dense = matrix.toarray()
        gram = coo_array(dense.T @ dense)
    elif lengths @ lengths > _MOST_PAIRS:
        raise Refusal("its Gaussian block is too densely coupled")
    else:
        gram = (matrix.T @ matrix).tocoo()
    kept = columns[gram.row] >= columns[gram.col]
    return gram.row[kept].astype(np.intp), gram.col[kept].astype(np.intp), gram.data[kept]


class WeightedProblem:
    """Least squares whose rows hold random weights. The rows are reduced once, so an evaluation costs O(groups).

    The columns that most rows share, such as an intercept and covariates, are first made orthogonal to each
    other and to the data, since normal equations would otherwise cancel.
    """

    def __init__(self, rows: Linear, slots: Slots, plain: Array) -> None:
        size = len(plain)
        design = rows.design(size)
        used = np.bincount(design.indices, minlength=size) * plain * (np.arange(size) != ONE)
        shared = np.argsort(-used)[:_MOST_PRECONDITIONED]
        shared = shared[used[shared] > 0.25 * max(rows.shape[0] - size, 0)]
        self._shared = np.append(shared, ONE)
        upper = upper_root(design, summing(self._shared, size).toarray())
        upper[-1, -1] = 1
        self._inverse_basis = upper / np.diagonal(upper)[:, None]
        self._basis = np.linalg.inv(self._inverse_basis)
        rows = self._in_new_basis(rows, size)

        first, second, products = _gram(rows.matrix, rows.columns)
        every = np.arange(size)
        high, low = np.append(rows.columns[first], every), np.append(rows.columns[second], every)
        entry, example = distinct(high, low)
        self.plan = Elimination(high[example], low[example], size)
        kind, _ = distinct(np.zeros(len(rows.features), np.intp), *rows.features[:, 1:].T)
        monomial, one_of = distinct(np.maximum(kind[first], kind[second]), np.minimum(kind[first], kind[second]))
        self.weights = Weights(slots, np.hstack([rows.features[first[one_of], 1:], rows.features[second[one_of], 1:]]))
        self._assembly = csr_array((products, (entry[: len(first)], monomial)), shape=(len(example), len(one_of)))
        self.cost = self.plan.cost + self._assembly.nnz + 2 * rows.features.shape[1] * len(one_of)

    def _in_new_basis(self, rows: Linear, size: int) -> Linear:
        place = summing(self._shared, size)
        change = eye_array(size) + place @ csr_array(np.triu(self._basis, 1)) @ place.T
        spread = csr_array(change)[rows.columns].tocoo()
        features = np.column_stack([spread.col, rows.features[spread.row, 1:]])
        codes, example = distinct(*features.T)
        mixing = csr_array((spread.data, (spread.row, codes)), shape=(len(rows.features), len(example)))
        return Linear(rows.shape, rows.matrix @ mixing, features[example])

    def factorise(self, values: Values, xp: Backend) -> Factor:
        return self.plan.factorise(xp.apply(self._assembly, self.weights.value(values, xp)), xp)

    def change_basis(self, x: Array, back: bool = False) -> Any:
        """From the factor's unknowns to the original ones, or `back`, in place."""
        x[..., self._shared] = x[..., self._shared] @ (self._inverse_basis if back else self._basis).T
        return x
