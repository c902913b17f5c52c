"""What every file format gives: its first and last rows as text, and then some of its columns in batches."""

import glob
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow.compute as pc

from conjugate.data.labels import listed
from conjugate.numerics import Array

from .arrow import Cells, select

HEAD_ROWS = 200  # the header must be among them
TAIL_ROWS = 3  # a row of totals is looked for among them
BATCH_ROWS = 1 << 17
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class ReadOptions:
    """What settles an ambiguous file. Each is the option of `conjugate fit` of the same name."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    footer: int | None = None


@dataclass(frozen=True)
class Batch:
    """Some rows of some columns.

    Attributes
    ----------
    rows : array of int
        Where each row stands among the source's rows, from 0.
    columns : list of Arrow arrays
        Text, or numbers where the format has typed columns. An empty cell is null or blank.
    stored : dict
        By column, where text and numbers can mix: the cells that were stored as numbers, and NaN for the rest.
    """

    rows: Array
    columns: list[Cells]
    stored: dict[int, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def text(self, column: int) -> Cells:
        """The cells of a column, without those that were stored as numbers."""
        cells = self.columns[column]
        return pc.if_else(np.isnan(self.stored[column]), cells, None) if column in self.stored else cells

    def __getitem__(self, which: Any) -> "Batch":
        """The rows of a slice or a mask."""
        columns = [cells[which] if isinstance(which, slice) else select(cells, which) for cells in self.columns]
        return Batch(self.rows[which], columns, {at: values[which] for at, values in self.stored.items()})


class Source(ABC):
    """One open file.

    Attributes
    ----------
    name : str
        How messages call it.
    head : list of list of str
        Its first rows, with the header among them.
    tail : list of str
        Its last rows that are not empty, each as a line; none where the format has no place for a footer.
    size : int
        About how many rows it has.
    point_is_decimal : bool
        Whether 1.234 can be taken for a decimal number without further evidence.
    """

    name: str
    head: list[list[str]]
    tail: Sequence[str] = ()
    size: int
    point_is_decimal = True

    @abstractmethod
    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        """These columns of the rows below the header, without rows that are wholly empty."""

    def row_number(self, row: int) -> int:
        """The number of a row as the user's editor or spreadsheet shows it."""
        return row + 1

    def locate(self, names: Sequence[str]) -> int:
        """The header: the first row that has all these names."""
        if (header := header_row(self.head, names)) is not None:
            return header
        if not any(map(any, self.head)):
            raise ValueError(f"{self.name} is empty; expected a header with {listed(names)}.")
        known = {folded(name) for name in names}
        lacking = [row for row in self.head if not known <= set(map(folded, row))]
        row = max(lacking, key=lambda row: (len(known & set(map(folded, row))), _words(row)), default=[])
        absent = next(name for name in names if folded(name) not in map(folded, row))
        spelling = {folded(cell): cell for cell in row if cell}
        near = [spelling[name] for name in get_close_matches(folded(absent), spelling)]
        hint = f"Nearest: {listed(near)}." if near else f"Its columns are {listed(spelling.values(), 30)}."
        raise ValueError(f"{self.name} has no column {absent!r}. {hint}")

    def position(self, header: int, name: str) -> int | None:
        """Which column has this name. Letter case counts only where it tells two columns apart."""
        row = self.head[header]
        found = [at for at, cell in enumerate(row) if cell == name.strip()]
        found = found or [at for at, cell in enumerate(row) if folded(cell) == folded(name)]
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None


def header_row(head: Sequence[Sequence[str]], names: Sequence[str]) -> int | None:
    """The first row that has all these names. One with nothing else may be a title over the true header."""
    wanted = {folded(name) for name in names}
    rows = [list(map(folded, row)) for row in head]
    found = [at for at, row in enumerate(rows) if wanted <= set(row) and not _is_data(rows, at, wanted)]
    if len(found) > 1 and sum(map(bool, head[found[0]])) == 1 < _words(head[found[1]]):
        return found[1]
    return found[0] if found else None


def _is_data(rows: Sequence[list[str]], at: int, names: set[str]) -> bool:
    """A mistaken name may be one of the values, such as H or 1; the rows above it must not pass for a title."""
    row = rows[at]
    repeats = min(sum(other[row.index(name)] == name for other in rows) for name in names)
    below_header = any(sum(map(bool, above)) >= sum(map(bool, row)) for above in rows[:at])
    return repeats > 2 or (below_header and any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in row))


def _words(row: Sequence[str]) -> int:
    return sum(cell[:1].isalpha() for cell in row)


def folded(text: str) -> str:
    """Text without what people do not see as a difference: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def batch_rows(columns: int) -> int:
    """How many rows to take at a time, so that wide tables need no more memory than narrow ones."""
    return max(1024, min(BATCH_ROWS, _BATCH_CELLS // columns))


def connect() -> duckdb.DuckDBPyConnection:
    """A connection of its own to the one database, which takes 20 ms to open."""
    connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """A DuckDB that fetches no extension, writes no file, and keeps nothing of what it has read."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )
    # Each thread holds buffers, and more than a few outrun the update.
    connection.execute("SET threads = least(current_setting('threads'), 4)")
    return connection


def literal(text: str) -> str:
    """Text as an SQL constant. A query with bound parameters would be read whole instead of streamed."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, never for a pattern or an address."""
    return literal(glob.escape(str(path.absolute())))
