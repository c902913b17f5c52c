"""How a text file parts and quotes its cells. DuckDB decides, unless its choice hides the columns that were named."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import duckdb

from .database import connect, literal, path_literal
from .header import header_row

MOST_LINE_BYTES = 2_000_000  # DuckDB's own limit
NO_SEPARATOR = "\x1f"  # of a file with one column, whose commas belong to its numbers

_SNIFFED_LINES = 200


@dataclass(frozen=True)
class Dialect:
    """The separator between cells, the quote around one, and what precedes a quote inside quotes."""

    separator: str
    quote: str = '"'
    escape: str | None = None  # None: the quote is doubled

    def records(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        """The cells of each row. Unlike DuckDB, this gives empty lines too, and takes rows of any length."""
        csv.field_size_limit(MOST_LINE_BYTES)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.separator != " ",
            strict=strict,
        )

    def rows(self, lines: Iterable[str]) -> list[list[str]]:
        """The same, without the spaces around cells."""
        return [[cell.strip() for cell in row] for row in self.records(lines)]

    def sql(self) -> str:
        """The arguments of DuckDB's `read_csv`."""
        escape = literal(self.escape or self.quote)
        return f"delim = {literal(self.separator)}, quote = {literal(self.quote)}, escape = {escape}"


def choose(lines: Sequence[str], names: Sequence[str], separator: str | None, sample: Path) -> Dialect:
    """The dialect of a file that begins with these lines. `sample` is a file that may be written.

    Titles, footnotes and decimal commas mislead DuckDB, which looks for rows of one length. So its choice stands
    only if the names then form part of a header; otherwise the other separators get their turn.
    """
    sniffed = _sniff(lines[:_SNIFFED_LINES], separator, sample)
    separators = [sniffed.separator] if separator else [sniffed.separator, ",", ";", "\t", "|"]
    if not separator and any(line.startswith('"') and '" "' in line for line in lines):  # as R's write.table has it
        separators.append(" ")
    # An apostrophe is a quote only if the header needs that.
    chosen = _with_header([*map(Dialect, separators), replace(sniffed, escape=None)], lines, names, bool(separator))
    if escaped := [line for line in lines if f"\\{chosen.quote}" in line]:
        return replace(chosen, escape=_sniff(escaped[:1], chosen.separator, sample).escape)
    return chosen


def _with_header(candidates: Sequence[Dialect], lines: Sequence[str], names: Sequence[str], forced: bool) -> Dialect:
    """The first that shows a header; or else the one with the most columns, for the message to list."""
    widths, one_column = {}, False
    for dialect in dict.fromkeys(candidates):
        for rows in map(dialect.rows, (lines[:_SNIFFED_LINES], lines)):  # a header is seldom far down
            if (header := header_row(rows, names)) is not None:
                break
        if header is not None and (forced or len(rows[header]) > 1):
            return dialect
        one_column |= header is not None
        widths[dialect] = median([len(row) for row in rows if row] or [0])
    return Dialect(NO_SEPARATOR) if one_column else max(widths, key=widths.__getitem__)


def _sniff(lines: Sequence[str], separator: str | None, sample: Path) -> Dialect:
    sample.write_text("".join(lines), encoding="utf-8", newline="")
    options = "header = false, comment = '', all_varchar = true, hive_partitioning = false"
    options += f", delim = {literal(separator)}" if separator else ""
    try:
        with connect() as database:
            query = f"SELECT Delimiter, Quote, Escape FROM sniff_csv({path_literal(sample)}, {options})"
            ((found, quote, escape),) = database.sql(query).fetchall()
    except duckdb.InvalidInputException:  # it cannot decide
        return Dialect(separator or ",")
    return Dialect(separator or found, "'" if quote == "'" else '"', "\\" if escape == "\\" else None)
