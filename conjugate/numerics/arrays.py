"""Array types, and refusals that point at one element of a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

# NumPy turns 0-d arrays into scalars at will, and its stubs cannot follow that: these names document intent.
type Array = Any
type IntArray = Any
type Seed = int | np.random.Generator | np.random.SeedSequence | None

TINY = float(np.finfo(float).tiny)


def refuse(where: Array, error: type[ValueError], message: str | Callable[[tuple[int, ...]], str]) -> None:
    """Raise `error` for the first true element of `where`.

    The error's `position` is that element's index, so that a layer with labels can name it.
    """
    if np.any(where):
        position = tuple(int(i) for i in np.argwhere(where)[0])
        refusal = error(message if isinstance(message, str) else message(position))
        vars(refusal)["position"] = position
        raise refusal
