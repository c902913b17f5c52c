"""A table as CSV, with users' labels kept as text."""

import csv
import io
from collections.abc import Mapping, Sequence


def csv_text(names: Sequence[str], columns: Mapping[str, Sequence[float | None]]) -> str:
    """CSV with every digit. A cell that is None stays empty.

    Labels stand only inside names such as `theta[=1+1]` or `theta[01001]`, in quotes, which no spreadsheet takes
    for a formula, a number or a date.
    """
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    writer.writerow(["parameter", *columns])
    writer.writerows(zip(names, *columns.values(), strict=True))
    return text.getvalue()
