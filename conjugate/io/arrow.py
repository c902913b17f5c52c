"""Between Arrow and NumPy. Arrow's own conversions import pandas, which takes longer than fitting a small file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from conjugate.numerics import Array, BoolArray, IntArray

type Cells = pa.Array


def to_floats(cells: Cells) -> Array:
    """Numbers, with NaN for null; without a copy if they are doubles and none is null."""
    cells = cells.cast(pa.float64(), safe=False)
    values = np.asarray(np.from_dlpack(cells.drop_null()), dtype=float)
    if not cells.null_count:
        return values
    spread = np.full(len(cells), np.nan)
    spread[to_mask(cells.is_valid())] = values
    return spread


def to_indices(cells: Cells) -> IntArray:
    """Whole numbers, of which none is null."""
    return np.from_dlpack(cells).astype(np.intp)


def to_mask(flags: Cells) -> BoolArray:
    """Booleans, with False for null."""
    return np.from_dlpack(pc.and_kleene(flags, flags.is_valid()).cast(pa.uint8())).astype(bool)


def select(cells: Cells, mask: BoolArray) -> Cells:
    """The cells where the mask is true."""
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return cells.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits]))


def is_text(cells: Cells) -> bool:
    """Whether the cells are text, and not numbers that a format stores as such."""
    return bool(pa.types.is_string(cells.type))


def matches(text: Cells, pattern: str) -> BoolArray:
    """Where text has a match of a regular expression, in any letter case."""
    return to_mask(pc.match_substring_regex(text, pattern, ignore_case=True))


def bytes_of(text: Cells) -> NDArray[np.uint8]:
    """The bytes under the cells, for a quick look. Of a slice it gives the whole, so only an absence is certain."""
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def has_letters(cells: Cells) -> bool:
    """False if the cells surely hold no word."""
    return is_text(cells) and bool(bytes_of(cells).max(initial=0) >= ord("A"))


def is_blank(cells: Cells) -> BoolArray:
    """Where cells are null, empty or only white space."""
    if not is_text(cells):
        return to_mask(cells.is_null())
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset : cells.offset + len(cells) + 1]
    empty: BoolArray = offsets[1:] == offsets[:-1]
    if cells.null_count:
        empty |= to_mask(cells.is_null())
    initials = bytes_of(cells).view(np.int8).take(offsets[:-1][~empty])
    return empty if initials.min(initial=127) > ord(" ") else empty | to_mask(pc.utf8_is_space(cells))
