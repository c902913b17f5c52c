"""Totals that no label marks beyond doubt, found among the rows that were read as data."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from conjugate.numerics import Array, BoolArray, IntArray

from .sums import NONE, agree, grand_total, lone_subtotals, subtotals, sums_neighbours
from .words import names_subtotal

KEPT_ROWS = 20_000  # of a longer table, totals without a word are looked for only in the last row and among outliers
MOST_SHARE = 2 / 3  # of the rows that they sum; subtotals are fewer, while a label like any other may be as common
NO_LABEL = ""  # in place of a word: the row lacks its label
EMPTY_CELL = " "  # or it lacks a cell in some other column, which may well be one of labels

_OUTLIER = 20  # times the next largest value of its batch
_NEAR = 0.005  # relative; a mean or a sum of fractions is shown rounded
_STATISTICS: dict[str, Callable[[Array], object]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda values: np.std(values, ddof=1),
    "min": np.min,
    "max": np.max,
    "count": len,
}

type Hints = Mapping[tuple[int, str], tuple[str, BoolArray]]  # (column, word) -> a label with it, and the rows


@dataclass
class Tally:
    """Some rows, the sums of their columns, and the label of the first."""

    label: str = ""
    parts: list[IntArray] = field(default_factory=list)
    sums: Array = field(default_factory=lambda: np.zeros(()))

    def add(self, label: str, rows: IntArray, values: Array) -> None:
        self.label = self.label or label
        self.parts.append(rows)
        self.sums = self.sums + np.nansum(values, axis=0)

    @property
    def rows(self) -> IntArray:
        return np.concatenate([NONE, *self.parts])


class DataRows:
    """What is kept of a table's data: their `count`, the `sums` of the columns, and the first `rows` and the last."""

    def __init__(self, columns: int) -> None:
        self.count, self.sums, self.rows = 0, np.zeros(columns), NONE
        self._values, self._outlying_totals = np.empty((0, columns)), NONE
        self._hinted: dict[tuple[int, str], Tally] = defaultdict(Tally)

    def add(self, rows: IntArray, columns: Sequence[Array], hints: Hints) -> None:
        """Count a batch."""

        def take(which: slice | BoolArray) -> Array:
            return np.nan_to_num(np.column_stack([rows[which], *(column[which] for column in columns)]))[:, 1:]

        for key, (label, where) in hints.items():
            self._hinted[key].add(label, rows[where], take(where))
        for at in {at for column in columns for at in _outliers(column)}:
            values = take(slice(None))
            if agree(values[at], self.sums + values[:at].sum(axis=0)).all() or at in lone_subtotals(values):
                self._outlying_totals = np.append(self._outlying_totals, rows[at])
        room = slice(max(0, KEPT_ROWS - self.count))
        last = slice(-1, None) if self.count + len(rows) > KEPT_ROWS else slice(0)
        self.rows = np.concatenate([self.rows[:KEPT_ROWS], rows[room], rows[last]])
        self._values = np.concatenate([self._values[:KEPT_ROWS], take(room), take(last)])
        self.sums += [total if np.isfinite(total := column.sum()) else np.nansum(column) for column in columns]
        self.count += len(rows)

    def totals(self, apart: BoolArray) -> tuple[IntArray, str]:
        """The rows whose numbers show them to be totals, if there are any; and how they do.

        `apart` is whether the first and the last row stand apart from the others.
        """
        if self.count < 2:
            return NONE, ""
        if len(rows := self._statistics()):
            return rows, "it sums up the rows above it"
        hinted = [(word, tally) for (_, word), tally in self._hinted.items() if word not in _STATISTICS]
        for word, tally in hinted:
            if word not in (NO_LABEL, EMPTY_CELL) and self._outweighs_the_rest(tally):
                return tally.rows, f"it has {tally.label!r}, and such rows hold as much as all others"
        rows = subtotals(self._values) if self._is_whole else NONE
        if len(rows) or len(rows := self._grand_total(apart)):
            return self.rows[rows], "its numbers sum up other rows"
        kept, values, sign = self.rows[:KEPT_ROWS], self._values[:KEPT_ROWS], "its numbers sum up the rows next to it"
        for word, tally in hinted:
            if word not in (NO_LABEL, EMPTY_CELL) and not names_subtotal(word):
                continue
            fewest = 1 if values.shape[1] > 1 and word != EMPTY_CELL else 2  # one number often repeats the last
            if len(rows := sums_neighbours(values, np.flatnonzero(np.isin(kept, tally.rows)), fewest)):
                return np.append(kept[rows], tally.rows[tally.rows > kept[-1]]), sign
        return np.union1d(kept[lone_subtotals(values)], self._outlying_totals), sign

    @property
    def _is_whole(self) -> bool:
        return self.count == len(self.rows)

    def _outweighs_the_rest(self, tally: Tally) -> bool:
        """Whether some rows hold as much as the others; or, in one row that opens or closes the table, more."""
        rows, rest = tally.rows, self.sums - tally.sums
        if not (0 < len(rows) <= MOST_SHARE * (self.count - len(rows)) and rest.any()):
            return False
        near = agree(tally.sums, rest) | ((rest % 1 != 0) & np.isclose(tally.sums, rest, rtol=_NEAR, atol=0))
        return bool(near.all() or (rows[-1] in self.rows[[0, -1]] and ((tally.sums >= rest) & (rest > 0)).all()))

    def _grand_total(self, apart: BoolArray) -> IntArray:
        values = self._values
        if not self._is_whole:  # one row stands for all that were not kept
            values = np.insert(values, -1, self.sums - values.sum(axis=0), axis=0)
        bare = np.concatenate([NONE, *(tally.rows for (_, word), tally in self._hinted.items() if word == NO_LABEL)])
        unlabelled = np.isin(self.rows[[0, -1]], bare) & (len(bare) <= MOST_SHARE * self.count)
        return np.minimum(grand_total(values, unlabelled, apart), len(self.rows) - 1)

    def _statistics(self) -> IntArray:
        """The rows that close the table with its mean, its number of rows and the like."""
        named = {
            int(tally.rows[0]): word
            for (_, word), tally in self._hinted.items()
            if word in _STATISTICS and len(tally.rows) == 1
        }
        body = len(self.rows) - int(np.argmin(np.isin(self.rows, list(named))[::-1]))
        if body < 2:
            return NONE
        for row, values in zip(self.rows[body:].tolist(), self._values[body:], strict=True):
            expected = np.array([_STATISTICS[named[row]](column) for column in self._values[:body].T])
            rounded = (values == np.round(expected, 1)) | (values == np.round(expected))
            if not self._is_whole or (rounded | np.isclose(values, expected, rtol=_NEAR, atol=0)).any():
                return self.rows[body:]
        return NONE


def _outliers(column: Array) -> list[int]:
    """The one row, if any, that dwarfs all the others, of which many are not zero."""
    size = np.abs(column)
    rivals = size > np.fmax.reduce(size) / _OUTLIER
    return [int(rivals.argmax())] if np.count_nonzero(rivals) == 1 and np.count_nonzero(size) > _OUTLIER else []
