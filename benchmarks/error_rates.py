"""How often verification fails right draws and passes wrong ones. Prints the tables of docs/verification.md.

python -m benchmarks.error_rates [STUDY ...] [--seed N] [--scale X] [--models NAME ...] [--cache FOLDER]
"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from unittest import mock

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor
from scipy import optimize, stats

import conjugate as cj
from benchmarks.unsolved_models import UNSOLVED
from conjugate.inference import Analysis, analyse
from conjugate.testing import REFERENCE_MODELS
from conjugate.verification import points
from conjugate.verification.evidence import Evidence
from conjugate.verification.log_density import LogDensity
from conjugate.verification.multiplicity import KIND_SHARES, SHARES, adjust
from conjugate.verification.normal_tests import measure
from conjugate.verification.sample import Sample
from conjugate.verification.samplers import run_sampler
from conjugate.verification.sources import read_draws
from tests.sampler_faults import FAULTS, chains

ALPHA = 0.01
PARAMETERS = (1, 10, 100)


def _false_alarms(rng, runs: int, parameters: int, rho: float) -> int:
    tests = (adjust(measure(chains(rng, rho, parameters)), ["marginal"] * parameters) for _ in range(runs))
    return sum(bool(run["p_value"].min() <= ALPHA) for run in tests)


def _rate(count: int, runs: int) -> str:
    low, high = stats.binomtest(count, runs).proportion_ci()
    return f"{100 * count / runs:.1f}% ({100 * low:.1f}–{100 * high:.1f})"


def false_alarms(rng, options) -> Iterator[list]:
    runs = [round(options.scale * n) for n in (5000, 2500, 1000)]
    yield ["Autocorrelation", *[f"K = {k}, {n:,} runs" for k, n in zip(PARAMETERS, runs, strict=True)]]
    for rho in (-0.3, 0.0, 0.5, 0.9):
        yield [rho, *[_rate(_false_alarms(rng, n, k, rho), n) for k, n in zip(PARAMETERS, runs, strict=True)]]


def power(rng, options) -> Iterator[list]:
    """Counts only what Holm's first step finds in the wrong parameter, which the other parameters cannot lessen."""
    runs = round(options.scale * 2000)
    level = ALPHA * KIND_SHARES["marginal"]  # the least that marginals get under a closed form
    yield ["Error", "ESS", *[f"K = {k}" for k in PARAMETERS]]
    for error, rho, shift, spread in [
        ("0.2 sd shift", 0.5, 0.2, 1.0),
        ("10% too wide", 0.5, 0.0, 1.1),
        ("10% too narrow", 0.5, 0.0, 0.9),
        ("0.1 sd shift", 0.0, 0.1, 1.0),
    ]:
        measured = measure(shift + spread * chains(rng, rho, runs))
        smallest = np.min(
            [measured[f"p_{test}"] / share for test, share in SHARES.items() if f"p_{test}" in measured], axis=0
        )
        rates = [_rate(int((smallest <= level / k).sum()), runs) for k in PARAMETERS]
        yield [error, f"{4000 * (1 - rho) / (1 + rho):,.0f}", *rates]


def faults(rng, options) -> Iterator[list]:
    runs = round(options.scale * 50)
    yield ["Fault", f"Caught, of {runs}", f"Right draws failed, of {runs}"]
    for fault in FAULTS:
        failed = np.zeros(2, int)
        for _ in range(runs):
            model, right, wrong = fault(rng)
            failed += [cj.verify(model, draws, random_seed=rng).verdict == "fail" for draws in (wrong, right)]
        yield [fault.__doc__.rstrip("."), *failed]


def nuts_on_closed_forms(rng, options) -> Iterator[list]:
    yield ["Model", "Pass", "Inconclusive", "Fail"]
    for name in options.models or [name for name in REFERENCE_MODELS if name not in UNSOLVED]:
        analysis = analyse(REFERENCE_MODELS[name]())
        runs = _nutpie_runs(name, analysis.model, round(options.scale * 50), rng, options.cache)
        yield [f"`{name}`", *_verdicts(cj.verify(analysis, draws, random_seed=rng) for draws in runs)]


def _verdicts(results) -> list[int]:
    seen = Counter(result.verdict for result in results)
    return [seen[verdict] for verdict in ("pass", "inconclusive", "fail")]


