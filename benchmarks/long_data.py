"""Regressions on 100,000 and 1,000,000 distinct rows, beside an estimate of nutpie's time.

nutpie would take hours in all. So it runs on a few thousand rows of the same model, for its ESS and its number of
gradients, which are taken to hold at any size. Its time is that number, doubled for tuning, times the time of the
compiled gradient on all the rows, over two cores. That is rough: large.py runs one row in full, and there nutpie does
better than this estimate.
"""

import time
from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr

import conjugate as cj
from benchmarks.harness import Row, peak_mb
from benchmarks.models.small import LONG
from benchmarks.race import OPTIONS, effective_draws, title

FEW_ROWS = 5000
TIMED_GRADIENTS = 60


def gradient_seconds(model: pm.Model, idata: xr.DataTree) -> float:
    """The gradients are taken at our draws, where their mean must be zero."""
    function = model.logp_dlogp_function(mode="NUMBA", ravel_inputs=True)
    function.set_extra_values({})
    columns = []
    for variable in model.free_RVs:
        values = idata.posterior[variable.name].to_numpy()[0, :TIMED_GRADIENTS].reshape(TIMED_GRADIENTS, -1)
        columns.append(np.log(values) if model.rvs_to_transforms[variable] else values)
    points = np.concatenate(columns, axis=1)
    function(points[0])
    start = time.perf_counter()
    scores = np.array([function(point)[1].copy() for point in points])
    seconds = (time.perf_counter() - start) / TIMED_GRADIENTS
    assert (np.abs(scores.mean(axis=0)) < 5 * scores.std(axis=0) / np.sqrt(TIMED_GRADIENTS)).all()
    return seconds


def measured(model: pm.Model) -> tuple[xr.DataTree, float]:
    """Our draws and their peak memory, from one run."""
    results = []
    memory = peak_mb(lambda: results.append(cj.sample(model, **OPTIONS)))
    return results[0], memory


def rows(sizes: tuple[int, ...] = (100_000, 1_000_000)) -> Iterator[Row]:
    for declare in LONG:
        theirs = pm.sample(model=(short := declare(FEW_ROWS)), **OPTIONS)
        gradients, peer_ess = 2 * int(theirs.sample_stats["n_steps"].sum()), effective_draws(theirs, short)[0].min()
        for size in sizes:
            ours, memory = measured(model := declare(size))
            attrs, ess = ours.posterior.attrs, effective_draws(ours, model)[0].min()
            peer_seconds = gradients * gradient_seconds(model, ours) / OPTIONS["cores"]
            work = f"{title(declare)}, {size:,} rows ({attrs['method']})"
            yield Row(work, "nutpie, estimated", attrs["sampling_time"], peer_seconds, 10, ess, peer_ess, memory)
