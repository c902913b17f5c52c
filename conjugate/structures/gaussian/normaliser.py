"""The part of a Gaussian log density that does not depend on the unknowns."""

import numpy as np

from conjugate.graph.evaluation import Values
from conjugate.graph.ops import Variable
from conjugate.graph.product import Product
from conjugate.numerics import Array, IntArray
from conjugate.structures.backends import Backend


class LogNormaliser:
    """`constant + sum(counts * log(atom[elements]))`, gathered term by term."""

    def __init__(self) -> None:
        self.constant = 0.0
        self._terms: list[tuple[Variable, IntArray, Array]] = []

    @property
    def atoms(self) -> list[Variable]:
        return [atom for atom, _, _ in self._terms]

    def add(self, weight: Product, count: float) -> None:
        """Add `count` times the mean of the logs of the weights."""
        repeats = count / max(weight.coefficient.size, 1)
        self.constant += repeats * float(np.log(weight.coefficient).sum())
        for atom, index, power in weight.factors:
            counts = np.bincount(index.ravel())
            self._terms.append((atom, np.flatnonzero(counts), counts[counts > 0] * power * repeats))

    def value(self, values: Values, xp: Backend) -> Array:
        total = np.asarray(self.constant)
        for atom, index, counts in self._terms:
            total = xp.sum(xp.log(values[atom][..., index]) * counts, axis=-1) + total
        return total
