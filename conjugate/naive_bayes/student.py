"""Sums of Student-t log densities over the features of each row, for every class."""

import numpy as np
from scipy import sparse

from conjugate.distributions import StudentT
from conjugate.numerics import Array, IntArray

from .matrices import Matrix, blocks, sum_over_entries

_CELLS_WORTH_COMPILING = 1 << 24
_LONGEST_PRODUCT = 128


def log_density_sums(law: StudentT, X: Matrix, missing: Matrix | None, used: IntArray) -> Array:
    """Σ law.logpdf over the `used` features that are not missing, (rows, classes). `law` is (classes, used)."""
    if sparse.issparse(X):
        return _sparse(law, X[:, used])
    if len(X) * np.prod(law.shape) < _CELLS_WORTH_COMPILING:
        return _dense(law, X, used)
    total = _compiled(law, X, missing, used)
    if not np.isfinite(total).all():
        far_out = ~np.isfinite(total).all(1)
        total[far_out] = _dense(law, X[far_out], used)
    return total


def _dense(law: StudentT, X: Matrix, used: IntArray) -> Array:
    total = np.empty((X.shape[0], law.shape[0]))
    for block in blocks(X.shape[0], law.shape[0] * min(len(used), 512) // 4):
        rows = X[block][:, used]
        rows = (rows.toarray() if sparse.issparse(rows) else rows)[:, None]
        with np.errstate(over="ignore"):
            total[block] = law.logpdf(rows).sum(-1, where=rows == rows)
    return total


def _compiled(law: StudentT, X: Array, missing: Array | None, used: IntArray) -> Array:
    from .kernels import student_decay

    order = np.lexsort(law.nu)  # features with the same degrees of freedom follow each other
    law, columns = law[:, order], used[order]
    last = np.append((law.nu[:, 1:] != law.nu[:, :-1]).any(0), True)
    last[_LONGEST_PRODUCT - 1 :: _LONGEST_PRODUCT] = True
    tables = map(np.ascontiguousarray, (law.mu, 1 / (law.sigma * np.sqrt(law.nu)), (law.nu + 1) / 2))
    centre, scale, power = tables
    peaks = law.logpdf(law.mu)
    total = np.empty((len(X), law.shape[0]))
    for block in blocks(len(X), min(X.shape[1], 1024)):  # float64 blocks: one compilation serves every type
        rows = np.ascontiguousarray(X[block], dtype=float)
        top = peaks.sum(1) if missing is None else ~missing[block][:, columns] @ peaks.T
        total[block] = top - student_decay(rows, columns, centre, scale, power, last)
    return total


def _sparse(law: StudentT, X: Matrix) -> Array:
    """Start from a row of zeros, and correct it for each stored value."""
    at_zero = law.logpdf(0.0)
    # Where 0 is far out in a tail, its density would swallow the digits of the correction.
    is_far = (at_zero < -1e5).any(0)
    far, near = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    by_feature, base = law[:, near].map(np.transpose), at_zero[:, near].T

    def correction(features: IntArray, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.where(values == values, by_feature[features].logpdf(values), 0.0) - base[features]

    total = base.sum(0) + sum_over_entries(X[:, near], correction, law.shape[0])
    return total + _dense(law[:, far], X, far) if len(far) else total
