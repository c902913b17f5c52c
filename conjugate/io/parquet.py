"""Parquet files, read by DuckDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from .source import Batch, Source, batch_rows, connect, path_literal

_NUMERIC = ("tinyint", "smallint", "integer", "bigint", "float", "double")


class Parquet(Source):
    """Numeric columns keep their type; all others come as text."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._scan = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
        with self._database() as database:
            table = database.sql(f"FROM {self._scan}")
            self.head = [[name.strip() for name in table.columns]]
            self._numeric = [kind.id.removeprefix("u") in _NUMERIC for kind in table.types]
            ((self.size,),) = table.count("*").fetchall()

    def batches(self, header: int, positions: Sequence[int]) -> Iterator[Batch]:
        # Columns go by number, so that their names never enter the query.
        columns = ", ".join(f"#{at + 1}" + ("" if self._numeric[at] else "::VARCHAR") for at in positions)
        seen = 0
        with self._database() as database:
            rows = database.sql(f"SELECT {columns} FROM {self._scan}")
            for part in rows.to_arrow_reader(batch_rows(len(positions))):
                yield Batch(np.arange(seen, seen + len(part)), part.columns)
                seen += len(part)

    @contextmanager
    def _database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with connect() as database:
                yield database
        except (duckdb.Error, OSError) as error:
            raise ValueError(f"{self.name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
