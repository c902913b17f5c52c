"""The few sparse operations against which a factorisation is written once, for NumPy and for PyTensor.

Vectors lie along the last axis. A batch of points comes before it, but last in memory, so that each
gathered element is one contiguous run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from .arrays import Array, IntArray
from .linalg import cholesky_or_nan


def summing(target: IntArray, size: int) -> csr_array:
    """The matrix that adds element i of a vector into element `target[i]`."""
    return csr_array((np.ones(len(target)), (target, np.arange(len(target)))), shape=(size, len(target)))


def runs(starts: IntArray, lengths: IntArray) -> IntArray:
    """The ranges from each start, laid end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def pairs_within(lengths: IntArray) -> tuple[IntArray, IntArray]:
    """Of items that come in groups of these lengths, every pair (i, j) of one group with i >= j."""
    first = np.repeat(np.cumsum(lengths) - lengths, lengths)
    partners = np.arange(len(first)) - first + 1
    return np.repeat(np.arange(len(first)), partners), runs(first, partners)


def take(x: Array, index: IntArray) -> Array:
    """`x[..., index]` for a vector of indices."""
    return x.T.take(index, axis=0).T if x.flags.f_contiguous else x.T[index].T


def apply(matrix: csr_array | Array, x: Array) -> Array:
    """The matrix times each vector."""
    return (matrix @ x.T).T


@dataclass(frozen=True, eq=False)
class Terms:
    """The pattern of `out[target] -= a[left] * b[right]`, in which a target may repeat."""

    target: IntArray
    left: IntArray
    right: IntArray

    @cached_property
    def sums(self) -> tuple[IntArray, csr_array]:
        """The distinct targets, and the matrix that adds up the terms of each."""
        targets, which = np.unique(self.target, return_inverse=True)
        return targets, summing(which, len(targets))


def subtract_products(out: Array, terms: Terms, a: Array, b: Array) -> Array:
    """In place."""
    targets, sums = terms.sums
    out.T[targets] -= apply(sums, take(a, terms.left) * take(b, terms.right)).T
    return out


@dataclass(frozen=True)
class SparseNamespace:
    apply: Callable[[csr_array, Array], Array]
    take: Callable[[Array, IntArray], Array]
    gather: Callable[[Array, IntArray], Array]  # elements of a vector into a matrix
    subtract_products: Callable[[Array, Terms, Array, Array], Array]
    cholesky: Callable[[Array], Array]
    concatenate: Callable[..., Array]


NUMPY = SparseNamespace(
    apply=apply,
    take=take,
    gather=lambda x, index: np.take(x, index, axis=-1),
    subtract_products=subtract_products,
    cholesky=cholesky_or_nan,
    concatenate=np.concatenate,
)
