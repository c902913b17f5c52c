"""The `conjugate` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

The modules import the library only inside `run`, so that `--help` and mistyped options answer at once.
"""

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from conjugate.cli import ab, explain, fit, report, verify
from conjugate.errors import ConjugateError

COMMANDS = {"verify": verify, "explain": explain, "report": report, "fit": fit, "ab": ab}

BAD_INPUT = 2
CRASHED = 4  # Python's own 1 would read as a failed verification
INTERRUPTED = 130  # as shells report SIGINT
PIPE_CLOSED = 141  # and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv` (by default the process's arguments) and return the exit code."""
    if argv is None:  # a fifth of a short run would go on searching the imported modules for garbage
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    _set_output(errors="backslashreplace")  # a name such as θ may be beyond the terminal's code page
    args = _parse(list(sys.argv[1:] if argv is None else argv))
    if getattr(args, "format", None) in ("csv", "json"):
        _set_output(errors="backslashreplace", encoding="utf-8")
    try:
        code: int = COMMANDS[args.command].run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ConjugateError, OSError, ModuleNotFoundError) as error:  # the last is an extra that is not installed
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
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # as slow as the rest of `--help` together

        print("conjugate", version("pymc-conjugate"))
        parser.exit()


def _set_output(errors: str, encoding: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors=errors)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="conjugate", description="Exact Bayesian inference for PyMC.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = (command.__doc__ or "").partition("\n")[0]
        command.add_arguments(subparsers.add_parser(name, help=summary, description=command.__doc__))
    if argv and argv[0] in COMMANDS:  # files may stand among the options, which argparse allows only without commands
        return subparsers.choices[argv[0]].parse_intermixed_args(argv[1:], argparse.Namespace(command=argv[0]))
    return parser.parse_args(argv)
