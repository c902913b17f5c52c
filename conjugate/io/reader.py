"""Streams the columns of files into a family's statistics, and says where in a file a bad value stands."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

import numpy as np

from conjugate.data import DataError
from conjugate.data.columns import Column
from conjugate.families import Family, Reduced

from .cells import CellError, Labels, Numbers, Outcomes, cell_text
from .parquet import Parquet
from .source import Batch, ReadOptions, Source
from .text import Text

MOST_GROUPS = 2_000_000

_MATRICES = ("X", "counts")
_TOTAL = re.compile(
    r"[\s,;|\"]*((grand |sub)?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|合計|合计|итого)"
    r":?\s*($|[\t,;|\"])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Field:
    """A column, and the argument of `update` that it goes to. `by`, `X` and `counts` take several.

    A number with a `constant` needs no column; an outcome may have a `success`.
    """

    argument: str
    column: str
    kind: Literal["number", "outcome", "label", "ones"] = "number"
    constant: float | None = None
    success: str | None = None


class Reader:
    """Files with the same columns. None stands for standard input.

    Parameters
    ----------
    folder : Path
        For temporary files.
    progress : callable
        Is told the name of the file, how many of its rows have been read, and about how many it has.

    Attributes
    ----------
    dropped : int
        How many rows were left out for a missing value.
    """

    def __init__(
        self,
        paths: Sequence[Path | None],
        fields: Sequence[Field],
        options: ReadOptions,
        folder: Path,
        progress: Callable[[str, int, int], None],
    ) -> None:
        self._paths, self._fields, self._options, self._folder = paths, fields, options, folder
        self._progress = progress
        self._names = [field.column for field in fields if field.constant is None and field.kind != "ones"]
        self._pipes: dict[Path | None, Source] = {}  # they can be opened only once
        self.dropped = 0

    def categories(self, field: Field) -> list[Hashable]:
        """The labels of a column, in a pass of their own."""
        labels = Labels()
        for source in map(self._open, self._paths):
            for batch in self._batches(source, self._positions(source, [field])):
                labels.read(batch.columns[0])
                _check_count(labels.seen, field.column)
        return sorted(labels.seen, key=_natural)

    def reduce(self, prior: Family, missing: str) -> Reduced | None:
        """The statistics of all rows, for `prior.absorb`; None if there are no rows."""
        readers = {field: self._reader(field, prior) for field in self._fields if field.kind != "number"}
        total = None
        for source in map(self._open, self._paths):
            numbers = Numbers(self._options.decimal, source.point_is_decimal)
            positions = self._positions(source, self._fields)
            for batch in self._batches(source, positions):
                place = _Place(source, batch, list(positions))
                values = _values(place, numbers, readers)
                with place.naming(None):
                    rows = prior.read(**_arguments(self._fields, values, len(batch)), missing=missing)
                self.dropped += rows.count - len(rows)
                part = Reduced(prior.statistic(rows), rows.groups, rows.labels, rows.count)
                total = part if total is None else total.merge(part)
                _check_count(total.groups or (), "--by")
        return None if total is None else _in_natural_order(total)

    def _reader(self, field: Field, prior: Family) -> Any:
        if field.kind == "outcome":
            hint = " (counts need --trials, and other words --success)" if field.argument == "x" else ""
            return Outcomes(field.success, hint)
        if field.argument != "by":
            return Labels(prior.coords.get("category", ()))
        keys = [key for key in self._fields if key.argument == "by"]
        groups: Sequence[Any] = prior.groups or ()
        return Labels(groups if len(keys) == 1 else [group[keys.index(field)] for group in groups])

    def _open(self, path: Path | None) -> Source:
        if path is None or not path.is_file():
            if path not in self._pipes:
                self._pipes[path] = Text(path, self._names, self._options, Path(mkdtemp(dir=self._folder)))
            return self._pipes[path]
        if path.suffix.lower() in (".parquet", ".pq"):
            return Parquet(path)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            from .workbook import Workbook

            return Workbook(path, self._names, self._options.sheet)
        return Text(path, self._names, self._options, self._folder)

    def _positions(self, source: Source, fields: Sequence[Field]) -> dict[Field, int]:
        header = source.locate(self._names)
        found = {field: source.position(header, field.column) for field in fields if field.kind != "ones"}
        return {field: position for field, position in found.items() if position is not None}

    def _batches(self, source: Source, positions: Mapping[Field, int]) -> Iterator[Batch]:
        header = source.locate(self._names)
        if self._options.footer is None:
            _refuse_totals(source, header)
        batches = source.batches(header, list(positions.values()))
        for batch in _without_last(batches, self._options.footer or 0):
            if len(batch):
                yield batch
                self._progress(source.name, int(batch.rows[-1]), source.size)


@dataclass(frozen=True)
class _Place:
    """A batch in its file, with the field of each of its columns."""

    source: Source
    batch: Batch
    fields: list[Field]

    @contextmanager
    def naming(self, field: Field | None) -> Iterator[None]:
        """Turn a position in the batch into a file, row and column."""
        try:
            yield
        except CellError as error:
            assert field is not None
            raise self._error(field, error.at, error.expected) from None
        except DataError as error:
            expected = re.sub(r"`(\w+)=?`", r"--\1", error.expected)
            hint = ". --missing drop skips such rows" if error.value is None else ""
            own = [each for each in self.fields if each.argument == error.argument]
            if error.argument == "by":  # a label is bad only where it is missing
                own = [each for each in own if not self._text(each, error.row)]
            elif len(own) > 1:
                own = [each for each in own if each.column == error.column]
            if own:
                raise self._error(own[0], error.row, expected + hint) from None
            option = error.argument.replace("_", "-")
            raise ValueError(f"--{option} is {error.value!r}; expected {expected}.") from None

    def _text(self, field: Field, at: int) -> str:
        return cell_text(self.batch.columns[self.fields.index(field)][at].as_py())

    def _error(self, field: Field, at: int, expected: str) -> ValueError:
        text = self._text(field, at)
        found = f"found {text[:80]!r}" if text else "the value is missing"
        row = self.source.row_number(int(self.batch.rows[at]))
        return ValueError(f"{self.source.name}, row {row}, column {field.column!r}: {found}; expected {expected}.")


def _values(place: _Place, numbers: Numbers, readers: Mapping[Field, Any]) -> dict[Field, Any]:
    """Each column of a batch as numbers or labels."""
    batch, values = place.batch, {}
    texts = {at: batch.text(at) for at, field in enumerate(place.fields) if field.kind == "number"}
    numbers.settle(texts.values())
    for at, field in enumerate(place.fields):
        with place.naming(field):
            values[field] = numbers.read(texts[at]) if at in texts else readers[field].read(batch.columns[at])
        if at in texts and (stored := batch.stored.get(at)) is not None:
            values[field] = np.where(np.isnan(stored), values[field], stored)
    return values


def _arguments(fields: Sequence[Field], values: Mapping[Field, Any], rows: int) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name in dict.fromkeys(field.argument for field in fields):
        own = [field for field in fields if field.argument == name]
        columns = [values.get(field, field.constant) for field in own]
        if name in _MATRICES:
            matrix = np.column_stack([np.broadcast_to(column, rows) for column in columns])
            arguments[name] = Column(matrix, names=tuple(field.column for field in own))
        else:
            arguments[name] = columns if name == "by" else columns[0]
    return arguments


def _refuse_totals(source: Source, header: int) -> None:
    """A row of totals would count every row twice."""
    first_name = next(name for name in source.head[header] if name)
    for above, line in enumerate(reversed(source.tail), 1):
        if (total := _TOTAL.match(line)) and total[1] != first_name:
            raise ValueError(
                f"{source.name} ends with a row that begins {total[1]!r}, which looks like a row of totals. Pass "
                f"--footer {above} to leave it out, or --footer 0 if it is data."
            )


def _without_last(batches: Iterator[Batch], rows: int) -> Iterator[Batch]:
    held: deque[Batch] = deque()
    for batch in batches:
        held.append(batch)
        while held and sum(map(len, held)) - len(held[0]) >= rows:
            yield held.popleft()
    if held:
        yield held[0][: max(0, sum(map(len, held)) - rows)]


def _check_count(labels: Sequence[Hashable], name: str) -> None:
    if len(labels) > MOST_GROUPS:
        raise ValueError(f"{name} has more than the limit of {MOST_GROUPS:,} different labels. Is it the right column?")


def _in_natural_order(data: Reduced) -> Reduced:
    if (groups := data.groups) is None:
        return data
    order = sorted(range(len(groups)), key=lambda at: _natural(groups[at]))
    return Reduced(data.statistic[order], tuple(groups[at] for at in order), data.labels, data.count)


def _natural(label: Hashable) -> tuple[str, str]:
    """A key under which "day 2" comes before "day 10"."""
    return _pad_numbers(str(label)), str(label)


_pad_numbers = partial(re.compile(r"\d+").sub, lambda digits: digits[0].zfill(20))
