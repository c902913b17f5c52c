"""Whether autocorrelated normal scores are standard normal. Knows nothing of models or labels.

The mean, the mean square and each tail's share are tested by the signed root of their likelihood ratio, at their own
effective sample size.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from conjugate.numerics import Array, BoolArray

from .autocorrelation import agreement, effective_size, p_value

type Measured = dict[str, Array]  # effect sizes, ESS and unadjusted p-values, with an entry for each quantity

TAIL = 0.05
_CELLS_PER_BLOCK = 250_000  # temporaries stay in the cache


def measure(scores: Array, reference_size: float = np.inf, inflation: float = 1.0) -> Measured:
    """Tests scores shaped (quantity, chain, draw).

    `reference_size` is the number of simulated values that stood in for the exact cdf; their noise is added.
    `inflation` multiplies variances, for a dependence that the order does not show.
    """
    return joined(
        [_measure_block(scores[part], reference_size, inflation) for part in blocks(len(scores), scores[0].size)]
    )


def blocks(quantities: int, draws: int) -> list[slice]:
    step = max(_CELLS_PER_BLOCK // draws, 1)
    return [slice(at, at + step) for at in range(0, quantities, step)]


def joined(parts: Sequence[Measured]) -> Measured:
    """End to end, with NaN for what a part lacks."""
    names = dict.fromkeys(name for part in parts for name in part)
    blanks = [np.full(len(next(iter(part.values()))), np.nan) for part in parts]
    return {
        name: np.concatenate([p.get(name, blank) for p, blank in zip(parts, blanks, strict=True)]) for name in names
    }


def _measure_block(scores: Array, reference_size: float, inflation: float) -> Measured:
    flat = scores.reshape(len(scores), -1)
    draws = flat.shape[1]
    squares = scores**2
    ess_mean, ess_spread = effective_size(scores) / inflation, effective_size(squares) / inflation

    def tested(deviate: Array, ess: Array, short: BoolArray | bool = False) -> Array:
        """`deviate` is the signed root of the likelihood ratio per effective draw."""
        return p_value(deviate / np.sqrt(1 / ess + 1 / reference_size), ess, draws, short)

    shift = flat.mean(axis=1, dtype=float)
    square = np.maximum(squares.mean(axis=(1, 2), dtype=float), np.finfo(float).tiny)
    ordered = np.sort(flat, axis=1)
    extreme = np.where(ordered[:, -1] > -ordered[:, 0], ordered[:, -1], ordered[:, 0]).astype(float)
    found = {
        "shift": shift,
        "scale": np.sqrt((square - shift**2).clip(min=0)),
        "extreme": extreme,
        "ess_mean": ess_mean,
        "ess_spread": ess_spread,
        "reference_size": np.full(len(flat), reference_size, dtype=float),
        "tolerance": np.zeros(len(flat)),
        "agreement": agreement(scores, inflation),
        "p_mean": tested(shift, ess_mean),
        "p_spread": tested(np.sqrt(special.kl_div(1, square).clip(min=0)), ess_spread, square < 1),
        # A union bound, which holds whatever the autocorrelation: it finds stray and impossible draws.
        "p_extreme": np.minimum(2 * draws * special.ndtr(-np.abs(extreme)), 1.0),
    }
    # A tail's ESS is taken at the sample's own quantile, so that a missing tail still has one.
    rank = int(TAIL * draws)
    for side, sign, own in (("lower", 1, ordered[:, rank]), ("upper", -1, ordered[:, -1 - rank])):
        share = (sign * flat < special.ndtri(TAIL)).mean(axis=1)
        ess = np.minimum(effective_size(sign * scores <= sign * own[:, None, None]) / inflation, ess_spread)
        divergence = special.rel_entr(share, TAIL) + special.rel_entr(1 - share, 1 - TAIL)
        found |= {side: share, f"p_{side}": tested(np.sqrt(2 * divergence.clip(min=0)), ess, share < TAIL)}
    return found
