"""The `conjugate` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

The modules import the library only inside `run`, so that `--help` and mistyped options answer at once.
"""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from conjugate.cli import explain, fit, report, verify

COMMANDS = {"verify": verify, "explain": explain, "report": report, "fit": fit}

BAD_INPUT = 2
CRASHED = 4  # Python's own 1 would read as a failed verification
INTERRUPTED = 130  # as shells report SIGINT
PIPE_CLOSED = 141  # and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (by default the process's arguments) and return the exit code."""
    args = _parser().parse_args(argv)
    try:
        code: int = COMMANDS[args.command].run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, OSError, ImportError) as error:
        print(f"conjugate {args.command}: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        return CRASHED
    return code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # as slow as the rest of `--help` together

        print("conjugate", version("pymc-conjugate"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="conjugate", description="Exact Bayesian inference for PyMC.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = (command.__doc__ or "").partition("\n")[0]
        command.add_arguments(subparsers.add_parser(name, help=summary, description=command.__doc__))
    return parser
