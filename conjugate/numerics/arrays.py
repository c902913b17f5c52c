"""Array types, sums, and refusals that point at one element of a batch."""

from collections.abc import Callable
from types import EllipsisType

import numpy as np
from numpy.typing import NDArray

from conjugate.errors import ConjugateError

type Array = NDArray[np.float64]
type IntArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]
type Real = Array | float  # NumPy hands back a scalar where a result has no axes
type _Axis = int | slice | IntArray | BoolArray | EllipsisType | None
type Index = _Axis | tuple[_Axis, ...]
type Seed = int | np.random.Generator | np.random.SeedSequence | None

TINY = float(np.finfo(float).tiny)


def sums_of_others(terms: Array) -> Array:
    """For each term along the first axis, the sum of the rest: total − own would lose small ones beside a large one."""
    sums = np.zeros_like(terms)
    np.cumsum(terms[:-1], axis=0, out=sums[1:])
    sums[:-1] += np.cumsum(terms[:0:-1], axis=0)[::-1]
    return sums


def refuse(
    where: BoolArray | np.bool_ | bool, error: type[ConjugateError], message: str | Callable[[tuple[int, ...]], str]
) -> None:
    """Raise `error` for the first true element of `where`.

    The error's `position` is that element's index, so that a layer with labels can name it.
    """
    if np.any(where):
        position = tuple(int(i) for i in np.argwhere(where)[0])
        refusal = error(message if isinstance(message, str) else message(position))
        vars(refusal)["position"] = position
        raise refusal
