"""Tables as text, with users' labels kept as text. A cell that is None stays empty."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

type Columns = Mapping[str, Sequence[float | None]]


def csv_text(names: Sequence[str], columns: Columns) -> str:
    """CSV with every digit.

    Labels stand only inside names such as `theta[=1+1]` or `theta[01001]`, in quotes, which no spreadsheet takes
    for a formula, a number or a date.
    """
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    writer.writerow(["parameter", *columns])
    writer.writerows(zip(names, *columns.values(), strict=True))
    return text.getvalue()


def table_text(names: Sequence[str], columns: Columns) -> str:
    """A table for the terminal. Control characters in labels are shown, not obeyed."""
    shown = [re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], name) for name in names]
    aligned = [_aligned(["", *shown], "<")]
    for title, values in columns.items():
        aligned.append(_aligned([title, *("" if value is None else f"{value:.6g}" for value in values)], ">"))
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def _aligned(cells: Sequence[str], side: str) -> list[str]:
    width = max(map(len, cells))
    return [f"{cell:{side}{width}}" for cell in cells]
