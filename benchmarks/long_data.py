"""Regressions on 100,000 and 1,000,000 distinct rows, beside nutpie.

On a million rows nutpie would take most of an hour in all. Each of its gradients is a pass over the rows, so there it
is given the ESS of its run on 100,000, and ten times that run's time less the time of a run on 1,000.
"""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr

import conjugate as cj
from benchmarks.harness import Row, peak_mb, timed
from benchmarks.models.small import LONG
from benchmarks.race import OPTIONS, Declare, effective_draws, race, title

CHECKED_DRAWS = 60


def check_scores(model: pm.Model, idata: xr.DataTree) -> None:
    """With no peer's draws to compare: PyMC's own gradient must have a mean of zero at ours."""
    function = model.logp_dlogp_function(mode="NUMBA", ravel_inputs=True)
    function.set_extra_values({})
    columns = []
    for variable in model.free_RVs:
        values = idata.posterior[variable.name].to_numpy()[0, :CHECKED_DRAWS].reshape(CHECKED_DRAWS, -1)
        columns.append(np.log(values) if model.rvs_to_transforms[variable] else values)
    scores = np.array([function(point)[1].copy() for point in np.concatenate(columns, axis=1)])
    assert (np.abs(scores.mean(axis=0)) < 5 * scores.std(axis=0) / np.sqrt(CHECKED_DRAWS)).all()


def on_a_million(declare: Declare, shorter: Row) -> Row:
    model, overhead = declare(1_000_000), race("", declare(1000), None).peer_seconds
    seconds, ours = timed(lambda: cj.sample(model, **OPTIONS))
    check_scores(model, ours)
    work, ess = f"{title(declare)}, 1,000,000 rows ({ours.posterior.attrs['method']})", effective_draws(ours, model)[0]
    peer_seconds, memory = 10 * (shorter.peer_seconds - overhead), peak_mb(lambda: cj.sample(model, **OPTIONS))
    return Row(work, "nutpie, extrapolated", seconds, peer_seconds, 10, ess.min(), shorter.peer_ess, memory)


def rows() -> Iterator[Row]:
    for declare in LONG:
        yield (shorter := race(f"{title(declare)}, 100,000 rows", declare(100_000), 10))
        yield on_a_million(declare, shorter)
