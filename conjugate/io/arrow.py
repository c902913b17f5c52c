"""Between Arrow and NumPy. Arrow's own conversions import pandas, which takes longer than fitting a small file."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugate.numerics import Array

type Cells = Any  # an Arrow array


def to_numpy(cells: Cells, null: float = np.nan) -> Array:
    """Numbers, without a copy unless some are null."""
    if not cells.null_count:
        return np.from_dlpack(cells)
    values = np.full(len(cells), null)
    values[to_mask(cells.is_valid())] = np.from_dlpack(cells.drop_null())
    return values


def to_mask(flags: Cells) -> Array:
    """Booleans, with False for null."""
    return to_numpy(flags.cast(pa.uint8()), 0) != 0


def select(cells: Cells, mask: Array) -> Cells:
    """The cells where the mask is true."""
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return cells.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits]))


def matches(text: Cells, pattern: str) -> Array:
    """Where text has a match of a regular expression."""
    return to_mask(pc.match_substring_regex(text, pattern))


def is_blank(cells: Cells) -> Array:
    """Where text is null, empty or only white space."""
    filled = not cells.null_count and pc.min(pc.binary_length(cells)).as_py()
    if filled and np.frombuffer(cells.buffers()[2], np.int8).min() > ord(" "):  # plain ASCII, without any space
        return np.zeros(len(cells), bool)
    return (to_numpy(pc.binary_length(cells), 0) == 0) | to_mask(pc.utf8_is_space(cells))
