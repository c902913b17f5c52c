"""The two backends in which each collapsed density is written once: NumPy for quadrature, PyTensor for NUTS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.sparse import csr_array

from conjugate import numerics
from conjugate.numerics import Array, IntArray


@dataclass(frozen=True)
class Backend(numerics.Namespace):
    """Vectors lie along the last axis; in NumPy one batch axis may come before it."""

    sqrt: Callable[..., Array]
    concatenate: Callable[..., Array]
    cholesky: Callable[[Array], Array]
    apply: Callable[[csr_array, Array], Array]  # a sparse matrix to a vector
    gather: Callable[[Array, IntArray], Array]  # elements of a vector into a matrix


def _apply_symbolically(matrix: csr_array, x: Array) -> Array:
    entries = matrix.tocoo()
    if matrix.shape[0] * matrix.shape[1] <= 8 * entries.nnz:
        return pt.dot(matrix.toarray(), x)
    return pt.zeros(matrix.shape[0])[entries.row].inc(entries.data * x[entries.col])


NUMPY = Backend(
    **vars(numerics.NUMPY),
    sqrt=np.sqrt,
    concatenate=np.concatenate,
    cholesky=numerics.cholesky_or_nan,
    apply=lambda matrix, x: (matrix @ x.T).T,
    gather=lambda x, index: np.take(x, index, axis=-1),
)

_PYTENSOR: dict[str, Any] = {name: getattr(pt, name) for name in ("log", "log1p", "gammaln", "where", "sum", "sqrt")}
PYTENSOR = Backend(
    **_PYTENSOR,
    branch=lambda condition, if_true, if_false: pt.where(condition, if_true(), if_false()),
    concatenate=pt.concatenate,
    cholesky=pt.linalg.cholesky,
    apply=_apply_symbolically,
    gather=lambda x, index: pt.as_tensor(x)[index.ravel()].reshape(index.shape),
)
