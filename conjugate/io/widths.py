"""Lines of text with too many or too few cells, whose values may stand in the wrong columns or be cut short."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from conjugate.errors import InputError

from .batch import Batch
from .cells import RowError
from .source import Lines, Source

_SPLIT_NUMBER = re.compile(r"(^|,)[1-9]\d{0,2},\d{3}(\.\d+)?,")
_FEW_ROWS, _MANY_ROWS = 3, 20  # above the last, that show how a column is written
_DISK_BLOCK = 4096  # bytes; a program that is killed, or finds the disk full, has written whole blocks
_DIGITS = re.compile(r"[-+]?(\d{1,99})(?:[.,](\d*))?")  # a number in quotes cannot be cut unseen


class Widths:
    """Checks the lines below a header, of which `sample` are the first. `ragged` lets empty cells come and go.

    `last_used` is the position of the fit's last column, and `numeric` are those of all columns of numbers.
    """

    def __init__(
        self,
        source: Source,
        header: Sequence[str],
        sample: Lines,
        last_used: int,
        numeric: Sequence[int],
        ragged: bool,
    ) -> None:
        self._source, self._ragged, self._last_used = source, ragged, last_used
        self._named = max(at for at, name in enumerate(header) if name) + 1
        self._ends_in_number, self._short_lines = self._named - 1 in numeric, 0
        # Some programs end every line but the header with a separator.
        self._most = min((len(row) for row in sample if len(row) >= self._named), default=len(header))
        if source.separator == "," and all(_SPLIT_NUMBER.search(",".join(row)) for row in sample):
            self._most = min(self._most, len(header))

    def check(self, batch: Batch, final_row: int | None) -> None:
        """Refuse the first such line. `final_row` is the last row of the file, if it is known."""
        left_over = batch.filled[self._named :].any(axis=0)
        if (long := left_over | ((batch.widths > self._most) & (not self._ragged))).any():
            at = int(np.argmax(long))
            extra = next(filter(None, batch.line(at)[self._named :]), None)
            raise RowError(
                batch,
                at,
                f" has more cells than the header has names: "
                f"{repr(extra) if extra else 'an empty one'} is left over. Put quotes around values that hold the "
                "separator, such as 1,234; "
                + ("name every column; or pass --separator." if extra else "or pass --ragged if the row is right."),
            )
        short = (batch.widths < self._named) & (not self._ragged)
        self._short_lines += int(short.sum())
        # Some programs leave out empty cells at the end of a line; but then they do so more than once.
        unusual = self._short_lines == 1
        if short[-1] and batch.rows[-1] == final_row and (unusual or self._source.may_be_cut):
            raise self._too_short(
                batch, -1, "the file seems to be cut short. Export it again, or pass --footer 1 to leave the row out"
            )
        if unusual and self._ends_in_number and (short & (batch.widths > self._last_used)).any():
            at = int(np.argmax(short))
            raise self._too_short(batch, at, "values may be cut short or in the wrong columns. Mend the row")

    def _too_short(self, batch: Batch, at: int, advice: str) -> RowError:
        return RowError(
            batch,
            at,
            f" has only {batch.widths[at]} of the header's {self._named} cells: "
            f"{advice}; or pass --ragged if only empty cells are left out.",
        )


def refuse_cut_cell(source: Source, column: int, is_numeric: bool) -> None:
    """Refuse a file without a final line end whose last cell, in this column, is unlike those above it."""
    rows = source.tail()
    if not rows or len(rows[-1]) != column + 1 or not (last := rows[-1][column]):
        return
    above = [row[column] for row in rows[:-1] if len(row) == column + 1 and row[column]]
    if source.file_bytes and source.file_bytes % _DISK_BLOCK == 0:
        sign = "right at the end of a block of the disk"
    elif _is_cut_number(last, above) if is_numeric else _is_cut_label(last, above):
        sign = "which is shorter than the cells above it"
    else:
        return
    raise InputError(
        f"{source.name} seems to be cut short: its last row has no line end, and ends in {last!r}, {sign}. Export it "
        "again; pass --footer 1 to leave the row out; or pass --ragged if it is whole."
    )


def _is_cut_number(last: str, above: Sequence[str]) -> bool:
    numbers = [found for found in map(_DIGITS.fullmatch, above) if found]
    if not numbers or not (own := _DIGITS.fullmatch(last)):
        return False
    decimals = [len(number[2] or "") for number in numbers]
    # Zeros at the end show a format with a fixed number of decimals; otherwise one number in ten has one fewer.
    fixed = len(set(decimals)) == 1 and any(number[0].endswith("0") for number in numbers)
    if len(numbers) >= _FEW_ROWS and min(decimals) - len(own[2] or "") >= (1 if fixed else 4):
        return True
    if len(set(above)) == 1 and len(above) >= _FEW_ROWS and above[0] != last and above[0].startswith(last):
        return True
    if own[2] is not None:
        return own[2] == "" and all(number[2] != "" for number in numbers)
    wholes = [int(number[1]) for number in numbers]
    is_ranking = wholes == sorted(wholes, reverse=True) and wholes[0] > wholes[-1]  # so the last is the shortest
    return len(str(min(wholes))) - len(own[1]) >= (1 if len(wholes) >= _MANY_ROWS and not is_ranking else 2)


def _is_cut_label(last: str, above: Sequence[str]) -> bool:
    """A label that is new, and begins one that is common."""
    longer = Counter(label for label in above if label.startswith(last))
    return last not in longer and max(longer.values(), default=0) >= _FEW_ROWS and not last[-1].isdigit()
