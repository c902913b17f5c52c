"""The integrator on densities whose mass and marginals are known."""

import numpy as np
import pytest
from scipy import stats

from conjugate.integration import IntegrationError, Target, Unbounded, integrate


def independent(*laws):
    return (lambda u: sum(distribution.logpdf(u[:, i]) for i, distribution in enumerate(laws))), [
        distribution.cdf for distribution in laws
    ]


def two_modes(gap, narrow, dims):
    first, second = stats.norm(0, 1), stats.norm(gap, narrow)

    def density(u):
        mixed = np.logaddexp(np.log(0.7) + first.logpdf(u[:, 0]), np.log(0.3) + second.logpdf(u[:, 0]))
        return mixed + stats.norm.logpdf(u[:, 1:]).sum(axis=1)

    return density, [lambda x: 0.7 * first.cdf(x) + 0.3 * second.cdf(x), *[stats.norm.cdf] * (dims - 1)]


def ridge(u):
    return stats.norm.logpdf(u[:, 0], 3, 2) + stats.norm.logpdf(u[:, 1], u[:, 0], 1e-5)


def banana(u):
    return stats.norm.logpdf(u[:, 0]) + stats.norm.logpdf(u[:, 1], u[:, 0] ** 2, 0.3)


def funnel(u):
    return stats.norm.logpdf(u[:, 0]) + stats.norm.logpdf(u[:, 1], 0, np.exp(u[:, 0] / 2))


log_gamma = stats.loggamma
NORMALISED = {
    "normal": independent(stats.norm()),
    "cauchy": independent(stats.cauchy(2, 3)),
    "narrow and far": independent(stats.norm(1e6, 1e-3), stats.norm(-12, 1e-4)),
    "wide": independent(stats.norm(-3e7, 1e6), stats.t(3)),
    "slow left tail": independent(log_gamma(0.1), log_gamma(2)),
    "skewed in three": independent(log_gamma(1), log_gamma(1), stats.logistic()),
    "kink": independent(stats.laplace(0.3), stats.norm()),
    "second mode": two_modes(12, 1, 2),
    "narrow second mode": two_modes(-40, 0.2, 1),
    "second mode in five": two_modes(12, 1, 5),
    "ridge": (ridge, [stats.norm(3, 2).cdf]),
    "banana": (banana, [stats.norm.cdf]),
    "funnel": (funnel, [stats.norm.cdf]),
    "skewed in six": independent(*[log_gamma(1)] * 3, *[log_gamma(5)] * 3),
    "twelve": independent(*[log_gamma(2)] * 4, *[stats.norm(100, 0.1)] * 8),
}
DIMENSIONS = {"ridge": 2, "banana": 2, "funnel": 2}


def run(density, dims, draws=4000):
    with np.errstate(all="ignore"):
        return integrate(Target(density, dims), draws, np.random.default_rng(0))


@pytest.mark.parametrize("name", NORMALISED)
def test_mass_and_draws_of_a_normalised_density(name):
    density, cdfs = NORMALISED[name]
    dims = DIMENSIONS.get(name, len(cdfs))
    result = run(density, dims)
    assert abs(result.log_mass) < max(result.error * (1 if dims <= 3 else 1.5), 1e-6)
    assert result.error < (2e-3 if dims <= 3 else 0.03)
    assert len(np.unique(result.draws[:, 0])) > (3980 if dims <= 3 else 3850)
    for axis, cdf in enumerate(cdfs):
        assert stats.kstest(result.draws[:, axis], cdf).pvalue > 1e-4


def test_far_tail_gets_its_share_of_draws():
    distribution = log_gamma(0.1)
    draws = run(independent(distribution, stats.norm())[0], 2, draws=200_000).draws[:, 0]
    assert stats.binomtest(int((draws < distribution.ppf(1e-3)).sum()), len(draws), 1e-3).pvalue > 1e-4


@pytest.mark.parametrize(
    "density",
    [
        lambda u: -np.logaddexp(0, u[:, 0]) - u[:, 1] ** 2,
        lambda u: -np.log1p(u[:, 0] ** 2) / 2 - u[:, 1] ** 2,
        lambda u: np.logaddexp(-(u[:, 0] ** 2), -60) - u[:, 1] ** 2,
    ],
    ids=["plateau", "harmonic tail", "low plateau"],
)
def test_infinite_mass_is_noticed(density):
    with pytest.raises(Unbounded):
        run(density, 2)


@pytest.mark.parametrize(
    "density",
    [
        lambda u: np.where(u[:, 0] < -2.5, np.nan, -(u[:, 0] ** 2) / 2),
        lambda u: 50 * np.cos(3 * u[:, 0]) - u[:, 0] ** 2 / 2000,
        lambda u: np.full(len(u), -np.inf),
    ],
    ids=["tail that cannot be computed", "many peaks", "no mass"],
)
def test_does_not_vouch_for(density):
    with pytest.raises(IntegrationError):
        run(density, 1)
