"""Expectations of smooth functions under any continuous distribution."""

from collections.abc import Callable

import numpy as np
import scipy

from .arrays import Array

_SCORES = np.arange(0.5, 66) / 8  # normal scores up to 8.2, beyond which lies 1e-16 of the mass
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum() / 2


def quantile_nodes(ppf: Callable[[Array], Array], isf: Callable[[Array], Array], ndim: int) -> tuple[Array, Array]:
    """Nodes (first axis, before `ndim` others) and weights of the trapezoid rule in normal scores."""
    tails = scipy.special.ndtr(-_SCORES).reshape(-1, *[1] * ndim)
    return np.concatenate([ppf(tails), isf(tails)]), np.tile(_WEIGHTS, 2)
