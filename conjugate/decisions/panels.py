"""Many positive integrals over the same adaptive panels, each right relative to its own size.

Each panel takes the rule of Clenshaw and Curtis (1960), and is halved while its Chebyshev series has not died away.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from conjugate.errors import ConjugateError
from conjugate.numerics import Array

_DEGREE = 32
# The nodes include both ends of a panel, so that no step can hide beside an edge.
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T
_WEIGHTS = _TO_SERIES[:, ::2] @ (2 / (1 - np.arange(0, _DEGREE + 1, 2) ** 2))
_RULES = np.column_stack([_WEIGHTS, _TO_SERIES[:, -3:]])  # the last terms of the series gauge the error

_NEGLIGIBLE = 1e-305  # an error at the edge of underflow
_BLOCK_CELLS = 1 << 16  # values at a time, which stay in the cache
_MOST_PANELS = 4000  # an integrand that needs more is rounding noise
_SAFETY = 30  # times its estimated error, by which a panel's value may be too large


def integrate(integrand: Callable[[Array], Array], edges: Array, rows: int, tolerance: float) -> Array:
    """The integrals, from the first of `edges` to the last, of a function from points (n,) to values (rows, n)."""
    low, high = edges[:-1], edges[1:]
    total, spent = np.zeros(rows), 0
    step = max(1, _BLOCK_CELLS // (rows * len(_NODES)))
    while len(low):
        if (spent := spent + len(low)) > _MOST_PANELS:
            raise ConjugateError("The posteriors are too narrow or too extreme to be integrated in float64.")
        middle, half = (low + high) / 2, (high - low) / 2
        points = middle[:, None] + half[:, None] * _NODES
        points[:, 0], points[:, -1] = np.nextafter(low, high), np.nextafter(high, low)  # an edge may be a jump
        value, error = np.empty((2, rows, len(low)))
        for start in range(0, len(low), step):
            block = slice(start, start + step)
            terms = integrand(points[block].ravel()).reshape(rows, -1, len(_NODES)) @ _RULES
            value[:, block] = terms[..., 0] * half[block]
            error[:, block] = np.abs(terms[..., 1:]).max(-1) * half[block]
        # A coarse panel may overstate its value by far, and must not loosen the test of the others.
        assured = total + np.maximum(value - _SAFETY * error, 0).sum(1)
        split = ~(error <= (tolerance * assured + _NEGLIGIBLE)[:, None]).all(0)
        total += value[:, ~split].sum(1)
        low, high = np.concatenate([low[split], middle[split]]), np.concatenate([middle[split], high[split]])
    return total
