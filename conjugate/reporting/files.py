"""Where a report may go. The command line checks this before it imports anything slow."""

import os
from pathlib import Path

from conjugate.errors import InputError


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """The path, or an `InputError` if no report could be written there."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` must be a file name that ends in .html or .ipynb; got {type(path).__name__}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".html", ".ipynb"):
        problem = "expected a file name that ends in .html or .ipynb"
    elif file.is_dir():
        problem = "it is a folder"
    elif not file.parent.is_dir():
        problem = f"the folder {file.parent} does not exist"
    elif not os.access(file.parent, os.W_OK):
        problem = f"the folder {file.parent} is read-only"
    else:
        return file
    raise InputError(f"The report cannot go to the path {str(path)!r}: {problem}.")
