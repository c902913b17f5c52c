"""From the text of cells to numbers, outcomes and labels."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugate.data import label_text
from conjugate.data.columns import Column
from conjugate.numerics import Array

from .arrow import Cells, is_blank, matches, select, to_numpy
from .source import folded

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")  # never for labels
_FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "y"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "false", "f", "no", "n"], 0),
}
_SPACERS = " \u00a0\u202f\u2009'’"  # between thousands
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


class CellError(ValueError):
    """A cell that cannot be read: its position in the batch, and what was expected."""

    def __init__(self, at: int, expected: str) -> None:
        super().__init__(at, expected)
        self.at, self.expected = at, expected


def cell_text(value: Any) -> str:
    """A cell as it would be typed, without stray spaces."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text.strip())  # é is one letter or two, by the system that saved it


class Numbers:
    """Reads the numbers of one file, which all have the same decimal mark."""

    def __init__(self, mark: str | None, point_is_decimal: bool) -> None:
        self._mark, self._point_is_decimal = mark, point_is_decimal

    def settle(self, columns: Iterable[Cells]) -> None:
        """Take the decimal mark from the first number that can be read in only one way, if there is one."""
        for cells in columns:
            if self._mark is None and pa.types.is_string(cells.type) and _has_marks(cells):
                text = _tidy(cells)
                point, comma = (matches(text, _pattern(mark)) for mark in ".,")
                if (decisive := point != comma).any():
                    self._mark = "." if point[np.argmax(decisive)] else ","

    def read(self, cells: Cells) -> Array:
        """The numbers, with NaN for a missing one."""
        if not pa.types.is_string(cells.type):
            return to_numpy(cells)
        if self._mark == "." or not _has_marks(cells):
            with suppress(pa.ArrowInvalid):
                return to_numpy(cells.cast(pa.float64()))
        text = _tidy(cells)
        if self._mark is None:
            self._refuse_ambiguous(text)
        mark = self._mark or "."
        valid = matches(text, _pattern(mark))
        missing = is_blank(text) | matches(text, f"(?i)^({'|'.join(_MISSING)})$")
        if (bad := ~valid & ~missing).any():
            at = int(np.argmax(bad))
            if matches(text[at : at + 1], _pattern(_other(mark))).any():
                raise CellError(at, f"a number with the decimal mark {mark!r}, as in the rest of the file (--decimal)")
            raise CellError(at, "a number")
        digits = pc.replace_substring_regex(select(text, valid), f"[{_other(mark)}{_SPACERS}]", "")
        numbers = np.full(len(text), np.nan)
        numbers[valid] = to_numpy(pc.replace_substring(digits, mark, ".").cast(pa.float64()))
        return numbers

    def _refuse_ambiguous(self, text: Cells) -> None:
        doubtful = matches(text, _EITHER_WAY)
        if self._point_is_decimal and doubtful.any() and not matches(text, ",").any():
            self._mark = "."
        elif doubtful.any():
            at = int(np.argmax(doubtful & matches(text, ",") if self._point_is_decimal else doubtful))
            raise CellError(
                at,
                "a number that is not ambiguous: the mark could stand for decimals or for thousands. Pass "
                "--decimal point (1,234.5) or --decimal comma (1.234,5)",
            )


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_other(mark)}{_SPACERS}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _tidy(cells: Cells) -> Cells:
    return pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")


def _has_marks(cells: Cells) -> bool:
    """A quick look at the bytes under the cells. Of a slice it sees the whole, so only a no is certain."""
    text = cells.buffers()[2].to_pybytes()
    return b"." in text or b"," in text


class _Spellings:
    """Looks at each distinct cell once, however many batches it comes in."""

    def __init__(self, meaning: Callable[[str], float]) -> None:
        self._meaning = meaning
        self._known: dict[Any, tuple[Cells, Array]] = {}

    def read(self, cells: Cells) -> Array:
        known, meanings = self._known.get(cells.type) or (
            pa.nulls(0, cells.type),
            np.empty(0, dtype=np.intp),
        )
        places = pc.index_in(cells, known)
        if places.null_count:
            new = cells.filter(places.is_null()).unique()
            found = []
            for value in new.to_pylist():
                try:
                    found.append(self._meaning(cell_text(value)))
                except CellError as error:
                    raise CellError(pc.index(cells, value).as_py(), error.expected) from None
            known, meanings = pa.concat_arrays([known, new]), np.append(meanings, found)
            self._known[cells.type] = known, meanings
            places = pc.index_in(cells, known)
        return meanings.take(to_numpy(places))


class Outcomes:
    """Reads 1 and 0 from yes and no in their usual spellings, or from `success` and one other value."""

    def __init__(self, success: str | None, hint: str) -> None:
        self._success, self._hint = success, hint
        self._failure: str | None = None
        self.read = _Spellings(self._meaning).read

    def _meaning(self, text: str) -> float:
        word = folded(text)
        if self._success is not None and word == folded(self._success):
            return 1
        if word in _MISSING:
            return np.nan
        if self._success is None:
            if word not in _FLAGS:
                raise CellError(0, f"0 or 1, true or false, yes or no{self._hint}")
            return _FLAGS[word]
        if word in _FLAGS and _FLAGS[word] == _FLAGS.get(folded(self._success)):
            return 1
        self._failure = self._failure or text
        first = folded(self._failure)
        if _FLAGS.get(word, word) != _FLAGS.get(first, first):
            raise CellError(0, f"--success ({self._success!r}) or one other value, here {self._failure!r}")
        return 0


class Labels:
    """Reads labels as they were typed. One that is spelt like a `known` label, such as the number 7, is that label."""

    def __init__(self, known: Sequence[Hashable] = ()) -> None:
        self._known = {label_text(label): label for label in known} | {cell_text(label): label for label in known}
        self._codes: dict[Hashable, int] = {}
        self._spellings = _Spellings(self._code)

    @property
    def seen(self) -> list[Hashable]:
        """The labels so far, in the order in which they came."""
        return list(self._codes)

    def read(self, cells: Cells) -> Column:
        """Codes into all labels so far, so that the groups of successive batches line up."""
        return Column(self._spellings.read(cells), self.seen, declared=True)

    def _code(self, text: str) -> int:
        return self._codes.setdefault(self._known.get(text, text), len(self._codes)) if text else -1
