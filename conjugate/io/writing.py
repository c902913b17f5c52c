"""Tables as text, with users' labels kept as text."""

import csv
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def csv_text(table: "pd.DataFrame") -> str:
    """CSV of a summary, with every digit.

    Labels stand only inside names such as `theta[=1+1]` or `theta[01001]`, in quotes, which no spreadsheet takes
    for a formula, a number or a date.
    """
    return str(table.to_csv(index_label="parameter", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"))


def table_text(table: "pd.DataFrame") -> str:
    """A table for the terminal. Control characters in labels are shown, not obeyed."""
    return str(table.rename(index=_printable).to_string(float_format="{:.6g}".format, na_rep=""))


def _printable(label: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], label)
