"""Telling the notes below a table from its last rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .cells import ERROR_CODE, MISSING
from .header import count_filled, is_number_like
from .source import Lines, folded

COMMENT = r"^\s*#([-#= ]|$)"

_LEAD_IN = re.compile(
    r"(data )?(sources?|(foot)?notes?|quellen?|hinweise?|anmerkung(en)?|fuentes?|notas?|fonte|bron|källa|źródło)\s?:"
    r"|(generated|exported|downloaded|created|last updated)( on| at| by|:)|©|copyright ",
    re.IGNORECASE,
)
_MARKED = re.compile(r"#([-#= ]|$)|[*†‡]|[-=_`]{3}|\(?\d\d?[.)] \D|\(\d+ rows?\)|[^\W\d][\w ]*: ")
_FEWEST_WORDS = 3  # of a sentence


def is_marked(cell: str) -> bool:
    """Whether a cell begins as notes do: with a sign, a number in a list, or a word and a colon."""
    return bool(_LEAD_IN.match(cell) or _MARKED.match(cell))


def first_cell(row: Sequence[str]) -> str:
    """The first cell that is not empty."""
    return next(filter(None, row), "")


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
            any(is_number_like(row[at]) or re.match(ERROR_CODE, row[at]) for at in self.numbers)
            or any(row[at] and not (is_marked(row[at]) or " " in row[at]) for at in self.outcomes)
            or any(row[at] for at in self.categories)
        )

    def may_be_note(self, row: Sequence[str]) -> bool:
        """Whether the row has no data, and is one cell of words or begins as notes do."""
        cell = first_cell(row)
        if self.has_data(row) or folded(cell) in MISSING or re.match(ERROR_CODE, cell):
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
