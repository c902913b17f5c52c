"""Parquet files, read by DuckDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from conjugate.errors import InputError

from .batch import Batch
from .database import SCAN_ERRORS, path_literal, stream
from .source import Source


class Parquet(Source):
    """Numeric columns keep their type; all others come as text.

    Names and types are Arrow's: DuckDB renames one of `X` and `x`, and takes a duration for a whole number.
    """

    free_form = False

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._reading(), pq.ParquetFile(path.absolute()) as file:
            self._types, self.size = file.schema_arrow.types, file.metadata.num_rows
            self.head = [[name.strip() for name in file.schema_arrow.names]]
        self._scan = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
        self.width = len(self._types)
        self.wordless = frozenset(at for at, kind in enumerate(self._types) if _is_wordless(kind))

    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        columns = ", ".join(map(self._column, positions))
        with self._reading():
            yield from stream(f"SELECT {columns} FROM {self._scan}", positions)

    def content(self) -> BinaryIO:
        return self._path.open("rb")

    def _column(self, at: int) -> str:
        """Columns go by number, so that their names never enter the query."""
        kind, column = self._types[at], f"#{at + 1}"
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return column
        return f"{column}::VARCHAR || ' {kind.unit}'" if pa.types.is_duration(kind) else f"{column}::VARCHAR"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*SCAN_ERRORS, pa.ArrowException) as error:
            raise InputError(f"{self.name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def _is_wordless(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_nested(kind))
