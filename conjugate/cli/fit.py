"""Fit a conjugate family to columns of CSV, TSV, Parquet or Excel files.

The rows are streamed, so files may be larger than memory. With --by, each group gets its own posterior, and
the groups are compared. Example: conjugate fit beta-bernoulli clicks.csv --column clicked --by arm
"""

import os
import sys
from argparse import ArgumentParser, Namespace

from conjugate.cli import fit_files, fit_state, output
from conjugate.cli.options import probability
from conjugate.errors import InputError

# The options that say what the data are. A saved posterior goes on only with the same.
MEANING = (
    *("column", "by", "success", "no_intercept"),
    *("trials", "exposure", "noise_sigma", "successes", "censored", "weights"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("family", metavar="FAMILY", help="such as beta-bernoulli, gamma-poisson or normal-inverse-gamma")

    add = parser.add_argument_group("columns (C may be a number for all rows where it says so)").add_argument
    add(
        "--column",
        metavar="C",
        action="append",
        default=[],
        help="the data; repeats for measurements, counts of categories, or a response and its predictors",
    )
    add(
        "--by",
        metavar="C",
        action="append",
        default=[],
        help="one posterior for each group; may repeat, or be :file or :sheet",
    )
    add("--trials", metavar="C", help="the trials behind each count of successes, or a number")
    add("--exposure", metavar="C", help="the time or population behind each count, or a number")
    add("--noise-sigma", metavar="C", help="the known standard deviation of each row, or a number")
    add("--successes", metavar="C", help="the successes that ended each row, or a number")
    add("--censored", metavar="C", help="true where a wait ended before its event")
    add("--weights", metavar="C", help="how many times each row counts, or a number")
    add("--success", metavar="VALUE", help="which of two values is a success, such as H")
    add("--failure", metavar="VALUE", help="the other value; needed only if there is no success")
    add("--no-intercept", action="store_true", help="leave the intercept out of a regression")

    add = parser.add_argument_group("prior").add_argument
    add("--prior", metavar="PRIOR", help="such as alpha=2,beta=2, or jeffreys; by default a weak one")

    add = parser.add_argument_group("summary").add_argument
    add("--ci-prob", metavar="P", type=probability, help="the mass of the intervals (default 0.89)")
    add("--compare", metavar="NAME", help="what to compare between groups, such as variance or coef[dose]")
    add("--lower-is-better", action="store_true", help="the best group is the one with the lowest value")

    output.add_arguments(parser)
    fit_state.add_arguments(parser)
    fit_files.add_arguments(parser)


def run(args: Namespace) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, on the cores that the reader needs
    from conjugate.cli import fit_model, fit_output

    with fit_state.opened(args, MEANING) as state:
        family, saved = fit_model.family_and_state(args)
        post, dropped = saved, 0
        if state.reads_files:
            fields = fit_model.fields(family, saved, args)
            with fit_files.reading(args, fields, state) as reader:
                prior = fit_model.prior(family, saved, fields, args.prior, reader)
                data, dropped = reader.reduce(prior, args.missing) or (None, 0)
            if data is not None and data.count > dropped:
                post = prior.absorb(data)
        if post is None:
            names = ", ".join(str(path or "standard input") for path in args.files or [None])
            raise InputError(f"There are no {'complete ' if dropped else ''}rows below the header of {names}.")

        # Saving comes after all that can fail, so that a run that failed can be repeated.
        text = fit_output.render(post, dropped, args)
        if args.report:
            fit_output.write_report(post, args)
        state.save(post)
    sys.stdout.write(text)
    return 0
