"""Some rows of some columns of a file, on their way from cells to values."""

import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugate.numerics import Array, BoolArray, IntArray

from .arrow import Cells, is_blank, select, to_indices, to_mask

BATCH_ROWS = 1 << 17
_BATCH_CELLS = 1 << 20


def batch_rows(columns: int) -> int:
    """How many rows to take at a time, so that wide tables need no more memory than narrow ones."""
    return max(1024, min(BATCH_ROWS, _BATCH_CELLS // columns))


def cell_text(value: object) -> str:
    """A cell as it would be typed, without stray spaces."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text.strip())  # é is one letter or two, by the system that saved it


@dataclass(frozen=True)
class Batch:
    """Rows in the order of the file.

    Attributes
    ----------
    rows : array of int
        Where each row stands among the source's rows. `Source.row_numbers` gives the numbers that users see.
    columns : dict of Arrow arrays
        By position: text, or numbers where the format has typed columns. A cell that a short line lacks is null.
    stored : dict
        By position, where text and numbers can mix: the cells that were stored as numbers, and NaN for the rest.
    """

    rows: IntArray
    columns: dict[int, Cells]
    stored: dict[int, Array] = field(default_factory=dict)
    _coded: dict[int, tuple[Cells, IntArray]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | BoolArray) -> "Batch":
        """The rows of a slice or a mask."""
        if not isinstance(which, slice) and which.all():
            return self
        columns = {
            at: cells[which] if isinstance(which, slice) else select(cells, which) for at, cells in self.columns.items()
        }
        return Batch(self.rows[which], columns, {at: values[which] for at, values in self.stored.items()})

    def __add__(self, other: "Batch") -> "Batch":
        columns = {at: pa.concat_arrays([cells, other.columns[at]]) for at, cells in self.columns.items()}
        stored = {at: np.append(values, other.stored[at]) for at, values in self.stored.items()}
        return Batch(np.append(self.rows, other.rows), columns, stored)

    def cell(self, row: int, column: int) -> str:
        """One cell as text."""
        return cell_text(self.columns[column][row].as_py())

    def line(self, row: int) -> list[str]:
        """The cells of one row as text."""
        return [self.cell(row, column) for column in self.columns]

    def texts(self, column: int) -> list[str]:
        """The cells of one column as text."""
        return list(map(cell_text, self.columns[column].to_pylist()))

    def unstored(self, column: int) -> Cells:
        """The cells of a column, without those that were stored as numbers."""
        cells = self.columns[column]
        return pc.if_else(np.isnan(self.stored[column]), cells, None) if column in self.stored else cells

    def coded(self, column: int) -> tuple[Cells, IntArray]:
        """The distinct cells of a column as they first came, and which of them each row has."""
        if column not in self._coded:
            coded = self.columns[column].dictionary_encode(null_encoding="encode")
            self._coded[column] = coded.dictionary, to_indices(coded.indices)
        return self._coded[column]

    @cached_property
    def filled(self) -> BoolArray:
        """Which cells are not blank: columns by rows."""
        return ~np.array([is_blank(cells) for cells in self.columns.values()])

    @cached_property
    def widths(self) -> IntArray:
        """How many cells each line of a text file has, with the empty ones."""
        return np.array([to_mask(cells.is_valid()) for cells in self.columns.values()], dtype=np.intp).sum(axis=0)


def rows_from(batches: Iterable[Batch], first: int) -> Iterator[Batch]:
    """Those of consecutive rows that do not come before this one."""
    return filter(len, (batch[max(0, first - int(batch.rows[0])) :] for batch in batches))


def without_last(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """All but so many rows at the end."""
    held: deque[Batch] = deque()
    for batch in batches:
        held.append(batch)
        while held and sum(map(len, held)) - len(held[0]) >= rows:
            yield held.popleft()
    if held:
        yield held[0][: max(0, sum(map(len, held)) - rows)]


def marking_last(batches: Iterable[Batch], least: int) -> Iterator[tuple[Batch, bool]]:
    """Each batch, and whether it is the last. One of fewer than `least` rows joins the one before it."""
    held = None
    for batch in filter(len, batches):
        if held is not None and len(batch) >= least:
            yield held, False
            held = None
        held = batch if held is None else held + batch
    if held is not None:
        yield held, True
