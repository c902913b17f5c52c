"""How often verification fails right draws and passes wrong ones. Prints the tables of docs/verification.md.

python -m benchmarks.error_rates [false_alarms power faults nuts] [--seed N] [--scale X]
"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import conjugate as cj
from conjugate.testing import REFERENCE_MODELS
from conjugate.verification.judgement import FAMILY_SHARES
from conjugate.verification.score_tests import SHARES, adjust, measure
from tests.sampler_faults import FAULTS, chains

ALPHA = 0.01
PARAMETERS = (1, 10, 100)


def _false_alarms(rng, runs: int, parameters: int, rho: float) -> int:
    tests = (adjust(measure(chains(rng, rho, parameters)), np.ones(parameters)) for _ in range(runs))
    return sum(bool(run["p_value"].min() <= ALPHA) for run in tests)


def _rate(count: int, runs: int) -> str:
    low, high = stats.binomtest(count, runs).proportion_ci()
    return f"{100 * count / runs:.1f}% ({100 * low:.1f}–{100 * high:.1f})"


def false_alarms(rng, scale: float) -> Iterator[list]:
    runs = [round(scale * n) for n in (5000, 2500, 1000)]
    yield ["Autocorrelation", *[f"K = {k}, {n:,} runs" for k, n in zip(PARAMETERS, runs, strict=True)]]
    for rho in (-0.3, 0.0, 0.5, 0.9):
        yield [rho, *[_rate(_false_alarms(rng, n, k, rho), n) for k, n in zip(PARAMETERS, runs, strict=True)]]


def power(rng, scale: float) -> Iterator[list]:
    """Counts only what Holm's first step finds in the wrong parameter, which the other parameters cannot lessen."""
    runs = round(scale * 2000)
    level = ALPHA * FAMILY_SHARES["marginal"]  # the least that marginals get in a whole verification
    yield ["Error", "ESS", *[f"K = {k}" for k in PARAMETERS]]
    for error, rho, shift, spread in [
        ("0.2 sd shift", 0.5, 0.2, 1.0),
        ("10% too wide", 0.5, 0.0, 1.1),
        ("10% too narrow", 0.5, 0.0, 0.9),
        ("0.1 sd shift", 0.0, 0.1, 1.0),
    ]:
        measured = measure(shift + spread * chains(rng, rho, runs))
        smallest = np.min([measured[f"p_{test}"] / share for test, share in SHARES.items()], axis=0)
        rates = [_rate(int((smallest <= level / k).sum()), runs) for k in PARAMETERS]
        yield [error, f"{4000 * (1 - rho) / (1 + rho):,.0f}", *rates]


def faults(rng, scale: float) -> Iterator[list]:
    runs = round(scale * 50)
    yield ["Fault", f"Caught, of {runs}", f"Right draws failed, of {runs}"]
    for fault in FAULTS:
        failed = np.zeros(2, int)
        for _ in range(runs):
            model, right, wrong = fault(rng)
            failed += [cj.verify(model, draws, random_seed=rng).verdict == "fail" for draws in (wrong, right)]
        yield [fault.__doc__.rstrip("."), *failed]


def _other_families() -> dict[str, pm.Model]:
    """With the reference models, these cover every family."""
    with pm.Model() as waits:
        pm.Exponential("y", pm.Gamma("rate", 1, 1), observed=[2.0, 3.5, 4.5])
    x = np.linspace(-1, 2, 8)
    with pm.Model() as regression:
        sd = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        coef = pm.Normal("coef", 0, 3 * sd, shape=2)
        pm.Normal("y", coef[0] + coef[1] * x, sd, observed=x + np.cos(7 * x))
    return {"Gamma-exponential": waits, "Regression with unknown variance": regression}


def _nuts_models() -> dict[str, pm.Model]:
    return _other_families() | {f"`{name}`": build() for name, build in REFERENCE_MODELS.items()}


def _nuts_row(name: str, rng, runs: int) -> list:
    model = _nuts_models()[name]
    compiled, seen = nutpie.compile_pymc_model(model), Counter()
    for seed in rng.integers(2**31, size=runs).tolist():
        draws = nutpie.sample(compiled, chains=4, cores=1, seed=seed, save_warmup=False, progress_bar=False)
        result = cj.verify(model, draws, random_seed=rng)
        seen.update([result.verdict, *["diverged"] * bool(result.divergences)])
    return [name, *[seen[outcome] for outcome in ("pass", "inconclusive", "fail", "diverged")]]


def nuts(rng, scale: float) -> Iterator[list]:
    yield ["Model", "Pass", "Inconclusive", "Fail", "Runs with divergences"]
    names = list(_nuts_models())
    with ProcessPoolExecutor(2) as pool:
        yield from pool.map(partial(_nuts_row, runs=round(scale * 50)), names, rng.spawn(len(names)))


def main() -> None:
    studies = {study.__name__: study for study in (false_alarms, power, faults, nuts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    parser.add_argument("--seed", type=int, default=20270102)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of runs")
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for name in arguments.studies or studies:
        rng = np.random.default_rng([arguments.seed, list(studies).index(name)])
        print(f"\n## {name}\n")
        for number, row in enumerate(studies[name](rng, arguments.scale)):
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
