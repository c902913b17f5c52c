"""`cj.report` on hierarchical models, given nutpie's draws, against the goal of three seconds."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pymc as pm

import conjugate as cj
from benchmarks.harness import Row, timed
from benchmarks.models import hierarchical

MODELS = (hierarchical.rats, hierarchical.eight_schools, hierarchical.radon)
GOAL_SECONDS = 3.0


def rows(models: Sequence[Callable[[], pm.Model]] = MODELS, draws: int = 1000) -> Iterator[Row]:
    for build in models:
        model = build()
        idata = pm.sample(draws, chains=4, model=model, nuts_sampler="nutpie", random_seed=0, progressbar=False)
        with TemporaryDirectory() as folder:
            seconds, page = timed(partial(cj.report, model, Path(folder, "report.html"), idata, random_seed=0))
            assert "Posterior predictive check" in page.read_text("utf-8")
        yield Row(f"report, {build.__name__}", "the goal", seconds, GOAL_SECONDS, goal=1)
