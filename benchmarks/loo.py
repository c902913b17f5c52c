"""Leave-one-out cross-validation, its own draws included, against one `cj.sample` of the same model."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pymc as pm

import conjugate as cj
from benchmarks.harness import Row, peak_mb, timed
from benchmarks.models import hierarchical, multilevel

MODELS = (
    hierarchical.rats,
    hierarchical.eight_schools,
    hierarchical.radon,
    hierarchical.kidney,
    multilevel.cbpp,
    multilevel.grouse_ticks,
)
_TRACED_SECONDS = 2  # tracing the memory of a longer run would take most of the benchmark's time


def rows(models: Sequence[Callable[[], pm.Model]] = MODELS) -> Iterator[Row]:
    for build in models:
        model = build()
        validate = partial(cj.loo, model, random_seed=0)
        seconds, result = timed(validate)
        assert not result.warning
        peer_seconds, _ = timed(partial(cj.sample, model, random_seed=0, quiet=True))
        peak = peak_mb(validate) if seconds < _TRACED_SECONDS else None
        yield Row(f"loo, {build.__name__}", "cj.sample", seconds, peer_seconds, goal=1 / 3, peak_mb=peak)
