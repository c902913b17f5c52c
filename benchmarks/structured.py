"""Structured Gaussian priors and discrete unknowns, beside `pm.sample`."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.models.discrete import coal_mining, outliers
from benchmarks.models.structured import STRUCTURED, local_level
from benchmarks.race import race, race_all


def rows() -> Iterator[Row]:
    yield from race_all(STRUCTURED, 10, 50)
    yield race("Local level, 1,000 steps", local_level(1000), 10, lambda: local_level(10_000))
    yield race("Coal mining, a switchpoint", coal_mining(), 10)
    yield race("Outlier flags, 100 rows", outliers(), 10)
