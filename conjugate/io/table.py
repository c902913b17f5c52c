"""The rows of one table, among the empty rows, comments, notes and other tables of a file."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, dropwhile, islice, takewhile

import numpy as np
import pyarrow.compute as pc

from conjugate.errors import InputError
from conjugate.numerics import BoolArray

from .arrow import bytes_of, is_text, matches
from .batch import Batch, marking_last, without_last
from .cells import ERROR_CODE, MISSING, NOT_AVAILABLE
from .columns import Field
from .header import NUMBER_LIKE, count_filled, has_names, is_number_like, locate, position
from .notes import COMMENT, Notes, first_cell, is_marked
from .source import IrregularError, ReadOptions, Source, folded
from .widths import Widths
from .words import total_word

THOROUGH_CELLS = 1 << 19  # a table of no more cells is always read with all its columns

_SAMPLE_ROWS = 50  # show what the table's rows are like
_NOTE_ROWS = 500  # notes are known as such if they begin no further from the end
_VALUE_LIKE = rf"{NUMBER_LIKE}|{ERROR_CODE}|^\s*({'|'.join(filter(None, MISSING))})\s*$"


class Table:
    """The table of a source that has these `names` in its header, and the `positions` of those fields that it has.

    Attributes
    ----------
    remarks : list of str
        What was left out below the table, for the user.
    """

    def __init__(self, source: Source, names: Sequence[str], fields: Sequence[Field], options: ReadOptions) -> None:
        self.source, self._names, self._options = source, names, options
        self._header = locate(source, names, options.rows)
        self._titles = source.head[self._header]
        found = {field: position(source, self._header, field.column) for field in fields}
        self.positions = {field: at for field, at in found.items() if at is not None}
        self.remarks: list[str] = []
        self._extent = max(at for at, name in enumerate(self._titles) if name) + 1
        self._least_filled = min(2, count_filled(self._titles))
        below = dropwhile(lambda row: not any(row), source.head[self._header + 1 :])
        self._sample = list(islice(takewhile(lambda row: count_filled(row) >= self._least_filled, below), _SAMPLE_ROWS))
        self._numeric = [at for at in range(self._extent) if _mostly_numbers(self._sample, at)]
        self._notes = Notes(self._sample, *_data_columns(self.positions))
        self._final_row: int | None = None

    @property
    def label_column(self) -> int | None:
        """The first column, if it names the rows and holds none of the fit's values."""
        first = next(at for at, name in enumerate(self._titles) if name)
        first = 0 if any(row[0] for row in self._sample) else first
        return None if first in (*self._notes.numbers, *self._notes.outcomes) else first

    def is_large_and_plain(self) -> bool:
        """Whether to try `plain_batches`: a spreadsheet's layout would show in the first or the last rows."""
        source = self.source
        if source.size * self._extent <= THOROUGH_CELLS or source.sheet or self._options.rows:
            return False
        return not (source.free_form and any(map(self._is_odd, self._ends)))

    def plain_batches(self) -> Iterator[Batch]:
        """The fit's columns and any that speak of totals, in parallel; `IrregularError` where others are needed."""
        worded = {at for row in self._ends for at, cell in enumerate(row[: self._extent]) if total_word(cell)}
        positions = sorted({*self.positions.values(), *worded})
        ends = [row for row in self._ends if len(row) >= self._extent]
        if not all(row[0].strip("-–—") and any(row[at] for at in positions) for row in ends):
            positions = sorted({0, *positions})  # tells a total, or a row of missing values, from the others
        for batch in without_last(self.source.plain_batches(self._header, positions), self._options.footer or 0):
            if self.source.free_form and (_has_empty_row(batch) or self._may_repeat_header(batch)):
                raise IrregularError
            yield self._with_na(batch)

    def batches(self) -> Iterator[Batch]:
        """All columns of the table's rows."""
        width = self.source.width if self.source.separator else self._extent  # a sheet may have more beside the table
        batches = map(self._with_na, self.source.batches(self._header, range(width)))
        if not self.source.free_form:
            yield from without_last(batches, self._options.footer or 0)
            return
        self.remarks = []
        filled = (batch[batch.filled.any(axis=0)] for batch in self._in_range(batches))
        marked = marking_last(without_last(filled, self._options.footer or 0), _NOTE_ROWS)
        for batch, is_last in marked:
            if is_last and not (self._options.footer or self._options.rows):
                self._final_row = int(batch.rows[-1])
            end = self._end(batch, is_last)
            body = batch[:end] if end < len(batch) else batch
            yield body[~self._repeated_headers(body) & ~self._comments(body)]
            if end < len(batch):
                self._pass_over(chain([batch[end:]], (rest for rest, _ in marked)))

    def widths(self) -> Widths:
        """A check for the rows of `batches`."""
        used = list(self.positions.values())
        return Widths(self.source, self._titles, self._sample, used, self._numeric, self._options.ragged)

    @property
    def final_row(self) -> int | None:
        """The last row of the file, once `batches` has reached it."""
        return self._final_row

    @cached_property
    def _ends(self) -> list[Sequence[str]]:
        tail = [row for row in self.source.tail() if any(row)]
        head = self.source.head[self._header + 1 : self._header + _NOTE_ROWS]
        return [row for row in (*head, *tail[: len(tail) - (self._options.footer or 0)][-_NOTE_ROWS:]) if any(row)]

    def _is_odd(self, row: Sequence[str]) -> bool:
        return count_filled(row) < self._least_filled or self._notes.stands_out(row[0])

    def _with_na(self, batch: Batch) -> Batch:
        if not self._options.na:
            return batch
        pattern = rf"(?i)^\s*({'|'.join(re.escape(text.strip()) for text in self._options.na if text)})\s*$"
        columns, stored = dict(batch.columns), dict(batch.stored)
        for at in self.positions.values():
            text = columns[at] if is_text(columns[at]) else columns[at].cast("string")
            if (named := matches(text, pattern)).any():
                columns[at] = pc.if_else(named, NOT_AVAILABLE if is_text(columns[at]) else None, columns[at])
                stored |= {at: np.where(named, np.nan, stored[at])} if at in stored else {}
        return replace(batch, columns=columns, stored=stored)

    def _in_range(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        rows = self._options.rows
        for batch in filter(len, batches):
            if rows is None:
                yield batch
                continue
            numbers = self.source.row_numbers(batch.rows)
            yield batch[(rows.start <= numbers) & (numbers < rows.stop)]
            if numbers[-1] >= rows.stop:
                return

    def _may_repeat_header(self, batch: Batch) -> bool:
        """Any other column's name would fail to be read as a value."""
        labels = [at for field, at in self.positions.items() if field.kind == "label"]
        return len(labels) == len(self.positions) and bool(_spelt(batch, labels[0], self._titles[labels[0]]).any())

    def _headers(self, batch: Batch) -> list[int]:
        """The rows that name all the columns, in any order."""
        named = np.any([_spelt(batch, at, self._names[0]) for at in batch.columns], axis=0)
        lines = ((at, batch.line(at)) for at in np.flatnonzero(named).tolist())
        return [at for at, line in lines if has_names(line, self._names)]

    def _repeated_headers(self, batch: Batch) -> BoolArray:
        """Files that were joined repeat their header, and so do the pages of a printout."""
        repeated = np.zeros(len(batch), dtype=bool)
        if self._least_filled > 1 or self._numeric:
            repeated[[at for at in self._headers(batch) if self._is_own_header(batch.line(at))]] = True
        return repeated

    def _is_own_header(self, line: Sequence[str]) -> bool:
        return list(map(folded, line[: self._extent])) == list(map(folded, self._titles[: self._extent]))

    def _comments(self, batch: Batch) -> BoolArray:
        comments = matches(batch.columns[0], COMMENT)
        for at in np.flatnonzero(comments).tolist():
            comments[at] = self._notes.may_be_note(batch.line(at)) and not self._after_gap(batch, at)
        return comments

    def _after_gap(self, batch: Batch, at: int) -> bool:
        return at > 0 and bool(np.diff(self.source.row_numbers(batch.rows[at - 1 : at + 1]))[0] > 1)

    def _end(self, batch: Batch, is_last: bool) -> int:
        """Where the table ends: at the notes that close the file, or before another table."""
        end = self._notes_above(batch, len(batch)) if is_last else len(batch)
        starts = self._table_starts(batch[:end], is_last)
        if starts:
            end = self._notes_above(batch, starts[0])
            self._refuse_second_table(batch[end:], self.source.row_number(batch.rows[max(end - 1, 0)]))
            self._refuse_unclear_start(batch, starts[0], end)
        if (is_last or starts) and end and self._options.footer is None and not self._options.rows:
            self._refuse_doubtful_note(batch, end - 1)
        return end

    def _notes_above(self, batch: Batch, end: int) -> int:
        """The first of the notes that end above this row."""
        rows = range(end - 1, max(end - _NOTE_ROWS, 0) - 1, -1)
        notes = reversed(list(takewhile(lambda at: self._notes.may_be_note(batch.line(at)), rows)))
        return next((at for at in notes if self._notes.begins_notes(batch.line(at), self._after_gap(batch, at))), end)

    def _table_starts(self, batch: Batch, is_last: bool) -> list[int]:
        """The rows that stand apart from those above, and have words where the table has values."""
        count = batch.filled.sum(axis=0)
        titled = np.append(False, count[:-1] < self._least_filled)[: len(batch)]
        unlike = titled | batch.filled[self._numeric].any(axis=0)
        if self.source.separator:
            unlike |= batch.widths != len(self._titles)
        unlike &= count >= self._least_filled
        for at in self._numeric:
            unlike[unlike] = ~matches(batch[unlike].columns[at], _VALUE_LIKE)
        unlike[-1:] &= not (is_last and self._notes.numbers)  # with no rows below it, it is a bad value
        rows = np.array(sorted({*np.flatnonzero(unlike).tolist(), *self._headers(batch)} - {0}), dtype=np.intp)
        if not len(rows):
            return []
        gaps = np.append(False, np.diff(self.source.row_numbers(batch.rows[: rows[-1] + 1])) > 1)
        apart = gaps[rows] | (titled[rows] & (bool(self._numeric) | gaps[rows - 1]))
        return [at for at in rows[apart].tolist() if unlike[at] or self._is_own_header(batch.line(at))]

    def _refuse_unclear_start(self, batch: Batch, start: int, end: int) -> None:
        """A row of words after a gap may be bad data. It is surely a header below a comment, or with other cells."""
        if self._numeric and any(is_marked(first_cell(batch.line(at))) for at in range(end, start)):
            return
        if self._numeric and self.source.separator and start + 1 < len(batch):
            width, below = batch.widths[start], batch.line(start + 1)
            other_kind = is_number_like(below[0]) != (0 in self._numeric) or width > len(self._titles)
            if len(self._titles) != width == batch.widths[start + 1] and other_kind:
                return
        last = self.source.row_number(batch.rows[max(end - 1, 0)])
        raise InputError(
            f"{self.source.place(batch.rows[start])} begins with {first_cell(batch.line(start))[:80]!r} and seems to "
            f"be the header of another table. Pass --rows {self._header + 1}-{last} to read the first table alone; "
            "or, if the row is data, mend its values or remove the gap above it."
        )

    def _refuse_doubtful_note(self, batch: Batch, at: int) -> None:
        line = batch.line(at)
        cell = first_cell(line)
        suspect = (is_marked(cell) or count_filled(line) == 1) and self._notes.has_data(line) and not total_word(cell)
        if suspect and self._notes.is_doubtful(line, self._after_gap(batch, at)):
            raise InputError(
                f"{self.source.place(batch.rows[at])} begins with {cell[:80]!r}, which looks like a note. Pass "
                f"--footer {len(batch) - at} to leave it out, or --footer 0 if it is data."
            )

    def _refuse_second_table(self, rest: Batch, last: int) -> None:
        for at in self._headers(rest):
            raise InputError(
                f"{self.source.name} has several tables with these columns, in rows {self._header + 1} and "
                f"{self.source.row_number(rest.rows[at])}. Choose one with --rows, such as --rows "
                f"{self._header + 1}-{last}."
            )

    def _pass_over(self, rest: Iterator[Batch]) -> None:
        first = next(rest)
        for batch in rest:
            self._refuse_second_table(batch, self.source.row_number(first.rows[0]) - 1)
        self.remarks.append(
            f"{self.source.place(first.rows[0])}: the table ends above {first_cell(first.line(0))[:40]!r}, and the "
            "rest was left out."
        )


def _data_columns(positions: Mapping[Field, int]) -> tuple[list[int], list[int], list[int]]:
    """The positions of numbers, of outcomes and of categories."""
    return (
        [at for field, at in positions.items() if field.is_numeric],
        [at for field, at in positions.items() if field.kind == "outcome"],
        [at for field, at in positions.items() if field.kind == "label" and field.argument != "by"],
    )


def _mostly_numbers(rows: Sequence[Sequence[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return 2 * sum(map(is_number_like, cells)) >= len(cells) > 0


def _has_empty_row(batch: Batch) -> bool:
    return not batch.filled.any(axis=0).all()


def _spelt(batch: Batch, column: int, name: str) -> BoolArray:
    """Where the cells of a column are this name."""
    if any(map(str.isalpha, name)) and bytes_of(batch.columns[column]).max(initial=0) < ord("A"):
        return np.zeros(len(batch), dtype=bool)
    distinct, which = batch.coded(column)
    words = r"\s+".join(map(re.escape, name.split()))
    return matches(distinct, rf"^[\s\x{{feff}}]*{words}\s*$")[which]
