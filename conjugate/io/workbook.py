"""Excel and OpenDocument workbooks, read by calamine."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from conjugate.data import listed
from conjugate.errors import InputError

from .batch import Batch, batch_rows, cell_text
from .cells import UNCALCULATED
from .formulas import formulas
from .header import header_row
from .source import HEAD_ROWS, Source, folded

MOST_BYTES = 200_000_000  # a sheet is held in memory whole
EVERY_SHEET = "*"  # no sheet can have this name


def sheets(path: Path, names: Sequence[str], wanted: Sequence[str]) -> Iterator["Sheet"]:
    """The sheets that are named, or else the one that has the columns."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is beyond the limit of {MOST_BYTES:,} bytes for a workbook. Save it as CSV.")
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in _choose(path, book, names, wanted):
                yield Sheet(path, book, name)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None


class Sheet(Source):
    """The stored values of one sheet. A cell with an error holds its code, as it would in a CSV file."""

    point_is_decimal = False  # this is about numbers that were stored as text

    def __init__(self, path: Path, book: CalamineWorkbook, name: str) -> None:
        merges = path.suffix.lower() != ".ods"  # calamine does not know them there
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        self._rows: list[list[object]] = [
            [cell.value if isinstance(cell, CellError) else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
        for formula in (found := formulas(path, name)):
            if not formula.has_value:
                self._put(formula.row, formula.column, UNCALCULATED)
        self.sums = [(formula.row, formula.column) for formula in found if formula.is_total]
        self.head = _texts(self._rows[:HEAD_ROWS])
        for (top, column), (bottom, right) in sheet.merged_cell_ranges if merges else ():
            label = "".join(map(cell_text, self._rows[top][column : column + 1])) if top < len(self._rows) else ""
            if column == right and label and isinstance(self._rows[top][column], str):
                for row in range(top + 1, min(bottom + 1, len(self._rows))):  # the label of several rows
                    self._put(row, column, label)
        self.name, self.sheet = f"{path}, sheet {name!r}", name
        self.size, self.width = len(self._rows), max(map(len, self._rows), default=0)
        for cells in self._rows:
            cells += [""] * (self.width - len(cells))

    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        step = batch_rows(len(positions))
        for start in range(header + 1, self.size, step):
            rows = self._rows[start : start + step]
            columns = {at: [row[at] for row in rows] for at in positions}
            yield Batch(
                np.arange(start, start + len(rows)),
                {at: pa.array(list(map(cell_text, cells)), pa.string()) for at, cells in columns.items()},
                {
                    at: np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], dtype=float)
                    for at, cells in columns.items()
                },
            )

    def content(self) -> BinaryIO:
        """The cells, since the bytes of a workbook change whenever it is saved."""
        return io.BytesIO("".join(f"{row}\n" for row in (self.sheet, *self._rows)).encode())

    def _put(self, row: int, column: int, text: str) -> None:
        self._rows += [[] for _ in range(row + 1 - len(self._rows))]
        cells = self._rows[row]
        cells += [""] * (column + 1 - len(cells))
        cells[column] = text


def _choose(path: Path, book: CalamineWorkbook, names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    present = {folded(each.name): each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
    if not present:
        raise InputError(f"{path} has no sheet of cells.")
    if wanted and EVERY_SHEET not in wanted:
        if absent := [name for name in wanted if folded(name) not in present]:
            raise InputError(f"{path} has no sheet {absent[0]!r}; --sheet must be one of {listed(present.values())}.")
        return [present[folded(name)] for name in wanted]
    if len(present) == 1:
        return list(present.values())
    heads = {
        name: _texts(book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD_ROWS))
        for name in present.values()
    }
    fitting = [name for name, head in heads.items() if header_row(head, names) is not None]
    if len(fitting) > 1 and not wanted:
        raise InputError(
            f"{path} has these columns on the sheets {listed(fitting)}. Choose with --sheet, which may repeat; or "
            f"read them all with --sheet '{EVERY_SHEET}'."
        )
    return fitting or [max(heads, key=lambda name: len(heads[name]))]


def _texts(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]
