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
from .cells import MISSING, VALUE_LIKE, count_filled, first_cell, folded, is_error, is_number_like
from .header import has_names
from .source import Lines, Source
from .words import total_word

COMMENT = r"^\s*#([-#= ]|$)"

_LEAD_IN = re.compile(
    r"(data )?(sources?|(foot)?notes?|quellen?|hinweise?|anmerkung(en)?|fuentes?|notas?|fonte|bron|källa|źródło)\s?:"
    r"|(generated|exported|downloaded|created|last updated)( on| at| by|:)|©|copyright ",
    re.IGNORECASE,
)
_MARKED = re.compile(r"#([-#= ]|$)|[*†‡]|[-=_`]{3}|\(?\d\d?[.)] \D|\(\d+ rows?\)|[^\W\d][\w ]*: ")
_FEWEST_WORDS = 3  # of a sentence
NOTE_ROWS = 500  # notes are known as such if they begin no further from the end


def is_marked(cell: str) -> bool:
    """Whether a cell begins as notes do: with a sign, a number in a list, or a word and a colon."""
    return bool(_LEAD_IN.match(cell) or _MARKED.match(cell))


@dataclass(frozen=True)
class Notes:
    """Knows a note by how it differs from the `sample`, which are the table's first rows.

    `numbers`, `outcomes` and `categories` are the positions of the columns that hold the data of the fit.
    """

    sample: Lines
    numbers: Sequence[int]
    outcomes: Sequence[int]
    categories: Sequence[int]

    def has_data(self, row: Sequence[str]) -> bool:
        """Whether the row has something that the fit would count, or an error in place of it."""
        return (
            any(is_number_like(row[at]) or is_error(row[at]) for at in self.numbers)
            or any(row[at] and not (is_marked(row[at]) or " " in row[at]) for at in self.outcomes)
            or any(row[at] for at in self.categories)
        )

    def may_be_note(self, row: Sequence[str]) -> bool:
        """Whether the row has no data, and is one cell of words or begins as notes do."""
        cell = first_cell(row)
        if self.has_data(row) or folded(cell) in MISSING or is_error(cell):
            return False
        return self.stands_out(cell) or (count_filled(row) == 1 and len(row) > 1 and not is_number_like(cell))

    def begins_notes(self, row: Sequence[str]) -> bool:
        """Whether a row that may be a note is surely no label whose values are missing."""
        return self.stands_out(first_cell(row)) or self._is_sentence(first_cell(row))

    def is_doubtful(self, row: Sequence[str], after_gap: bool) -> bool:
        """Whether a row with data reads like a note, as "Source: Census, 2020" does."""
        cell = first_cell(row)
        if count_filled(row) == 1 and (self.stands_out(cell) or (after_gap and self._is_sentence(cell))):
            return True
        return self.stands_out(cell) and bool(after_gap or _LEAD_IN.match(cell) or re.match(COMMENT, cell))

    def stands_out(self, cell: str) -> bool:
        """Whether a first cell begins as notes do, and as the table's labels do not."""
        return is_marked(cell) and not any(is_marked(first_cell(row)) for row in self.sample[:1])

    def _is_sentence(self, cell: str) -> bool:
        labels = {first_cell(row) for row in self.sample} - {cell}
        return len(cell.split()) >= max([_FEWEST_WORDS, *(len(label.split()) + 1 for label in labels)])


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
                unlike[unlike] = ~matches(select(batch.columns[at], unlike), VALUE_LIKE)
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


def spelt(batch: Batch, column: int, name: str) -> BoolArray:
    """Where the cells of a column are this name."""
    if any(map(str.isalpha, name)) and not has_letters(batch.columns[column]):
        return np.zeros(len(batch), dtype=bool)
    distinct, which = batch.coded(column)
    words = r"\s+".join(map(re.escape, name.split()))
    return matches(distinct, rf"^[\s\x{{feff}}]*{words}\s*$")[which]
