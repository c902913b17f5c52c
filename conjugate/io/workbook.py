"""Excel and OpenDocument workbooks, read by calamine."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from conjugate.data.labels import listed

from .cells import cell_text
from .source import HEAD_ROWS, TAIL_ROWS, Batch, Source, folded, header_row

MOST_BYTES = 200_000_000  # a sheet is held in memory whole


class Workbook(Source):
    """The sheet that is named, or else the one that has the columns."""

    point_is_decimal = False  # this is about numbers that were stored as text

    def __init__(self, path: Path, names: Sequence[str], sheet: str | None) -> None:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"{path} is beyond the limit of {MOST_BYTES:,} bytes for a workbook. Save it as CSV.")
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                sheet = _choose(path, book, names, sheet)
                self._rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
        self.name, self.size = f"{path}, sheet {sheet!r}", len(self._rows)
        self.head = _texts(self._rows[:HEAD_ROWS])
        self._filled = [at for at, row in enumerate(self._rows) if any(map(cell_text, row))]
        self.tail = ["\t".join(map(cell_text, self._rows[at])) for at in self._filled[-TAIL_ROWS:]]

    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        rows = [at for at in self._filled if at > header]
        columns = [[self._rows[at][position] for at in rows] for position in positions]
        stored = [[cell if type(cell) in (int, float) else np.nan for cell in cells] for cells in columns]
        yield Batch(
            np.array(rows, dtype=np.intp),
            [pa.array(cells, pa.string()) for cells in _texts(columns)],
            dict(enumerate(np.array(stored, dtype=float))),
        )


def _choose(path: Path, book: CalamineWorkbook, names: Sequence[str], sheet: str | None) -> str:
    sheets = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    chosen = [name for name in sheets if sheet is None or folded(name) == folded(sheet)]
    if not chosen:
        raise ValueError(f"{path} has no sheet {sheet!r}; --sheet must be one of {listed(sheets)}.")
    if len(chosen) == 1:
        return chosen[0]
    heads = {
        name: _texts(book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD_ROWS))
        for name in chosen
    }
    fitting = [name for name, head in heads.items() if header_row(head, names) is not None]
    if len(fitting) > 1:
        raise ValueError(f"{path} has these columns on the sheets {listed(fitting)}. Choose one with --sheet.")
    return fitting[0] if fitting else max(heads, key=lambda name: len(heads[name]))


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]