def _cut(posterior, names, length: int = 1000) -> dict[str, np.ndarray]:
    """A long run of four chains as many runs, along a new first axis."""
    return {n: (x := posterior[n].to_numpy()).reshape(4, -1, length, *x.shape[2:]).swapaxes(0, 1) for n in names}


def _runs(stacked, count: int) -> list[dict]:
    return [dict(zip(stacked, run, strict=True)) for run in zip(*stacked.values(), strict=True)][:count]


def _nutpie_runs(name: str, model: pm.Model, count: int, rng, cache: Path | None) -> list[dict]:
    """Five separately tuned runs of nutpie with its defaults, each cut into a fifth of `count`."""
    if cache and (cache / f"{name}.npz").exists():
        stacked = dict(np.load(cache / f"{name}.npz"))
    else:
        compiled, names = nutpie.compile_pymc_model(model), [variable.name for variable in model.free_RVs]
        settings = {
            "draws": 1000 * -(-count // 5),
            "chains": 4,
            "cores": 1,
            "save_warmup": False,
            "progress_bar": False,
        }
        seeds = rng.integers(2**31, size=min(count, 5)).tolist()
        parts = [_cut(nutpie.sample(compiled, seed=seed, **settings)["posterior"], names) for seed in seeds]
        stacked = {n: np.concatenate([part[n] for part in parts]) for n in names}
        if cache:
            np.savez(cache / f"{name}.npz", **stacked)
    runs = _runs(stacked, len(next(iter(stacked.values()))))
    return [runs[at] for at in np.linspace(0, len(runs) - 1, min(count, len(runs))).astype(int)]


@contextmanager
def _score_tests(model: pm.Model, example: dict, rng):
    """Whether the tests that need no reference fail a run. The density is built once, and no table is made."""
    analysis, density = analyse(model), LogDensity(model, {name: x[0, :1] for name, x in example.items()})

    def fails(draws: dict) -> bool:
        sample = Sample(read_draws(analysis, draws)["posterior"].to_dataset(), analysis.frame)
        evidence = Evidence(analysis, None, sample, ALPHA, rng)
        return bool(evidence.points.impossible.any() or (evidence.tests["p_value"] <= ALPHA).any())

    with (
        mock.patch.object(Analysis, "reference", return_value=None),
        mock.patch.object(points, "LogDensity", return_value=density),
        np.errstate(all="ignore"),
    ):
        yield fails


def _spoilt(model: pm.Model, draws: dict, name: str, index: tuple, shift: float, scale: float) -> dict:
    """One element moved. A positive one is moved on the log scale, or it would simply become impossible."""
    positive = type(model.rvs_to_transforms[model[name]]).__name__ == "LogTransform"
    values = draws[name].copy()
    x = (np.log if positive else np.asarray)(values[:, :, *index])
    values[:, :, *index] = (np.exp if positive else np.asarray)(x.mean() + scale * (x - x.mean()) + shift * x.std())
    return draws | {name: values}


def score_tests(rng, options) -> Iterator[list]:
    """Faults go into the three parameters whose bulk ESS is nearest to 1,300, in turn, and in both directions.

    They are tried on whole runs, and on runs that are cut short where that ESS is 1,300.
    """
    yield ["Model", "Right runs failed", "ESS", "Faulty runs", "Shift", "Scale", "Shift, cut", "Scale, cut"]
    for name in options.models or UNSOLVED:
        model = UNSOLVED[name]()
        count = round(options.scale * {"thousand": 20, "item_response": 60}.get(name, 100))
        runs = _nutpie_runs(name, model, count, rng, options.cache)
        pooled = az.from_dict({"posterior": {n: np.concatenate([run[n] for run in runs[:4]]) for n in runs[0]}})
        sizes = az.ess(pooled).to_dataset() / len(runs[:4])
        # One share of a simplex cannot move alone.
        ess = {(n, at): float(x[at]) for n, x in sizes.items() if n != "w" for at in np.ndindex(x.shape)}
        chosen = sorted(ess, key=lambda element: abs(np.log(ess[element] / 1300)))[:3]
        some, caught = runs[:: 3 if name in ("thousand", "item_response") else 5], []
        with _score_tests(model, runs[0], rng) as fails:
            alarms = sum(map(fails, runs))
            for cut, (shift, scale) in product((False, True), ((0.2, 0), (0, 0.1))):
                caught.append(0)
                for run, element, sign in zip(some, cycle(chosen), cycle((1, -1))):
                    kept = {n: x[:, : round(1000 * 1300 / ess[element]) if cut else None] for n, x in run.items()}
                    caught[-1] += fails(_spoilt(model, kept, *element, sign * shift, 1 + sign * scale))
        low, _, high = sorted(ess[element] for element in chosen)
        yield [f"`{name}`", f"{alarms} of {len(runs)}", f"{low:,.0f}–{high:,.0f}", len(some), *caught]


def whole(rng, options) -> Iterator[list]:
    """All of `verify` on the same runs, with the numerical reference where there is one."""
    yield ["Model", "Reference", "Pass", "Inconclusive", "Fail"]
    for name in options.models or UNSOLVED:
        analysis = analyse(UNSOLVED[name]())
        runs = _nutpie_runs(name, analysis.model, round(options.scale * 20), rng, options.cache)
        results = [cj.verify(analysis, draws, random_seed=rng) for draws in runs]
        yield [f"`{name}`", sum("simulated" in set(r.table["reference"]) for r in results), *_verdicts(results)]


def _faulty_samplers(build, good: dict, count: int, rng) -> Iterator[tuple[str, list[dict]]]:
    """On the unconstrained coordinates. A wrong density is sampled by Metropolis-adjusted Langevin."""
    pooled = {name: x.reshape(4000, *x.shape[2:]) for name, x in good.items()}
    density = LogDensity(model := build(), pooled)
    start = density.unconstrain(pooled)
    factor = np.linalg.cholesky(np.cov(start.T))

    def declared(draws: np.ndarray) -> list[dict]:
        found = density.constrain(draws.reshape(-1, density.dimensions))
        return _runs({name: x.reshape(count, 4, 1000, *x.shape[1:]) for name, x in found.items()}, count)

    def langevin(target: LogDensity, step: float, adjusted: bool = True) -> list[dict]:
        def state(x):
            height, score = target.with_score(x)
            return x, height[:, None], step / 2 * score @ factor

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
    if any(model.rvs_to_transforms.values()):
        yield "Dropped Jacobian", langevin(LogDensity(model, pooled, jacobian=False), step)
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
        _runs({n: fitted[n].to_numpy().reshape(count, *x.shape) for n, x in good.items()}, count),
    )


