"""Cholesky factors, batched: a lower-triangular L stands for the matrix L Lᵀ."""

import numpy as np

from .arrays import Array, BoolArray

ROUNDING = 1e-14  # of a QR factor, relative to the size of its row: about fifty units in the last place


def gram(cholesky: Array) -> Array:
    """The matrix L Lᵀ that a Cholesky factor stands for."""
    return cholesky @ cholesky.mT


def log_det(cholesky: Array) -> Array:
    """log |L Lᵀ|."""
    logs: Array = 2 * np.log(np.diagonal(cholesky, axis1=-2, axis2=-1)).sum(-1)
    return logs


def cholesky_of_rows(rows: Array) -> Array:
    """The Cholesky factor of rowsᵀ rows, by QR: the product would square the condition number."""
    *batch, count, width = rows.shape
    if count < width:
        rows = np.concatenate([rows, np.zeros((*batch, width - count, width))], axis=-2)
    if width == 1:
        return np.hypot.reduce(rows, axis=-2, keepdims=True, initial=0.0)
    cholesky = np.linalg.qr(rows, mode="r").mT
    return cholesky * np.where(np.diagonal(cholesky, axis1=-2, axis2=-1) < 0, -1.0, 1.0)[..., None, :]


def cholesky_of_sum(*factors: Array) -> Array:
    """The Cholesky factor of the sum of F Fᵀ over factors of shape (..., d, any)."""
    batch = np.broadcast_shapes(*(factor.shape[:-2] for factor in factors))
    rows = np.concatenate([np.broadcast_to(f, batch + f.shape[-2:]) for f in factors], axis=-1).mT
    # Householder reflections keep the digits of small rows only if the large rows come first.
    order = np.argsort(-np.abs(rows).max(-1), axis=-1, kind="stable")
    return cholesky_of_rows(np.take_along_axis(rows, order[..., None], axis=-2))


def solve_lower(cholesky: Array, right: Array) -> Array:
    """L⁻¹ right, for `right` of shape (..., d, m), by substitution over the whole batch at once."""
    solution = np.empty(np.broadcast_shapes(cholesky.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for i in range(cholesky.shape[-1]):
        known = (cholesky[..., i : i + 1, :i] @ solution[..., :i, :])[..., 0, :]
        solution[..., i, :] = (right[..., i, :] - known) / cholesky[..., i, i, None]
    return solution


def solve_upper(cholesky: Array, right: Array) -> Array:
    """L⁻ᵀ right."""
    flipped = np.ascontiguousarray(cholesky.mT[..., ::-1, ::-1])
    return solve_lower(flipped, right[..., ::-1, :])[..., ::-1, :]


def inverse_factor(cholesky: Array) -> Array:
    """The upper-triangular U = L⁻ᵀ, for which U Uᵀ is the inverse of L Lᵀ."""
    return solve_upper(cholesky, np.eye(cholesky.shape[-1]))


def log_det_growth(cholesky: Array, added: Array, grown: Array) -> Array:
    """log |L Lᵀ + F Fᵀ| − log |L Lᵀ|, given the Cholesky factor `grown` of the sum, to full relative precision."""
    growth = log_det(grown) - log_det(cholesky)
    slight = growth < 1
    if not np.any(slight):
        return growth
    whitened = np.where(slight[..., None, None], solve_lower(cholesky, added), 0.0)
    return np.where(slight, np.log1p(np.linalg.svdvals(whitened) ** 2).sum(-1), growth)


def is_singular(cholesky: Array) -> BoolArray:
    """Whether some variable is, to rounding error, a linear function of those before it."""
    pivots = np.diagonal(cholesky, axis1=-2, axis2=-1)
    singular: BoolArray = (pivots <= ROUNDING * cholesky.shape[-1] * np.abs(cholesky).max(-1)).any(-1)
    return singular


def cholesky_or_nan(matrices: Array) -> Array:
    """The Cholesky factor of each matrix, and NaN for each that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        flat = matrices.reshape(-1, *matrices.shape[-2:])
        if len(flat) == 1:
            return np.full(matrices.shape, np.nan)
        return np.concatenate([cholesky_or_nan(half) for half in np.array_split(flat, 2)]).reshape(matrices.shape)
