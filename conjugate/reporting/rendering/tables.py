"""Frames of results as the tables of a report."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import cast

import pandas as pd

from conjugate.decisions.wording import MISSING, number, span, uncertainty

from .document import Block, Paragraph, Table

type Blocks = Iterator[Block]
type Row = Mapping[Hashable, float]
type Cell = Callable[[Row], str]

MOST_ROWS = 60
FEW_ROWS = 10


def note(text: str) -> Paragraph:
    return Paragraph(text, quiet=True)


def rows_of(frame: pd.DataFrame) -> list[Row]:
    return cast("list[Row]", frame.to_dict("records"))


def words(frame: pd.DataFrame, corner: str) -> Blocks:
    header = [corner, *(str(name).capitalize() for name in frame)] if corner else []
    if rows := [list(map(str, row)) for row in frame[:MOST_ROWS].itertuples()]:
        yield Table(header, rows, numeric=False)
    if len(frame) > MOST_ROWS:
        yield note(f"The first {MOST_ROWS} of {len(frame):,} rows.")


def numbers(frame: pd.DataFrame, columns: Mapping[str, Cell], corner: str = "") -> Table:
    rows = rows_of(frame)
    return filled(
        list(map(str, frame.index)), {title: list(map(cell, rows)) for title, cell in columns.items()}, corner
    )


def filled(labels: list[str], cells: Mapping[str, list[str]], corner: str) -> Table:
    """A table with those of the columns that hold anything."""
    kept = {title: column for title, column in cells.items() if set(column) != {MISSING}}
    return Table([corner, *kept], list(zip(labels, *kept.values(), strict=True)))


def spread(row: Row) -> float:
    return uncertainty(row["low"], row["high"])


def value(name: str) -> Cell:
    """A column with the digits that the row's interval warrants."""
    return lambda row: number(row.get(name, math.nan), spread(row))


def formatted(name: str, spec: str) -> Cell:
    return lambda row: MISSING if pd.isna(row.get(name)) else format(row[name], spec).replace("-", "−")


def interval(row: Row) -> str:
    return span(row["low"], row["high"])


def prior_interval(row: Row) -> str:
    """From draws, two digits of each end or of the width: all that their far quantiles hold."""
    low, high = row.get("prior_low", math.nan), row.get("prior_high", math.nan)
    if row["closed_form"] or not high - low >= abs(low):
        return span(low, high)
    return " to ".join(f"{float(f'{end:.2g}'):,g}".replace("-", "−") for end in (low, high))
