"""Whether autocorrelated normal scores are standard normal. Knows nothing of models or labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .autocorrelation import Floats, agreement, degrees_of_freedom, effective_size

TAIL = 0.05
POWER = 0.9
# How a quantity's part of alpha is divided. Most faults move the mean or the spread first.
SHARES = {"mean": 0.52, "spread": 0.36, "lower": 0.05, "upper": 0.05, "extreme": 0.02}
_CELLS_PER_BLOCK = 250_000  # temporaries stay in the cache


@dataclass(frozen=True)
class Detectable:
    """The smallest errors in any one parameter that a verification had a 90% chance of finding.

    Attributes
    ----------
    shift : float
        In posterior standard deviations.
    scale : float
        As a fraction of the posterior standard deviation.

    Examples
    --------
    >>> Detectable(shift=0.08, scale=0.06).shift
    0.08
    """

    shift: float
    scale: float

    def __str__(self) -> str:
        return (
            f"A shift of {self.shift:.2g} sd or a scale error of {self.scale:.1%} in any one parameter "
            f"would have been found with {POWER:.0%} probability."
        )


def measure(scores: Floats, reference_size: float = np.inf) -> pd.DataFrame:
    """Effect sizes, ESS and unadjusted p-values of scores shaped (quantity, chain, draw), a row for each.

    `reference_size` is the number of simulated values that stood in for the exact cdf; their noise is added.
    """
    step = max(_CELLS_PER_BLOCK // scores[0].size, 1)
    blocks = [_measure_block(scores[at : at + step], reference_size) for at in range(0, len(scores), step)]
    return pd.DataFrame({name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]})


def _measure_block(scores: Floats, reference_size: float) -> dict[str, Floats]:
    flat = scores.reshape(len(scores), -1)
    draws = flat.shape[1]
    squares = scores**2
    ess_mean, ess_spread = effective_size(scores), effective_size(squares)

    def p_value(deviate: Floats, ess: Floats, short: Any = False) -> Floats:
        """`deviate` is the signed root of the likelihood ratio per effective draw."""
        t = deviate / (_margin(ess, draws, short) * np.sqrt(1 / ess + 1 / reference_size))
        return np.asarray(2 * special.stdtr(degrees_of_freedom(ess, draws), -np.abs(t)))

    shift = flat.mean(axis=1)
    square = np.maximum(squares.mean(axis=(1, 2)), np.finfo(float).tiny)
    extreme = np.take_along_axis(flat, np.abs(flat).argmax(axis=1)[:, None], axis=1)[:, 0]
    found = {
        "shift": shift,
        "scale": flat.std(axis=1),
        "extreme": extreme,
        "ess_mean": ess_mean,
        "ess_spread": ess_spread,
        "reference_size": np.full(len(flat), reference_size, dtype=float),
        "agreement": agreement(scores),
        "p_mean": p_value(shift, ess_mean),
        "p_spread": p_value(np.sqrt(special.kl_div(1, square).clip(min=0)), ess_spread, square < 1),
        # A union bound, which holds whatever the autocorrelation: it finds stray and impossible draws.
        "p_extreme": np.minimum(2 * draws * special.ndtr(-np.abs(extreme)), 1.0),
    }
    # A tail's ESS is taken at the sample's own quantile, so that a missing tail still has one.
    ordered = np.sort(flat, axis=1)
    rank = int(TAIL * draws)
    for side, sign, own in (("lower", 1, ordered[:, rank]), ("upper", -1, ordered[:, -1 - rank])):
        share = (sign * flat < special.ndtri(TAIL)).mean(axis=1)
        ess = np.minimum(effective_size(sign * scores <= sign * own[:, None, None]), ess_spread)
        divergence = special.rel_entr(share, TAIL) + special.rel_entr(1 - share, 1 - TAIL)
        found |= {side: share, f"p_{side}": p_value(np.sqrt(2 * divergence.clip(min=0)), ess, share < TAIL)}
    return found


def _margin(ess: Floats, draws: int, short: Any = False) -> Floats:
    """Widens a standard error, since sums of autocorrelated terms are more skewed than their references.

    Most of all where the draws fall `short` of a tail: a right sampler that happens to make no long excursion
    looks too narrow, and better mixed than it is. The constants come from NUTS runs on skewed posteriors.
    """
    return np.asarray(1.03 * np.maximum(draws / ess, 1.0) ** np.where(short, 0.15, 0.05))


def adjust(measured: pd.DataFrame, families: Floats) -> pd.DataFrame:
    """Replaces the p-values by those of Holm's weighted procedure over all tests; adds `p_value`, `weight`.

    Quantities with one value in `families` share that much of alpha. One that repeats or mirrors an earlier
    one, such as the other half of a symmetric matrix, takes no share of its own.
    """
    signature = np.column_stack([measured["shift"].abs(), measured["scale"], measured["extreme"].abs()])
    _, first, twin = np.unique(signature.round(9), axis=0, return_index=True, return_inverse=True)
    shares, family, members = np.unique(families[first], return_inverse=True, return_counts=True)
    weight = (shares / shares.sum() / members)[family]

    columns = [f"p_{test}" for test in SHARES]
    weights = np.outer(weight, list(SHARES.values()))
    ratios = measured[columns].to_numpy() / weights[twin]
    order = np.argsort(ratios[first], axis=None)
    ascending = ratios[first].ravel()[order]
    remaining = np.cumsum(weights.ravel()[order][::-1])[::-1]
    holm = np.minimum(np.maximum.accumulate(ascending * remaining), 1.0)
    adjusted = np.interp(ratios, ascending, holm)
    return measured.assign(
        **dict(zip(columns, adjusted.T, strict=True)), p_value=adjusted.min(axis=1), weight=weight[twin]
    )


def detectable(tests: pd.DataFrame, alpha: float, draws: int) -> Detectable:
    """What the least sensitive of these adjusted tests could have found."""

    def reach(test: str) -> float:
        ess = tests[f"ess_{test}"].to_numpy()
        level = alpha * SHARES[test] * tests["weight"].to_numpy()
        critical = -_margin(ess, draws) * special.stdtrit(degrees_of_freedom(ess, draws), level / 2)
        error = np.sqrt(1 / ess + 1 / tests["reference_size"].to_numpy())
        return float(np.max((critical + special.ndtri(POWER)) * error))

    return Detectable(shift=reach("mean"), scale=reach("spread") / np.sqrt(2).item())
