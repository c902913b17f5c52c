"""Check a sampler's draws and find_MAP against each model's posterior.

Exit code: 0 pass, 1 fail, 2 bad input, 3 inconclusive.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from conjugate.cli import models_file, options
from conjugate.errors import ConjugateError, InputError

if TYPE_CHECKING:
    import pymc as pm

    from conjugate.verification import Verification

EXIT_CODES = {"fail": 1, "inconclusive": 3, "pass": 0}  # worst first
# Named here too, because `--help` cannot wait for PyMC to load.
SAMPLERS = ("nutpie", "pymc", "metropolis", "slice", "smc", "advi", "fullrank_advi")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models_file.add_arguments(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--draws",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="check these draws and do not sample: a netCDF, .npz or .npy file, or CSV files such as CmdStan's",
    )
    source.add_argument("--sampler", choices=SAMPLERS, help="default: nutpie")
    parser.add_argument("--seed", type=options.seed, metavar="N", help="make the run repeatable")
    parser.add_argument("--format", choices=("table", "json"), default="table", help="default: table")
    parser.add_argument(
        "--report", type=options.report_path, metavar="FILE", help="also write an .html or .ipynb report"
    )


def run(args: argparse.Namespace) -> int:
    models = models_file.load_models(args.file, args.model)
    if args.draws and len(models) > 1:
        raise InputError(f"--draws belong to one model; choose it with --model, from {', '.join(models)}")

    from conjugate.cli.precompile import precompiling

    results, by_nutpie = {}, not args.draws and args.sampler in (None, "nutpie")
    with precompiling(list(models.values()) if by_nutpie else []):
        for number, (name, model) in enumerate(models.items(), start=1):
            if not args.draws:
                print(f"[{number}/{len(models)}] {name}: compiling and sampling", file=sys.stderr, flush=True)
            results[name] = _verify(name, model, args)
            if args.format == "table":
                print(f"== {name} ==\n{results[name]}\n", flush=True)

    verdict = min((result.verdict for result in results.values()), key=list(EXIT_CODES).index)
    if args.format == "json":
        details = {name: result.to_dict() for name, result in results.items()}
        print(json.dumps({"verdict": verdict, "models": details}, indent=2))
    else:
        each = ", ".join(f"{name}: {result.verdict}" for name, result in results.items())
        print(f"Overall: {verdict.upper()} ({each})")
    if args.report:
        from conjugate.reporting import report

        report(models, args.report, results, title=args.file.name, random_seed=args.seed)
    return EXIT_CODES[verdict]


def _verify(name: str, model: "pm.Model", args: argparse.Namespace) -> "Verification":
    from conjugate.verification import verify

    try:
        with redirect_stdout(sys.stderr):  # PyMC draws its progress bars on standard output
            return verify(
                model,
                args.draws,
                random_seed=args.seed,
                sampler=args.sampler,
                progressbar=sys.stderr.isatty(),
            )
    except ConjugateError as error:
        raise InputError(f"{name}: {error}") from error
