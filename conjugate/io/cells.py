"""What cells of any kind can hold in place of a value, and the errors for what cannot be read."""

from conjugate.errors import InputError

from .batch import Batch

NOT_AVAILABLE = "#N/A"  # the one way in which a label can be missing, but for an empty cell
MISSING = ("", "na", "n/a", NOT_AVAILABLE.lower(), "<na>", "nan", "null", "--")
UNCALCULATED = "#FORMULA!"  # stands for a formula with no stored value, as Excel's own codes stand for other errors
ERROR_CODE = r"^#¡?[A-Z/0]+[!?]$"  # of a spreadsheet, such as #DIV/0!


class CellError(InputError):
    """A cell that cannot be read: its position in the batch, and what was expected."""

    def __init__(self, at: int, expected: str) -> None:
        super().__init__(at, expected)
        self.at, self.expected = at, expected


class RowError(InputError):
    """A row that cannot be read. The message lacks its start, the row's number, which takes a pass to find."""

    def __init__(self, batch: Batch, at: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.cells = int(batch.rows[at]), batch.line(at)


def found(text: str) -> str:
    """What stands in a cell, for a message."""
    if text == UNCALCULATED:
        return "found a formula with no stored value (open the workbook in a spreadsheet and save it)"
    return "the value is missing" if text in ("", NOT_AVAILABLE) else f"found {text[:80]!r}"
