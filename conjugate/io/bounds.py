"""Where a table ends: at the notes that close the file, or above the next table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from conjugate.errors import InputError
from conjugate.numerics import BoolArray

from .arrow import bytes_of, has_letters, matches, select
from .batch import Batch
from .cells import ERROR_CODE, MISSING
from .header import NUMBER_LIKE, count_filled, has_names, is_number_like
from .notes import COMMENT, Notes, first_cell, is_marked
from .source import Source, folded
from .words import total_word

NOTE_ROWS = 500  # notes are known as such if they begin no further from the end

_VALUE_LIKE = rf"{NUMBER_LIKE}|{ERROR_CODE}|^\s*({'|'.join(filter(None, MISSING))})\s*$"


@dataclass(frozen=True)
class Bounds:
    """Tells a table's own rows from the others, in batches that have all columns and no empty rows.

    Attributes
    ----------
    names : list of str
        What a header must have.
    numeric : list of int
        The columns in which the table's first rows have numbers.
    """

    source: Source
    header: int
    names: Sequence[str]
    numeric: list[int]
    notes: Notes

    def end(self, batch: Batch, is_last: bool, may_doubt: bool) -> int:
        """The first row that is not the table's. `may_doubt` refuses a last row that may be data or a note."""
        end = self._notes_above(batch, len(batch)) if is_last else len(batch)
        starts = self._table_starts(batch[:end], is_last)
        if starts:
            end = self._notes_above(batch, starts[0])
            if end == starts[0] and not self._after_gap(batch, end) and self._after_gap(batch, end - 1):
                end -= 1  # the title of the next table
            self.refuse_second_table(batch[end:], batch.rows[max(end - 1, 0)])
            self._refuse_unclear_start(batch, starts[0], end)
        if (is_last or starts) and end and may_doubt:
            self._refuse_doubtful_note(batch, end - 1)
        return end

    def interruptions(self, batch: Batch) -> BoolArray:
        """Comments; and the header again, as in files that were joined and on the pages of a printout."""
        first = batch.columns[0]
        found = matches(first, COMMENT) if ord("#") in bytes_of(first) else np.zeros(len(batch), dtype=bool)
        for at in np.flatnonzero(found).tolist():
            found[at] = self.notes.may_be_note(batch.line(at)) and not self._after_gap(batch, at)
        if count_filled(self._titles) > 1 or self.numeric:  # a single word may be a label
            found[[at for at in self._headers(batch) if self._is_own_header(batch.line(at))]] = True
        return found

    def refuse_second_table(self, rest: Batch, last: int) -> None:
        """Refuse if the rows below the table, whose last is `last`, have another header with the names."""
        for at in self._headers(rest):
            raise InputError(
                f"{self.source.name} has several tables with these columns, in rows {self.header + 1} and "
                f"{self.source.row_number(rest.rows[at])}. Choose one with --rows, such as --rows "
                f"{self.header + 1}-{self.source.row_number(last)}."
            )

    @property
    def _titles(self) -> list[str]:
        return self.source.head[self.header]

    def _headers(self, batch: Batch) -> list[int]:
        """The rows that name all the columns, in any order."""
        named = np.any([spelt(batch, at, self.names[0]) for at in batch.columns], axis=0)
        lines = ((at, batch.line(at)) for at in np.flatnonzero(named).tolist())
        return [at for at, line in lines if has_names(line, self.names)]

    def _is_own_header(self, line: Sequence[str]) -> bool:
        return all(folded(cell) == folded(title) for cell, title in zip(line, self._titles, strict=False))

    def _after_gap(self, batch: Batch, at: int) -> bool:
        return at > 0 and bool(np.diff(self.source.row_numbers(batch.rows[at - 1 : at + 1]))[0] > 1)

    def _notes_above(self, batch: Batch, end: int) -> int:
        """The first of the notes that end above this row."""
        rows = range(end - 1, max(end - NOTE_ROWS, 0) - 1, -1)
        notes = reversed(list(takewhile(lambda at: self.notes.may_be_note(batch.line(at)), rows)))
        return next((at for at in notes if self.notes.begins_notes(batch.line(at)) or self._after_gap(batch, at)), end)

    def _table_starts(self, batch: Batch, is_last: bool) -> list[int]:
        """The rows that stand apart from those above, and have words where the table has values."""
        count, least = batch.filled.sum(axis=0), min(2, count_filled(self._titles))
        titled = np.append(False, count[:-1] < least)[: len(batch)]
        unlike = titled | batch.filled[self.numeric].any(axis=0)
        if self.source.separator:
            unlike |= batch.widths != len(self._titles)
        unlike &= count >= least
        for at in self.numeric:
            if has_letters(batch.columns[at]):
                unlike[unlike] = ~matches(select(batch.columns[at], unlike), _VALUE_LIKE)
            else:
                unlike &= ~batch.filled[at]
        unlike[-1:] &= not (is_last and self.notes.numbers)  # with no rows below it, it is a bad value
        rows = np.array(sorted({*np.flatnonzero(unlike).tolist(), *self._headers(batch)} - {0}), dtype=np.intp)
        if not len(rows):
            return []
        gaps = np.append(False, np.diff(self.source.row_numbers(batch.rows[: rows[-1] + 1])) > 1)
        apart = gaps[rows] | (titled[rows] & (bool(self.numeric) | gaps[rows - 1]))
        return [at for at in rows[apart].tolist() if unlike[at] or self._is_own_header(batch.line(at))]

    def _refuse_unclear_start(self, batch: Batch, start: int, end: int) -> None:
        """A row of words after a gap may be bad data. It is surely a header below a comment, or with other cells."""
        if self.numeric and any(is_marked(first_cell(batch.line(at))) for at in range(end, start)):
            return
        if self.numeric and self.source.separator and start + 1 < len(batch):
            width, below = batch.widths[start], batch.line(start + 1)
            other_kind = is_number_like(below[0]) != (0 in self.numeric) or width > len(self._titles)
            if len(self._titles) != width == batch.widths[start + 1] and other_kind:
                return
        last = self.source.row_number(batch.rows[max(end - 1, 0)])
        raise InputError(
            f"{self.source.place(batch.rows[start])} begins with {first_cell(batch.line(start))[:80]!r} and seems to "
            f"be the header of another table. Pass --rows {self.header + 1}-{last} to read the first table alone; "
            "or, if the row is data, mend its values or remove the gap above it."
        )

    def _refuse_doubtful_note(self, batch: Batch, at: int) -> None:
        line = batch.line(at)
        cell = first_cell(line)
        suspect = (is_marked(cell) or count_filled(line) == 1) and self.notes.has_data(line) and not total_word(cell)
        if suspect and self.notes.is_doubtful(line, self._after_gap(batch, at)):
            raise InputError(
                f"{self.source.place(batch.rows[at])} begins with {cell[:80]!r}, which looks like a note. Pass "
                f"--footer {len(batch) - at} to leave it out, or --footer 0 if it is data."
            )


def is_value_like(cell: str) -> bool:
    """Whether a cell holds a number, or what stands in for one."""
    return bool(re.match(_VALUE_LIKE, cell, re.IGNORECASE))


def spelt(batch: Batch, column: int, name: str) -> BoolArray:
    """Where the cells of a column are this name."""
    if any(map(str.isalpha, name)) and not has_letters(batch.columns[column]):
        return np.zeros(len(batch), dtype=bool)
    distinct, which = batch.coded(column)
    words = r"\s+".join(map(re.escape, name.split()))
    return matches(distinct, rf"^[\s\x{{feff}}]*{words}\s*$")[which]
