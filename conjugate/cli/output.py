"""What `fit` and `ab` print, and its options."""

import csv
import io
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence

from conjugate.cli.options import report_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--report", metavar="OUT.html", type=report_path, help="write a report (.html or .ipynb)")
    add("--title", metavar="TEXT", help="of the report")
    add("--format", choices=("table", "csv", "json"), default="table", help="of standard output")


def csv_text(names: Sequence[str], columns: Mapping[str, Sequence[float | None]]) -> str:
    """CSV with every digit. A cell that is None stays empty.

    Labels stand only inside names such as `theta[=1+1]` or `theta[01001]`, in quotes, which no spreadsheet takes
    for a formula, a number or a date.
    """
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    writer.writerow(["parameter", *columns])
    writer.writerows(zip(names, *columns.values(), strict=True))
    return text.getvalue()
