"""Runs of real samplers, right and faulty, on which benchmarks/error_rates.py tries `verify`."""

from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import numpy as np
import nutpie
import pymc as pm
from scipy import optimize

from benchmarks.unsolved_models import UNSOLVED
from conjugate.testing import REFERENCE_MODELS
from conjugate.verification.samplers import run_sampler
from conjugate.verification.scores.log_density import LogDensity

MODELS = {**REFERENCE_MODELS, **UNSOLVED}
CHAINS = 4
TUNINGS = 5  # separately tuned sets of chains, each of which is cut into many runs
LENGTHS = {"nutpie": 1000, "smc": 1000, "metropolis": 2000, "slice": 500, "pymc": 500}


def right_runs(name: str, sampler: str, count: int, seed: int, cache: Path | None) -> list[dict]:
    """About `count` runs with the sampler's defaults, which share no draw."""
    file = cache and cache / f"{name}-{sampler}-{count}-{seed}.npz"
    if file and file.exists():
        return _unstacked(dict(np.load(file)))
    model, length, pieces = MODELS[name](), LENGTHS[sampler], -(-count // TUNINGS)
    settings = {"draws": length * pieces, "chains": CHAINS * TUNINGS, "cores": 1}
    seed = crc32(f"{name} {sampler} {seed}".encode())
    if sampler == "smc":  # whose chains are populations, and cannot be cut
        settings |= {"draws": length, "chains": CHAINS * count}
    if sampler == "nutpie":
        run = nutpie.sample(nutpie.compile_pymc_model(model), seed=seed, progress_bar=False, **settings)
    else:
        run = run_sampler(model, sampler, random_seed=seed, progressbar=False, **settings)
    stacked = {}
    for variable in model.free_RVs:
        x = run["posterior"][variable.name].to_numpy()
        cut = x.reshape(-1, CHAINS, x.shape[1] // length, length, *x.shape[2:]).swapaxes(1, 2)
        stacked[variable.name] = cut.reshape(-1, *cut.shape[2:])
    if file:
        np.savez(file, **stacked)
    return _unstacked(stacked)


def regrouped(runs: list[dict], times: int) -> Iterator[dict]:
    """The runs, and then their chains in other sets of four, of which no two have more than one chain in common."""
    for step in range(min(times, -(-len(runs) // (CHAINS - 1)))):
        for first in range(len(runs)):
            members = [runs[(first + step * chain) % len(runs)] for chain in range(CHAINS)]
            yield {name: np.stack([run[name][chain] for chain, run in enumerate(members)]) for name in runs[0]}


def faulty_runs(name: str, good: dict, count: int, rng) -> Iterator[tuple[str, list[dict]]]:
    """On the unconstrained coordinates. A wrong density is sampled by Metropolis-adjusted Langevin."""
    build, pooled = MODELS[name], {n: x.reshape(4000, *x.shape[2:]) for n, x in good.items()}
    density = LogDensity(model := build(), pooled)
    start = density.unconstrain(pooled)
    factor = np.linalg.cholesky(np.cov(start.T))

    def declared(draws: np.ndarray) -> list[dict]:
        found = density.constrain(draws.reshape(-1, density.dimensions))
        return _unstacked({n: x.reshape(count, 4, 1000, *x.shape[1:]) for n, x in found.items()})

    def langevin(target: LogDensity, step: float, adjusted: bool = True) -> list[dict]:
        def state(x):
            logp, score = target.with_score(x)
            return x, logp[:, None], step / 2 * score @ factor

        now, kept = state(start[rng.integers(4000, size=4 * count)]), []
        for _ in range(2200):
            noise = rng.standard_normal(now[0].shape)
            new = state(now[0] + step * (now[2] + noise) @ factor.T)
            ratio = new[1] - now[1] + (noise**2 - (noise + now[2] + new[2]) ** 2).sum(axis=1, keepdims=True) / 2
            accept = np.log(rng.random(ratio.shape)) < ratio if adjusted else np.isfinite(ratio)
            now = tuple(np.where(accept, a, b) for a, b in zip(new, now, strict=True))
            kept.append(now[0])
        return declared(np.stack(kept[200::2], axis=1))

    def reweighted(weight: float) -> LogDensity:
        with build() as other:
            pm.Potential("fault", (weight - 1) * pm.logp(other["y"], other.rvs_to_values[other["y"]]).ravel()[:5])
        return LogDensity(other, pooled)

    step = 1.2 * density.dimensions ** (-1 / 6)
    yield "None: adjusted Langevin", langevin(density, step)
    transformed = any(model.rvs_to_transforms.values())
    yield "Dropped Jacobian", langevin(LogDensity(model, pooled, jacobian=False), step) if transformed else []
    yield "Five rows of the likelihood dropped", langevin(reweighted(0), step)
    yield "Five rows counted twice", langevin(reweighted(2), step)
    yield "Uncorrected Langevin, at 0.7 of that step", langevin(density, 0.7 * step, adjusted=False)

    def cost(x):
        return tuple(-part[0] for part in density.with_score(x[None]))

    mode = optimize.minimize(cost, start.mean(axis=0), jac=True).x
    hessian = optimize.approx_fprime(mode, lambda x: cost(x)[1], 1e-6)
    yield (
        "Laplace approximation",
        declared(rng.multivariate_normal(mode, np.linalg.inv(hessian + hessian.T) * 2, 4000 * count)),
    )
    fitted = run_sampler(model, "advi", draws=1000 * count, n=30_000, random_seed=1, progressbar=False)["posterior"]
    yield (
        "Mean-field ADVI (one fit)",
        _unstacked({n: fitted[n].to_numpy().reshape(count, *x.shape) for n, x in good.items()}),
    )


def _unstacked(stacked: dict) -> list[dict]:
    return [dict(zip(stacked, run, strict=True)) for run in zip(*stacked.values(), strict=True)]
