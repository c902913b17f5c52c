"""Models with a few parameters and nothing conjugate, beside nutpie."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.models.small import SMALL, lasso, logistic, monotonic_effect, poisson, weibull_survival
from benchmarks.race import race_all

# Every fourth of the simulated regressions: nutpie compiles each for about ten seconds.
SIMULATED = (logistic, poisson, lasso, monotonic_effect, weibull_survival)


def rows() -> Iterator[Row]:
    yield from race_all(SMALL, 10, 25)
    yield from race_all(SIMULATED, 10, 25)
