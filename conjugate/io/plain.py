"""Rows of text whose quotes leave no doubt, split by Arrow, which takes under half of DuckDB's time for all cells.

The two differ only over quotes: Arrow keeps one that follows a space, and reads on past a stray one. Either leaves a
quote or a line break in some cell, and so does a block that ends inside a cell. Such a cell ends the reading.
"""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

import pyarrow as pa
from pyarrow import csv

from .arrow import Cells, bytes_of
from .dialect import MOST_LINE_BYTES, Dialect

_THREADS = min(os.cpu_count() or 1, 4)  # more would outrun the update


class QuotingError(Exception):
    """The remaining rows are for DuckDB to judge."""


def plain_rows(file: BinaryIO, dialect: Dialect, width: int, block_bytes: int) -> Iterator[list[Cells]]:
    """The columns of the rest of a file, a block at a time. The next blocks are split while one is used."""
    if dialect.escape or len(dialect.separator.encode()) > 1:
        raise QuotingError
    coming: deque[Future[list[list[Cells]]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        while (start := file.read(block_bytes)) or coming:
            if start:
                coming.append(pool.submit(_split, start, file.readline(MOST_LINE_BYTES), dialect, width))
            if not start or len(coming) > _THREADS:
                yield from coming.popleft().result()


def _split(start: bytes, last_line: bytes, dialect: Dialect, width: int) -> list[list[Cells]]:
    if len(last_line) == MOST_LINE_BYTES:
        raise QuotingError
    block, names = b"".join([start, last_line, b"\n"]), list(map(str, range(width)))
    try:
        parts = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=names, block_size=len(block), use_threads=False),
            csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quote),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=not block.isascii()),
        ).to_batches()
    except pa.ArrowInvalid:
        raise QuotingError from None
    if (quote := dialect.quote.encode()) in block:
        texts = (bytes_of(cells).tobytes() for part in parts for cells in part.columns)
        if any(quote in text or b"\n" in text or b"\r" in text for text in texts):
            raise QuotingError
    return [part.columns for part in parts]
