"""Argument types that several commands share. They refuse a bad value before any long work starts."""

from argparse import ArgumentTypeError
from pathlib import Path

from conjugate.errors import ConjugateError


def seed(text: str) -> int:
    """A random seed."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number of 0 or more, got {text!r}")
    return int(text)


def report_path(text: str) -> Path:
    """Where a report can be written."""
    from conjugate.reporting import check_report_path

    try:
        return check_report_path(text)
    except ConjugateError as error:
        raise ArgumentTypeError(error) from None


def probability(text: str) -> float:
    """The mass of an interval."""
    if not 0 < float(text) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, got {text}")
    return float(text)
