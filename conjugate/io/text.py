"""CSV, TSV and the like, read by DuckDB with every cell as text."""

import csv
import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from .arrow import is_blank
from .source import (
    HEAD_ROWS,
    TAIL_ROWS,
    Batch,
    ReadOptions,
    Source,
    batch_rows,
    connect,
    folded,
    literal,
    path_literal,
)

MOST_LINE_BYTES = 2_000_000  # DuckDB's own limit
IN_PLACE_BYTES = 1 << 25  # larger files are read where they lie, as UTF-8 with one kind of line end

_DIALECT = "header = false, quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 22


class Text(Source):
    """A text file, or standard input if `path` is None. `folder` takes temporary files."""

    def __init__(self, path: Path | None, names: Sequence[str], options: ReadOptions, folder: Path) -> None:
        self.name = "standard input" if path is None else str(path)
        self._path = self._as_utf8(path, options.encoding, folder / "rows.csv")
        length = self._path.stat().st_size
        with self._path.open("rb") as file:
            first = file.read(_SAMPLE_BYTES).splitlines()
            file.seek(max(0, length - _SAMPLE_BYTES))
            last = [line for line in file.read().splitlines()[-HEAD_ROWS:] if line.strip(b' \t,;|"')]
        lines = [line.decode("utf-8-sig", "replace") for line in first[:HEAD_ROWS]]
        if any("\0" in line for line in lines):
            raise self._not_text(options.encoding)
        self.size = len(first) * max(length, _SAMPLE_BYTES) // _SAMPLE_BYTES
        self.tail = [line.decode("utf-8-sig", "replace") for line in last[-TAIL_ROWS:]]
        try:
            self._separator = options.separator or _sniff(lines, names, folder / "header.csv")
            self._width = max((line.count(self._separator) for line in lines), default=0) + 2
            with connect() as database:
                rows = database.sql(f"{self._scan(range(self._width), False)} LIMIT {HEAD_ROWS}").fetchall()
        except duckdb.Error as error:
            raise self._unreadable(error) from None
        self.head = [[(cell or "").strip() for cell in row] for row in rows]
        self.point_is_decimal = self._separator in (",", _NO_SEPARATOR)

    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        beyond = max(at for at, name in enumerate(self.head[header]) if name) + 1
        for batch in self._filled(header + 1, [*positions, beyond]):
            *columns, extra = batch.columns
            if extra.null_count < len(extra) and not (blank := is_blank(extra)).all():
                at = int(np.argmin(blank))
                raise ValueError(
                    f"{self.name}, row {self.row_number(batch.rows[at])} has more cells than the header has names: "
                    f"{extra[at].as_py()!r} is left over. Put quotes around values that hold the separator, such "
                    "as decimal commas; name every column; or pass --separator."
                )
            yield Batch(batch.rows, columns)

    def row_number(self, row: int) -> int:
        """DuckDB passes over empty lines without counting them."""
        csv.field_size_limit(MOST_LINE_BYTES)
        with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            records = enumerate(csv.reader(file, delimiter=self._separator), 1)
            return next(islice((number for number, cells in records if cells), row, None), row + 1)

    def _filled(self, start: int, positions: Sequence[int]) -> Iterator[Batch]:
        """The rows from `start` that are not wholly empty.

        Reading only the wanted columns, in parallel, is much faster. It serves until a row has nothing in them,
        or a cell has a line break, which DuckDB cannot take in parallel.
        """
        try:
            try:
                for batch in self._stream(start, positions, parallel=True):
                    if _empty_rows(batch).any():
                        break
                    yield batch
                    start = int(batch.rows[-1]) + 1
                else:
                    return
            except (duckdb.Error, OSError) as error:
                if "parallel" not in str(error).partition("\n\n")[0]:
                    raise
            for batch in self._stream(start, range(self._width), parallel=False):
                yield Batch(batch.rows, [batch.columns[at] for at in positions])[~_empty_rows(batch)]
        except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError
            raise self._unreadable(error) from None

    def _stream(self, start: int, positions: Sequence[int], parallel: bool) -> Iterator[Batch]:
        seen = 0
        with connect() as database:
            for part in database.sql(self._scan(positions, parallel)).to_arrow_reader(batch_rows(len(positions))):
                if seen + len(part) > start:
                    yield Batch(np.arange(seen, seen + len(part)), part.columns)[max(0, start - seen) :]
                seen += len(part)

    def _scan(self, positions: Sequence[int], parallel: bool) -> str:
        """Columns go by number, so that their names never enter the query."""
        columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(self._width))
        return (
            f"SELECT {', '.join(f'c{at}' for at in positions)} FROM read_csv({path_literal(self._path)}, "
            f"{_DIALECT}, delim = {literal(self._separator)}, columns = {{{columns}}}, auto_detect = false, "
            f"null_padding = true, parallel = {parallel}, buffer_size = {4 * MOST_LINE_BYTES}, "
            f"max_line_size = {MOST_LINE_BYTES})"
        )

    def _as_utf8(self, path: Path | None, encoding: str | None, copy: Path) -> Path:
        """DuckDB reads a plain UTF-8 file more than once, so pipes, archives and other encodings are copied."""
        packed = path is not None and path.suffix.lower() in (".gz", ".bz2", ".zst")
        if path and not (packed or encoding) and path.stat().st_size > IN_PLACE_BYTES:
            return path
        raw = sys.stdin.buffer if path is None else pa.input_stream(path) if packed else path.open("rb")
        try:
            with io.TextIOWrapper(raw, encoding or "utf-8") as text, copy.open("w", encoding="utf-8") as file:
                shutil.copyfileobj(text, file)
        except UnicodeError:
            raise self._not_text(encoding) from None
        except OSError as error:
            raise ValueError(f"{self.name} cannot be read: {error}") from None
        return copy

    def _not_text(self, encoding: str | None) -> ValueError:
        return ValueError(
            f"{self.name} is not text in {encoding or 'UTF-8'}. Name its encoding, such as --encoding cp1252 for "
            "Windows or --encoding utf-16. Parquet and Excel files are known by their endings, .parquet and .xlsx."
        )

    def _unreadable(self, error: Exception) -> ValueError:
        message = str(error)
        if "Invalid unicode" in message:
            return self._not_text(None)
        line = re.search(r"Error on Line: (\d+)", message)
        if "Expected Number of Columns" in message:
            cause = "it has more cells than the header. Put quotes around values that hold the separator."
        elif "Maximum line size" in message:
            cause = f"it is longer than the limit of {MOST_LINE_BYTES:,} bytes, or a quote is never closed."
        elif "unterminated quote" in message:
            cause = 'a quote is never closed, or text follows it. Inside quotes, write a quote as "".'
        elif "invalid state" in message:
            cause = "it has a stray quote, or two kinds of line end, which --encoding utf-8 evens out."
        else:
            cause = message.partition("\n")[0]
        return ValueError(f"{self.name}{f', row {line[1]}' if line else ''} cannot be read: {cause}")


def _sniff(lines: Sequence[str], names: Sequence[str], sample: Path) -> str:
    """DuckDB's choice of separator. It sees only lines with the names: in data it mistakes decimal commas."""
    cells = [re.compile(rf'(^|[,;|"]) ?{re.escape(folded(name))} ?($|[,;|"])') for name in names]
    named = [line for line in lines if all(cell.search(folded(line.replace("\t", "|"))) for cell in cells)]
    sample.write_text("\n".join(named[:2] or lines) + "\n", encoding="utf-8")
    with connect() as database:
        ((separator, columns),) = database.sql(
            f"SELECT Delimiter, len(Columns) FROM sniff_csv({path_literal(sample)}, {_DIALECT}, "
            "all_varchar = true, null_padding = true, strict_mode = false)"
        ).fetchall()
    return str(separator) if columns > 1 else _NO_SEPARATOR


def _empty_rows(batch: Batch) -> np.ndarray:
    empty = np.ones(len(batch), dtype=bool)
    for cells in batch.columns:
        if empty.any():
            empty &= is_blank(cells)
    return empty
