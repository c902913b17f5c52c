"""`verify` on given draws, beside `az.summary`, which checks nothing against an exact answer."""

from collections.abc import Iterator

import arviz as az
import numpy as np
import pymc as pm

import conjugate as cj
from benchmarks.harness import Row, peak_mb, timed


def _rates(parameters: int, rng: np.random.Generator) -> tuple[pm.Model, dict]:
    successes = rng.binomial(40, 0.3, parameters)
    with pm.Model() as model:
        pm.Binomial("y", n=40, p=pm.Beta("theta", 2, 2, shape=parameters), observed=successes)
    return model, {"theta": rng.beta(2 + successes, 42 - successes, (4, 1000, parameters))}


def _group_effects(parameters: int, rng: np.random.Generator) -> tuple[pm.Model, dict]:
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu"), shape=parameters - 1)
        pm.Normal("y", effect, observed=rng.normal(size=parameters - 1))
    draws = cj.solve(model).sample(4000, random_seed=rng)
    return model, {name: values.reshape(4, 1000, *values.shape[1:]) for name, values in draws.items()}


def _scalars(parameters: int, rng: np.random.Generator) -> tuple[pm.Model, dict]:
    with pm.Model() as model:
        for number in range(parameters):
            pm.Binomial(f"y{number}", n=40, p=pm.Beta(f"theta{number}", 2, 2), observed=10)
    return model, {f"theta{number}": rng.beta(12, 32, (4, 1000)) for number in range(parameters)}


def _unsolved(parameters: int, rng: np.random.Generator) -> tuple[pm.Model, dict]:
    """The Potential hides that these can be drawn directly, so only the score tests apply."""
    with pm.Model() as model:
        pm.Potential("density", pm.logp(pm.Gumbel.dist(0, 1), pm.Flat("x", shape=parameters)))
    return model, {"x": rng.gumbel(size=(4, 1000, parameters))}


def _row(build, what: str, parameters: int, smaller: Row | None = None) -> Row:
    model, draws = build(parameters, np.random.default_rng(0))
    idata = az.from_dict({"posterior": draws})
    seconds, result = timed(lambda: cj.verify(model, idata, random_seed=0))
    peer_seconds, summary = timed(lambda: az.summary(idata))
    ours = result.table.loc[summary.index, ["mcmc_mean", "r_hat", "ess_bulk", "ess_tail"]]
    np.testing.assert_allclose(ours, summary[["mean", "r_hat", "ess_bulk", "ess_tail"]])
    return Row(
        f"Verify {parameters:,} {what} × 4,000 draws",
        "az.summary",
        seconds,
        peer_seconds,
        goal=smaller and 0.5,
        peak_mb=smaller and peak_mb(lambda: cj.verify(model, idata, random_seed=0)),
        growth=smaller and seconds / smaller.seconds,
    )


def rows() -> Iterator[Row]:
    for build, what in (
        (_rates, "Beta rates"),
        (_group_effects, "correlated Gaussians"),
        (_unsolved, "parameters by their score"),
    ):
        yield (small := _row(build, what, 100))
        yield _row(build, what, 1000, small)
    yield _row(_scalars, "scalar variables", 500, _row(_scalars, "scalar variables", 50))
