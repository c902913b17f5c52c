"""Find the PyMC models that a user's Python file defines."""

import argparse
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from conjugate.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `load_models` takes."""
    parser.add_argument("file", type=Path, metavar="MODELS.py", help="a Python file with module-level pm.Model objects")
    parser.add_argument("--model", action="append", metavar="NAME", help="only the model of this name; may be repeated")


def load_models(path: Path, names: list[str] | None) -> "dict[str, pm.Model]":
    """Run the file and return its module-level models (or those in `names`) by name, in order."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}; expected a Python file that defines a pm.Model")

    import pymc as pm

    # A nested model is only a part of its root, and an alias is no second model.
    found = {name: value.root for name, value in _run(path).items() if isinstance(value, pm.Model)}
    if not found:
        raise InputError(
            f"{path} defines no module-level pm.Model; write `with pm.Model() as model:` or "
            '`model = build()` outside functions and outside `if __name__ == "__main__":`'
        )
    models: dict[str, pm.Model] = {}
    for name in names or found:
        if name not in found:
            raise InputError(f"--model: {path} has no model {name!r}; it has {', '.join(found)}")
        if found[name] not in models.values():
            models[name] = found[name]
    return models


def _run(path: Path) -> dict[str, object]:
    """The file's globals. As under `python FILE`, it can import its siblings and sees only its own name."""
    sys.path.insert(0, str(path.resolve().parent))
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results alone
            return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}," if lines else path
        raise InputError(f"{place} raised {type(error).__name__}: {error}") from error
    finally:
        sys.argv = arguments
