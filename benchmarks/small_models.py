"""Models with a few parameters and nothing conjugate, beside nutpie."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.models.small import KINDS, SMALL
from benchmarks.race import race_all

EVERY = 4  # of the simulated kinds: nutpie compiles each for about ten seconds


def rows() -> Iterator[Row]:
    yield from race_all(SMALL, 10, 25)
    yield from race_all(KINDS[::EVERY], 10, 25)
