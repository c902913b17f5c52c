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
    parser.add_argument("--title", metavar="TEXT", help="by default the name of the file")
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        metavar="NAME",
        help="a quantity that matters, to state and compare; may repeat",
    )
    parser.add_argument("--ci-prob", type=options.probability, metavar="P", help="the mass of the intervals (0.89)")
    parser.add_argument(
        "--lower-is-better", action="store_true", help="the best group is the one with the lowest value"
    )
    parser.add_argument("--seed", type=options.seed, metavar="N", help="make the run repeatable")


def run(args: argparse.Namespace) -> int:
    models = models_file.load_models(args.file, args.model)

    from conjugate.reporting import report

    with redirect_stdout(sys.stderr):  # PyMC draws its progress bars on standard output
        path = report(
            models,
            args.output,
            title=args.title or args.file.name,
            var_names=args.var,
            ci_prob=args.ci_prob,
            lower_is_better=args.lower_is_better,
            random_seed=args.seed,
            progressbar=sys.stderr.isatty(),
        )
    print(f"Wrote {path}")
    return 0
