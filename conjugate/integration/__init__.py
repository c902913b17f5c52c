"""The mass of a density of a few dimensions, and independent draws from it, without MCMC."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from conjugate.numerics import Array

from .lattice import fit_lattice
from .mixture import Mixture, log_student
from .peaks import IntegrationError, LogDensity, Peak, Unbounded, Uncomputable, find_peaks

__all__ = ["MOST_DIMENSIONS", "Integral", "IntegrationError", "Unbounded", "Uncomputable", "integrate"]

MOST_DIMENSIONS = 32
_LATTICE_DIMENSIONS = 3
_LEAST_PROPOSALS = 2000  # enough to check the approximation, however few draws are wanted


class Integral(NamedTuple):
    draws: Array
    log_mass: float
    error: float  # a bound on the error of `log_mass` from a lattice; three standard errors otherwise


def integrate(density: LogDensity, dims: int, draws: int, rng: np.random.Generator) -> Integral:
    """Integrate `density` over all of its `dims` dimensions.

    Raises
    ------
    IntegrationError
        If the result cannot be vouched for; its subclass Unbounded if the mass seems infinite.
    """
    peaks = find_peaks(density, dims, rng)
    if dims > _LATTICE_DIMENSIONS:
        mixture = Mixture(density, peaks, rng)
        return _draw(lambda count: mixture.propose(count, rng), draws, rng, repeats=0.02)

    lattices = [fit_lattice(_share_of(density, peaks, peak), peak) for peak in peaks]
    log_mass = float(logsumexp([lattice.log_mass for lattice in lattices]))
    shares = softmax([lattice.log_mass for lattice in lattices])

    def propose(count: int) -> tuple[Array, Array]:
        counts = rng.multinomial(count, shares)
        parts = [
            (share, *lattice.propose(n, rng)) for lattice, share, n in zip(lattices, shares, counts, strict=True) if n
        ]
        return np.concatenate([p for _, p, _ in parts]), np.concatenate([w - np.log(share) for share, _, w in parts])

    # The proposals fall between the lattice's points, so they would show what it stepped over.
    sampled = _draw(propose, draws, rng, repeats=0.001)
    error = float(shares @ [lattice.error for lattice in lattices])
    if abs(sampled.log_mass - log_mass) > 2 * sampled.error + error:
        raise IntegrationError("the lattice and the draws disagree about the mass")
    return Integral(sampled.draws, log_mass, error)


def _share_of(density: LogDensity, peaks: Sequence[Peak], own: Peak) -> LogDensity:
    """The part of the density that belongs to one peak. The parts are smooth, and sum to the whole."""
    if len(peaks) == 1:
        return density

    def part(points: Array) -> Array:
        claims = {id(peak): peak.log_mass + log_student(points, peak, nu=8) for peak in peaks}
        share: Array = claims[id(own)] - logsumexp(list(claims.values()), axis=0)
        return density(points) + share

    return part


def _draw(
    propose: Callable[[int], tuple[Array, Array]], draws: int, rng: np.random.Generator, repeats: float
) -> Integral:
    """Rejection sampling. A proposal whose weight tops the bound is repeated, so nothing is cut off.

    The bound is set so that at most the share `repeats` of the draws are such repeats.
    """
    points, logs = propose(max(int(1.15 * draws), _LEAST_PROPOSALS))
    while True:
        if np.isnan(logs).mean() > 0.01 or not np.isfinite(top := np.nanmax(logs)):
            raise Uncomputable("the density cannot be computed everywhere that it matters")
        weights = np.nan_to_num(np.exp(logs - top))
        if weights.mean() < 1 / 300:
            raise IntegrationError("a few points carry much of the mass")
        ordered = np.sort(weights)[::-1]
        excess = np.cumsum(ordered) - ordered * np.arange(1, len(ordered) + 1)
        bound = ordered[np.searchsorted(excess, repeats * weights.sum(), side="right") - 1]
        kept = np.repeat(np.arange(len(weights)), (weights / bound + rng.random(len(weights))).astype(int))
        # Enough for the draws, and for no one point to carry over a hundredth of the mass.
        if (shortfall := max(draws / len(kept), 100 / weights.sum()) - 1) <= 0:
            break
        if weights.sum() >= 100 and len(kept) < 0.05 * len(weights):
            raise IntegrationError("too few proposals are accepted")
        more_points, more_logs = propose(int(1.1 * shortfall * len(weights)) + 50)
        points, logs = np.concatenate([points, more_points]), np.concatenate([logs, more_logs])
    error = 3 * weights.std() / weights.mean() / np.sqrt(len(weights))
    return Integral(points[rng.permutation(kept)[:draws]], float(top + np.log(weights.mean())), float(error))
