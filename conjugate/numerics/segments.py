"""Weighted sums of rows, pooled or by group."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, BoolArray, IntArray

_BLOCK = 1 << 18  # rows


@dataclass(frozen=True, eq=False)
class Segments:
    """How rows add up: the group `index` (0 to size − 1) of each row, and its weight.

    Without an index all rows are pooled, and results have no group axis.

    Examples
    --------
    >>> Segments(np.array([0, 2, 0]), size=3).sum(np.array([1.0, 2.0, 4.0]))
    array([5., 0., 2.])
    """

    index: IntArray | None = None
    size: int = 1
    weights: Array | None = None

    def sum(self, values: Array | BoolArray) -> Array:
        """The weighted sum over the first axis of a vector or matrix, in float64."""
        if self.index is None:
            return np.add.reduce(values, 0, float) if self.weights is None else self.weights @ values
        if values.ndim == 1:
            weighted = values if self.weights is None else values * self.weights
            return np.bincount(self.index, weighted, self.size).astype(float, copy=False)
        width = values.shape[1]
        cells = (self.index[:, None] * width + np.arange(width)).ravel()
        weighted = values if self.weights is None else values * self.weights[:, None]
        return Segments(cells, self.size * width).sum(weighted.ravel()).reshape(self.size, width)

    def total(self, rows: int) -> Array:
        """The weight of each group, of `rows` rows in all."""
        if self.index is None:
            return np.asarray(rows if self.weights is None else self.weights.sum(), dtype=float)[()]
        return np.bincount(self.index, self.weights, self.size).astype(float, copy=False)

    def max(self, values: Array) -> Array:
        """The largest of the values in each group, but at least 0. Rows of weight 0 do not count."""
        values = values if self.weights is None else np.where(self.weights > 0, values, 0)
        if self.index is None:
            return np.asarray(values.max(initial=0), dtype=float)
        largest = np.zeros(self.size)
        np.maximum.at(largest, self.index, values.astype(float, copy=False))
        return largest

    def tally(self, codes: IntArray | Array, width: int) -> Array:
        """The weight of each code, 0 to width − 1, in each group."""
        counts = np.zeros(self.size * width)
        step = max(_BLOCK, 4 * counts.size)  # blocks keep the temporaries in the cache
        for start in range(0, len(codes), step):
            block = slice(start, start + step)
            cells = codes[block].astype(np.intp, copy=False)
            if self.index is not None:
                cells = self.index[block] * width + cells
            counts += np.bincount(cells, None if self.weights is None else self.weights[block], counts.size)
        return counts if self.index is None else counts.reshape(self.size, width)

    def spread(self, per_group: Array) -> Array:
        """Each row's own entry of a result, or something that broadcasts as such."""
        return per_group if self.index is None else per_group[self.index]

    def take(self, rows: IntArray | BoolArray | slice) -> "Segments":
        """The same groups, with only some of the rows."""
        index = None if self.index is None else self.index[rows]
        return Segments(index, self.size, None if self.weights is None else self.weights[rows])

    def scaled(self, factor: Array) -> "Segments":
        """The same groups, with each row's weight multiplied by its factor."""
        return Segments(self.index, self.size, factor if self.weights is None else self.weights * factor)


POOLED = Segments()
