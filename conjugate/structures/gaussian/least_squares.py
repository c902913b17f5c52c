"""Sparse least squares: once and to full accuracy, or quickly at many values of the weights."""

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

from conjugate.graph.evaluation import Values
from conjugate.graph.linear import ONE, Linear, Slots, Weights
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import Array, BoolArray, IntArray, cholesky_of_rows
from conjugate.numerics.elimination import Elimination, TooDense
from conjugate.numerics.sparse import summing
from conjugate.numerics.sparse_cholesky import Factor, factorise
from conjugate.structures.backends import Backend

_MOST_PAIRS = 3e9
_MOST_QR_WORK = 3e10
_MOST_PRECONDITIONED = 300


class Singular(Refusal):
    """The rows leave some unknown undetermined."""


def plan_elimination(first: IntArray, second: IntArray, size: int) -> Elimination:
    try:
        return Elimination(first, second, size)
    except TooDense as reason:
        raise Refusal(f"its Gaussian block {reason}") from None


def upper_factor(rows: csr_array, directions: Array) -> Array:
    """R of the QR of `rows @ directions`, with a diagonal that is not negative, a slab of rows at a time."""
    width = directions.shape[1]
    upper, step = np.zeros((width, width)), max(200_000 // width, 4 * width)
    for start in range(0, rows.shape[0], step):
        slab = rows if step >= rows.shape[0] else rows[start : start + step]
        upper = cholesky_of_rows(np.vstack([upper, slab @ directions])).T
    return upper


def solve_once(design: csr_array) -> Factor:
    """Minimise |design @ x| with x[ONE] = 1. Refuses rather than lose more than about ten digits."""
    rows, size = design.shape
    high, low, values = _gram(design, np.arange(size))
    plan = plan_elimination(high, low, size)
    with np.errstate(all="ignore"):
        factor = factorise(plan, np.bincount(plan.entry(high, low), values, plan.entries).astype(float)[None])
        sparse, width = size - len(plan.top), len(plan.top)
        loss = factor.cancellation[0]
        if rows * width**2 <= _MOST_QR_WORK and size * width <= 5e7 and (np.abs(loss[:sparse]) < 1e13).all():
            factor = factor.with_top(upper_factor(design, factor.directions().T).T[None])
            loss = factor.cancellation[0]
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


class Gram:
    """The matrix of the rows' sum of squares: known numbers at (first, second), times products of random weights."""

    def __init__(self, rows: Linear, slots: Slots) -> None:
        first, second, self._products = _gram(rows.matrix, rows.columns)
        self.first, self.second = rows.columns[first], rows.columns[second]
        kind = rows.kinds
        self._monomial, one_of = distinct(np.maximum(kind[first], kind[second]), np.minimum(kind[first], kind[second]))
        self.weights = Weights(slots, np.hstack([rows.features[first[one_of], 1:], rows.features[second[one_of], 1:]]))
        self._monomials = len(one_of)
        self.cost = 2.0 * rows.features.shape[1] * len(one_of)

    def assembly(self, plan: Elimination) -> csr_array:
        """The map from the values of `weights` to the plan's entries."""
        places = plan.entry(self.first, self.second), self._monomial
        return csr_array((self._products, places), shape=(plan.entries, self._monomials))


def _is_plain(rows: Linear, size: int) -> BoolArray:
    """Whether each unknown has no random weight but those of its rows as a whole."""
    row, features = rows.rows, rows.matrix.indices
    columns = rows.columns[features]
    fewest = np.full(rows.shape[0], rows.features.shape[1])
    counts = (rows.features[:, 1:] != ONE).sum(axis=1)[features]
    np.minimum.at(fewest, row, counts)
    return np.bincount(columns, counts > fewest[row], size) == 0


class WeightedProblem:
    """Least squares whose rows hold random weights. The rows are reduced once, so an evaluation costs O(groups).

    The columns that most rows share, such as an intercept and covariates, are first made orthogonal to each
    other and to the data, since normal equations would otherwise cancel.
    """

    def __init__(self, rows: Linear, slots: Slots, unknowns: int) -> None:
        size = 1 + unknowns
        plain = _is_plain(rows, size)
        design = rows.design(size)
        used = np.bincount(design.indices, minlength=size) * plain * (np.arange(size) != ONE)
        shared = np.argsort(-used)[:_MOST_PRECONDITIONED]
        shared = shared[used[shared] > 0.25 * max(rows.shape[0] - size, 0)]
        self._shared = np.append(shared, ONE)
        upper = upper_factor(design, summing(self._shared, size).toarray())
        upper[-1, -1] = 1
        self._inverse_basis = upper / np.diagonal(upper)[:, None]
        self._basis = np.linalg.inv(self._inverse_basis)
        rows = self._in_new_basis(rows, size)

        gram = Gram(rows, slots)
        self.plan = plan_elimination(gram.first, gram.second, size)
        self.weights, self._assembly = gram.weights, gram.assembly(self.plan)
        self.cost = self.plan.cost + self._assembly.nnz + gram.cost

    def _in_new_basis(self, rows: Linear, size: int) -> Linear:
        place = summing(self._shared, size)
        change = eye_array(size) + place @ csr_array(np.triu(self._basis, 1)) @ place.T
        spread = csr_array(change)[rows.columns].tocoo()
        features = np.column_stack([spread.col, rows.features[spread.row, 1:]])
        codes, example = distinct(*features.T)
        mixing = csr_array((spread.data, (spread.row, codes)), shape=(len(rows.features), len(example)))
        return Linear(rows.shape, rows.matrix @ mixing, features[example])

    def factorise(self, values: Values, xp: Backend) -> Factor:
        entries = xp.apply(self._assembly, self.weights.value(values, xp))
        return factorise(
            self.plan, entries[None] if isinstance(entries, np.ndarray) and entries.ndim == 1 else entries, xp
        )

    def change_basis(self, x: Array, back: bool = False) -> Array:
        """From the factor's unknowns to the original ones, or `back`, in place."""
        x[..., self._shared] = x[..., self._shared] @ (self._inverse_basis if back else self._basis).T
        return x
