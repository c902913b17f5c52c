"""Look for mass that the weights cannot show.

Where the interpolated sites are far off, every x that is proposed is poor. The weights there are nearly always tiny,
just as where the posterior has no mass, and a tail would be cut off with no sign. So at the proposals with tiny weights
the sites are fitted anew, which tells the two apart.
"""

import numpy as np
from scipy.special import logsumexp

from conjugate.numerics import Array

from .search import Marginal

_TINY = 5.0  # in log weight: below the median; and below what the new fit expects
_SUSPECTS, _CONTROLS = 48, 6  # proposals that are fitted: with tiny weights, and with others
_NEGLIGIBLE = 0.002  # of the mass: a few proposals' worth, which noisy weights give by chance


def hidden_mass(marginal: Marginal, u: Array, log_joint: Array, log_proposal: Array, rng: np.random.Generator) -> Array:
    """The proposals that hide mass, unless it is negligible. `log_joint` estimates log p(u, y), up to a constant."""
    log_joint = np.nan_to_num(log_joint, nan=-np.inf)
    log_weights = log_joint - log_proposal
    is_tiny = log_weights < np.median(log_weights) - _TINY
    if not is_tiny.any():
        return u[:0]
    controls = np.argsort(log_weights)[len(u) // 2 :][:_CONTROLS]
    suspects = rng.permutation(np.flatnonzero(is_tiny))[:_SUSPECTS]
    heights, _ = marginal.propagated(u[np.append(controls, suspects)])
    expected = heights[_CONTROLS:] + np.nanmedian(log_joint[controls] - heights[:_CONTROLS])
    hides = expected > log_joint[suspects] + _TINY
    shares = np.exp(expected - log_proposal[suspects] - logsumexp(log_weights)) * is_tiny.sum() / len(suspects)
    return u[suspects[hides & (shares[hides].sum() > _NEGLIGIBLE)]]
