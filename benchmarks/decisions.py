"""Comparing groups against bayesian-testing's Monte Carlo; fitting a prior against passes of SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from bayesian_testing.experiments import BinaryDataTest
from numpy.typing import ArrayLike
from scipy import stats

import conjugate as cj
from benchmarks.harness import Row, peak_mb, timed

PASSES = 20


def _compare(successes: ArrayLike, trials: ArrayLike) -> pd.DataFrame:
    return cj.compare(cj.BetaBernoulli(1, 1).update(successes, trials=trials, by=np.arange(len(trials))))


def _simulate(successes: ArrayLike, trials: ArrayLike) -> tuple[dict[str, float], ...]:
    test = BinaryDataTest()
    for arm, (k, n) in enumerate(zip(successes, trials, strict=True)):
        test.add_variant_data_agg(str(arm), int(n), int(k), a_prior=1, b_prior=1)
    return test.eval_simulation(seed=0)  # its 20,000 draws by default


def _groups(count: int, most_trials: int) -> tuple[ArrayLike, ArrayLike]:
    rng = np.random.default_rng(0)
    trials = rng.integers(1, most_trials, count)
    return rng.binomial(trials, rng.beta(3, 40, count)), trials


def _comparison(work: str, successes: ArrayLike, trials: ArrayLike, **figures: float) -> Row:
    seconds, table = timed(partial(_compare, successes, trials))
    peer_seconds, (probabilities, losses, _) = timed(partial(_simulate, successes, trials))
    np.testing.assert_allclose(table["prob_best"], list(probabilities.values()), atol=0.015)
    np.testing.assert_allclose(table["expected_loss"], list(losses.values()), rtol=0.1, atol=1e-6)
    return Row(work, "bayesian-testing", seconds, peer_seconds, **figures)


def _fit(successes: ArrayLike, trials: ArrayLike) -> cj.BetaBernoulli:
    return cj.BetaBernoulli.fit_prior(successes, trials=trials, by=np.arange(len(trials)))


def _fitting(count: int, most_trials: int) -> Row:
    successes, trials = _groups(count, most_trials)
    seconds, prior = timed(partial(_fit, successes, trials))

    def one_pass(alpha: float = 1.0, beta: float = 1.0) -> float:
        return float(stats.betabinom.logpmf(successes, trials, alpha * prior.alpha, beta * prior.beta).sum())

    pass_seconds, highest = timed(one_pass)
    assert all(one_pass(*factors) < highest for factors in ((1.01, 1), (1, 1.01), (0.99, 0.99), (1.01, 1.01)))
    np.testing.assert_allclose(prior.scores["log_evidence"].max(), highest, rtol=1e-8)
    return Row(
        f"fit_prior, {count:,} groups of up to {most_trials:,} trials",
        f"{PASSES} passes of SciPy's betabinom.logpmf",
        seconds,
        PASSES * pass_seconds,
        goal=1,
        peak_mb=peak_mb(partial(_fit, successes, trials)),
        growth=timed(partial(_fit, *_groups(10 * count, most_trials)))[0] / seconds,
    )


def rows(arms: int = 1000, groups: int = 100_000) -> Iterator[Row]:
    yield _comparison("compare, 2 arms of 1,000 trials", [120, 135], [1000] * 2, goal=2)
    yield _comparison("compare, 2 arms of 10 million trials", [300_000, 301_000], [10**7] * 2, goal=2)
    many, more = (partial(_compare, *_groups(count, 1000)) for count in (arms, 10 * arms))
    figures = {"peak_mb": peak_mb(many), "growth": timed(more)[0] / timed(many)[0]}
    yield _comparison(f"compare, {arms:,} arms", *many.args, **figures)
    yield _fitting(groups, 200)
    yield _fitting(groups, 1_000_000)
