"""The few functions against which a formula is written once, for NumPy and for PyTensor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from .arrays import Array, BoolArray


@dataclass(frozen=True)
class Namespace:
    """One backend's array functions.

    `branch(condition, if_true, if_false)` is `where` over two functions of no arguments, so that a backend
    that knows the condition can skip the side that no element takes.
    """

    log: Callable[..., Array]
    log1p: Callable[..., Array]
    gammaln: Callable[..., Array]
    where: Callable[..., Array]
    sum: Callable[..., Array]
    branch: Callable[[BoolArray | bool, Callable[[], Array], Callable[[], Array]], Array]


def _gammaln(x: Array) -> Array:
    # Here and throughout, `scipy.special` loads on first use: it would be most of the time of an import.
    return scipy.special.gammaln(x)


def _branch(condition: BoolArray | bool, if_true: Callable[[], Array], if_false: Callable[[], Array]) -> Array:
    taken = np.count_nonzero(condition)
    if taken == 0:
        return if_false()
    if taken == np.size(condition):
        return if_true()
    return np.where(condition, if_true(), if_false())


NUMPY = Namespace(log=np.log, log1p=np.log1p, gammaln=_gammaln, where=np.where, sum=np.sum, branch=_branch)
