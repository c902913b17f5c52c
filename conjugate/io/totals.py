"""Rows of totals, which would count other rows a second time.

A row whose label says that it is a total is set aside as it comes. At the end of the table the sums decide: if
they bear the labels out, those rows stay out. Any other sign of totals is for the user to settle.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from conjugate.data import listed
from conjugate.errors import InputError
from conjugate.numerics import Array, BoolArray, IntArray

from .arrow import has_letters, matches, select
from .batch import Batch, cell_text
from .source import Source, folded
from .sums import NONE, agree, grand_total, subtotals
from .words import CANDIDATE, Word, names_total, total_word

KEPT_ROWS = 20_000  # of a longer table, totals without a word are looked for only in the first and the last row

_MOST_SHARE = 2 / 3  # of the rows that they sum; subtotals are fewer, while a label like any other may be as common
_NEAR = 0.005  # relative; a mean or a sum of fractions is shown rounded
_STATISTICS: dict[str, Callable[[Array], object]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda values: np.std(values, ddof=1),
    "min": np.min,
    "max": np.max,
    "count": len,
}


@dataclass
class _Tally:
    """Some rows, the sums of their columns, and the label of the first."""

    label: str = ""
    parts: list[IntArray] = field(default_factory=list)
    sums: Array = field(default_factory=lambda: np.zeros(()))

    def add(self, rows: IntArray, values: Array) -> None:
        self.parts.append(rows)
        self.sums = self.sums + np.nansum(values, axis=0)

    @property
    def rows(self) -> IntArray:
        return np.concatenate([NONE, *self.parts])


class Totals:
    """Watches one reading of a table. Each batch goes through `sift`, and its values through `add`.

    Parameters
    ----------
    policy : "drop", "keep" or None
        What the user said to do with rows that look like totals.
    values : positions
        The columns of numbers and outcomes, which hold no labels; `has_numbers` is whether any is of numbers.
    label_column : int or None
        The column that names the rows.
    known : rows
        Totals that an earlier reading found.
    """

    def __init__(
        self,
        source: Source,
        policy: str | None,
        values: Sequence[int],
        has_numbers: bool,
        label_column: int | None,
        known: IntArray = NONE,
    ) -> None:
        self._source, self._policy, self._values, self._has_numbers = source, policy, values, has_numbers
        self._label_column, self._known = label_column, known
        self._aside, self._aside_may_be_data = _Tally(), not has_numbers
        self._worded: dict[tuple[int, str], _Tally] = defaultdict(_Tally)
        self._pending: dict[tuple[int, str], tuple[str, BoolArray]] = {}
        self._uniform: dict[int, bool] = {}
        self._count, self._sums, self._unlabelled = 0, np.zeros(len(values)), (False, False)
        self._rows, self._kept = NONE, np.empty((0, len(values)))  # the first rows, and then the last

    def sift(self, batch: Batch, read: Callable[[Batch], Array]) -> Batch:
        """The batch without the rows that say they are totals, whose values `read` gives."""
        if self._policy == "keep" or not len(batch):
            return batch
        if len(self._known):
            batch = batch[~np.isin(batch.rows, self._known)]
        aside, self._pending = np.zeros(len(batch), dtype=bool), {}
        for column in batch.columns.keys() - self._values:
            aside |= self._labelled(batch, column)
        if not aside.any():
            return batch
        values = read(batch[aside])
        self._aside.add(batch.rows[aside], values)
        self._aside_may_be_data &= bool((values <= 1).all())
        self._pending = {key: (label, where[~aside]) for key, (label, where) in self._pending.items()}
        return batch[~aside]

    def add(self, batch: Batch, columns: Sequence[Array]) -> None:
        """Count the values of the batch that `sift` gave."""
        if self._policy == "keep":
            return

        def take(rows: slice | BoolArray) -> Array:
            return np.nan_to_num(np.column_stack([batch.rows[rows], *(column[rows] for column in columns)]))[:, 1:]

        for key, (label, where) in self._pending.items():
            self._worded[key].label = self._worded[key].label or label
            self._worded[key].add(batch.rows[where], take(where))
        room = slice(max(0, KEPT_ROWS - self._count))
        last = slice(-1, None) if self._count + len(batch) > KEPT_ROWS else slice(0)
        self._rows = np.concatenate([self._rows[:KEPT_ROWS], batch.rows[room], batch.rows[last]])
        self._kept = np.concatenate([self._kept[:KEPT_ROWS], take(room), take(last)])
        self._sums += [total if np.isfinite(total := column.sum()) else np.nansum(column) for column in columns]
        if self._label_column in batch.columns:
            first, final = (self._lacks_label(batch, at) for at in (0, len(batch) - 1))
            self._unlabelled = (self._unlabelled[0] if self._count else first), final
        self._count += len(batch)

    def verdict(self) -> "Totals | None":
        """None if the reading stands; or how to read the table again. Refuses where the user must decide."""
        if self._policy == "keep":
            return None
        aside = self._aside.rows
        # Among single outcomes or categories, "total" is a label like "partial", unless it closes the table.
        if len(aside) and self._aside_may_be_data and self._count and aside[0] < self._rows[-1] and not self._policy:
            return self._again("keep", NONE)
        rows, sign = self._unmarked() if self._has_numbers and self._count > 2 else (NONE, "")
        if len(rows) and self._policy == "drop":
            return self._again("drop", np.append(self._known, rows))
        if len(rows):
            raise self._doubt(rows, sign)
        if len(aside) and not self._is_borne_out():
            if self._policy is None:
                raise self._doubt(aside, f"it has {self._aside.label!r}, though the other rows do not add up to it")
            if self._has_numbers and self._sums.all() and agree(2 * self._aside.sums, self._sums).all():
                raise InputError(
                    f"{self._source.place(aside[0])} is a total, and the other rows add up to twice as much: they "
                    "seem to hold subtotals that nothing marks. Remove those, or choose the data with --rows."
                )
        return None

    def remarks(self) -> list[str]:
        """What was left out, for the user."""
        rows = np.union1d(self._known, self._aside.rows)
        return [f"{self._source.name}: left out the totals in {self._named(rows)}."] if len(rows) else []

    def _labelled(self, batch: Batch, column: int) -> BoolArray:
        """The rows whose cell in this column says that they are totals. Notes those that may be."""
        none, cells = np.zeros(len(batch), dtype=bool), batch.columns[column]
        words: dict[int, tuple[str, Word]] = {}
        if has_letters(cells):
            distinct, which = batch.coded(column)
            found = matches(distinct, CANDIDATE)
            for code, label in zip(np.flatnonzero(found).tolist(), select(distinct, found).to_pylist(), strict=True):
                if word := total_word(label):
                    words[code] = label.strip(), word
        if not words:
            return self._unless_uniform(batch, column, none)
        grouped = any(word.group and not word.sure for _, word in words.values())
        labels = {folded(cell_text(label)) for label in distinct.to_pylist()} if grouped else set()
        sure = [code for code, (_, word) in words.items() if word.sure or word.group in labels]
        by_word = defaultdict(list)
        for code in sorted(words.keys() - sure):
            by_word[words[code][1].text].append(code)
        for text, codes in by_word.items():
            self._pending[column, text] = words[codes[0]][0], np.isin(which, codes)
        marked = self._unless_uniform(batch, column, np.isin(which, sure))
        if marked.any():
            self._aside.label = self._aside.label or words[sure[0]][0]
            self._aside_may_be_data &= not any(words[code][1].group for code in sure)
        return marked

    def _unless_uniform(self, batch: Batch, column: int, marked: BoolArray) -> BoolArray:
        """A column that says "Total" in every row, such as one of ages, marks none of them."""
        if not self._uniform.setdefault(column, bool(marked.all())):
            return marked
        if not marked.all():
            raise InputError(
                f"{self._source.name} has only totals above row {self._source.row_number(batch.rows[marked.argmin()])}"
                ". Choose the data with --rows, or pass --totals keep if they are all data."
            )
        return ~marked

    def _lacks_label(self, batch: Batch, at: int) -> bool:
        assert self._label_column is not None
        others = range(1, min(len(batch) - 1, 20))
        blank = [not batch.cell(row, self._label_column).strip("-–—") for row in (at, *others)]
        return blank[0] and not any(blank[1:])

    def _is_borne_out(self) -> bool:
        """Each level of totals, and each margin of a cross table, sums all the data once."""
        rows = len(self._aside.rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            levels = np.round(self._aside.sums / self._sums)
            few = (levels == rows) | ((levels >= 1) & (levels < rows) & (rows <= _MOST_SHARE * levels * self._count))
            return bool((few & agree(self._aside.sums, levels * self._sums)).any())

    def _unmarked(self) -> tuple[IntArray, str]:
        """Rows that were read as data, but whose numbers show them to be totals; and how."""
        if len(rows := self._statistics()):
            return rows, "it sums up the rows above it"
        for (_, word), tally in self._worded.items():
            rows, rest = tally.rows, self._sums - tally.sums
            if not (0 < len(rows) <= _MOST_SHARE * (self._count - len(rows)) and rest.any()) or word in _STATISTICS:
                continue
            near = agree(tally.sums, rest) | ((rest % 1 != 0) & np.isclose(tally.sums, rest, rtol=_NEAR, atol=0))
            closes = names_total(word) and rows[-1] in self._rows[[0, -1]] and (tally.sums >= rest).all()
            if near.all() or (closes and (rest > 0).all()):
                return rows, f"it has {tally.label!r}, and such rows hold as much as all others"
        values, rows = self._kept, self._rows
        if self._count > len(rows):  # one row stands for all that were not kept
            values = np.insert(values, -1, self._sums - values.sum(axis=0), axis=0)
            rows = np.insert(rows, -1, -1)
        found = subtotals(values) if self._count == len(self._rows) else NONE
        found = found if len(found) else grand_total(values, self._unlabelled)
        return rows[found], "its numbers sum up other rows"

    def _statistics(self) -> IntArray:
        """The rows that close the table with its mean, its number of rows and the like."""
        named = {
            int(tally.rows[0]): word
            for (_, word), tally in self._worded.items()
            if word in _STATISTICS and len(tally.rows) == 1
        }
        is_data = ~np.isin(self._rows, list(named))
        body = len(is_data) - int(np.argmax(is_data[::-1]))
        for row, values in zip(self._rows[body:].tolist(), self._kept[body:], strict=True):
            expected = np.array([_STATISTICS[named[row]](column) for column in self._kept[:body].T])
            shown = np.isclose(values, expected, rtol=_NEAR, atol=0) | (values == np.round(expected, 1))
            if body > 1 and (self._count > len(self._rows) or (shown | (values == np.round(expected))).any()):
                return self._rows[body:]
        return NONE

    def _again(self, policy: str, known: IntArray) -> "Totals":
        return Totals(self._source, policy, self._values, self._has_numbers, self._label_column, known)

    def _doubt(self, rows: IntArray, sign: str) -> InputError:
        return InputError(
            f"{self._source.place(rows[0])} looks like a row of totals: {sign}. Pass --totals drop to leave out "
            f"{self._named(rows)}, or --totals keep if that is data."
        )

    def _named(self, rows: IntArray) -> str:
        shown = 8
        numbers = [*self._source.row_numbers(rows[:shown]).tolist(), *rows[shown:].tolist()]
        return f"row{'s' * (len(rows) > 1)} {listed(numbers, shown, last=' and ')}"