def faulty_samplers(rng, options) -> Iterator[list]:
    count = round(options.scale * 10)
    yield ["Model", "Fault", f"Failed, of {count}"]
    for name in options.models or ("logistic", "robust", "multilevel"):
        model = UNSOLVED[name]()
        good = _nutpie_runs(name, model, 1, rng, options.cache)[0]
        with _score_tests(model, good, rng) as fails:
            for fault, runs in _faulty_samplers(UNSOLVED[name], good, count, rng):
                yield [f"`{name}`", fault, sum(map(fails, runs))]


def other_samplers(rng, options) -> Iterator[list]:
    """Chains are one long run, cut up. Each four of SMC's independent populations make a run."""
    count = round(options.scale * 25)
    yield ["Model", "Sampler", "Pass", "Inconclusive", "Fail"]
    for name in options.models or ("mean_and_variance", "logistic"):
        analysis = analyse(REFERENCE_MODELS[name]())
        names = [variable.name for variable in analysis.model.free_RVs]
        for sampler in ("smc", "metropolis", "slice", "pymc"):
            length = 2000 if sampler == "metropolis" else 1000
            size = {"draws": length, "chains": 4 * count} if sampler == "smc" else {"draws": length * count}
            seed = int(rng.integers(2**31))
            run = run_sampler(analysis.model, sampler, cores=1, random_seed=seed, progressbar=False, **size)
            runs = _runs(_cut(run["posterior"], names, length), count)
            yield [f"`{name}`", sampler, *_verdicts(cj.verify(analysis, draws, random_seed=rng) for draws in runs)]


def main() -> None:
    listed = (false_alarms, power, faults, nuts_on_closed_forms, score_tests, whole, faulty_samplers, other_samplers)
    studies = {study.__name__: study for study in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    parser.add_argument("--seed", type=int, default=20270102)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of runs")
    parser.add_argument("--models", nargs="+", help="only these")
    parser.add_argument("--cache", type=Path, help="a folder that keeps nutpie's draws for the next time")
    options = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    pytensor.config.cxx = ""  # everything that is compiled goes through Numba
    for name in options.studies or studies:
        rng = np.random.default_rng([options.seed, list(studies).index(name)])
        print(f"\n## {name}\n")
        for number, row in enumerate(studies[name](rng, options)):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
