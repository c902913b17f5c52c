"""Fit a conjugate family to columns of CSV, TSV, Parquet or Excel files.

The rows are streamed, so files may be larger than memory. With --by, each group gets its own posterior, and
the groups are compared. Example: conjugate fit beta-bernoulli clicks.csv --column clicked --by arm
"""

import codecs
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from conjugate.cli.options import report_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("family", metavar="FAMILY", help="such as beta-bernoulli, gamma-poisson or normal-inverse-gamma")
    add("files", metavar="FILE", nargs="*", type=_input, help="with none, or -, standard input is read")

    add = parser.add_argument_group("columns (C may be a number for all rows where it says so)").add_argument
    add(
        "--column",
        metavar="C",
        action="append",
        default=[],
        help="the data; repeats for measurements, counts of categories, or a response and its predictors",
    )
    add("--by", metavar="C", action="append", default=[], help="one posterior for each group; may repeat")
    add("--trials", metavar="C", help="the trials behind each count of successes, or a number")
    add("--exposure", metavar="C", help="the time or population behind each count, or a number")
    add("--noise-sigma", metavar="C", help="the known standard deviation of each row, or a number")
    add("--successes", metavar="C", help="the successes that ended each row, or a number")
    add("--censored", metavar="C", help="true where a wait ended before its event")
    add("--weights", metavar="C", help="how many times each row counts, or a number")
    add("--success", metavar="VALUE", help="which of two values is a success, such as H")
    add(
        "--missing",
        choices=("raise", "drop"),
        default="raise",
        help="stop at a missing value, or drop its row",
    )
    add("--no-intercept", action="store_true", help="leave the intercept out of a regression")

    add = parser.add_argument_group("prior").add_argument
    add("--prior", metavar="PRIOR", help="such as alpha=2,beta=2, or jeffreys; by default a weak one")
    add("--resume", metavar="STATE.json", type=Path, help="go on from a saved posterior")

    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="STATE.json", type=_state, help="save the posterior; may be the file of --resume")
    add("--report", metavar="OUT.html", type=report_path, help="write a report (.html or .ipynb)")
    add("--format", choices=("table", "csv", "json"), default="table", help="of standard output")
    add("--ci-prob", metavar="P", type=_probability, help="the mass of the intervals (default 0.89)")
    add("--compare", metavar="NAME", help="what to compare between groups, such as variance or coef[dose]")
    add("--lower-is-better", action="store_true", help="the best group is the one with the lowest value")

    add = parser.add_argument_group("for files that are ambiguous").add_argument
    add("--separator", metavar="S", type=_separator, help="between cells: one character, or tab")
    add("--decimal", metavar="point|comma", type=_decimal, help="the decimal mark")
    add("--encoding", metavar="NAME", type=_encoding, help="of text files (default utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--footer", metavar="N", type=_rows, help="leave out the last N rows of each file, such as totals")


def run(args: Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, on the cores that the reader needs
    from tempfile import TemporaryDirectory

    from conjugate.cli import fit_model, fit_output
    from conjugate.io import Reader, ReadOptions

    paths = _paths(args)
    stamp = _stamp(args.save)
    family, saved = fit_model.family_and_state(args)
    post, dropped = saved, 0
    if paths:
        fields = fit_model.fields(family, saved, args)
        options = ReadOptions(args.separator, args.decimal, args.encoding, args.sheet, args.footer)
        with TemporaryDirectory(prefix="conjugate-") as folder, _progress() as progress:
            reader = Reader(paths, fields, options, Path(folder), progress)
            prior = fit_model.prior(family, saved, fields, args.prior, reader)
            data = reader.reduce(prior, args.missing)
        dropped = reader.dropped
        if data is not None and data.count > dropped:
            post = prior.absorb(data)
    if post is None:
        names = ", ".join(str(path or "standard input") for path in paths)
        raise ValueError(f"There are no {'complete ' if dropped else ''}rows below the header of {names}.")

    # Saving comes after all that can fail, so that a run that failed can be repeated without counting rows twice.
    text = fit_output.render(post, dropped, args)
    if args.report:
        from conjugate.reporting import report

        title = f"{args.family}: {', '.join(path.name for path in [*paths, args.resume] if path)}".rstrip(": ")
        report(post, args.report, title=title, lower_is_better=args.lower_is_better)
    if args.save:
        if _stamp(args.save) != stamp:
            raise ValueError(f"{args.save} was changed by another run meanwhile, so nothing was saved. Run again.")
        post.save(args.save)
    sys.stderr.write(fit_output.lookalikes(post))
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _paths(args: Namespace) -> list[Path | None]:
    """The files to read: none if a saved posterior is only to be shown."""
    if not args.column:
        if args.files or not args.resume:
            raise ValueError("--column is needed: the name of the column with the data.")
        return []
    if not args.files and sys.stdin.isatty():
        raise ValueError("Name a FILE, or pipe rows to standard input.")
    paths: list[Path | None] = args.files or [None]
    if paths.count(None) > 1:
        raise ValueError("Standard input (-) can be read only once.")
    for option, target in (("--save", args.save), ("--report", args.report)):
        if target and target.exists() and any(path and path.samefile(target) for path in paths):
            raise ValueError(f"{option} would overwrite the data file {target}.")
    return paths


def _stamp(path: Path | None) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path and path.exists() else None


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TextColumn("{task.completed:,} rows"), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda name, done, total: bar.update(task, description=name, completed=done, total=max(done + 1, total))


def _input(text: str) -> Path | None:
    if text == "-":
        return None
    if not Path(text).exists():
        raise ArgumentTypeError(f"there is no file {text}")
    if Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is a folder; name its files, as in {Path(text) / '*.csv'}")
    return Path(text)


def _state(text: str) -> Path:
    path = Path(text)
    if path.exists() and not (path.is_file() and _may_be_state(path)):
        raise ArgumentTypeError(f"{text} exists and is not a saved posterior, so it is not overwritten")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise ArgumentTypeError(f"the folder {path.parent} does not exist or cannot be written to")
    return path


def _may_be_state(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".json" or file.read(1) in (b"", b"{")


def _probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, got {text}")
    return float(text)


def _separator(text: str) -> str:
    separator = "\t" if text in ("tab", r"\t") else text
    if len(separator) != 1 or separator in '"\r\n':
        raise ArgumentTypeError(f"expected one character or the word tab, got {text!r}")
    return separator


def _decimal(text: str) -> str:
    if (mark := {"point": ".", "comma": ","}.get(text, text)) not in (".", ","):
        raise ArgumentTypeError(f"expected point or comma, got {text!r}")
    return mark


def _encoding(text: str) -> str:
    try:
        codecs.encode("", text).decode(text)
    except (LookupError, TypeError, AttributeError):
        raise ArgumentTypeError(f"expected an encoding such as cp1252 or utf-16, got {text!r}") from None
    return text


def _rows(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a number of rows, got {text!r}")
    return int(text)
