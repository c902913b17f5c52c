"""Verify each model and write one self-contained page or a runnable notebook."""

import argparse
import sys
from contextlib import redirect_stdout

from conjugate.cli import models_file, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models_file.add_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=options.report_path,
        required=True,
        metavar="FILE",
        help="the .html or .ipynb file to write",
    )
    parser.add_argument("--seed", type=options.seed, metavar="N", help="make the run repeatable")


def run(args: argparse.Namespace) -> int:
    models = models_file.load_models(args.file, args.model)

    from conjugate.reporting import report

    with redirect_stdout(sys.stderr):  # PyMC draws its progress bars on standard output
        path = report(models, args.output, title=args.file.name, random_seed=args.seed, progressbar=sys.stderr.isatty())
    print(f"Wrote {path}")
    return 0
