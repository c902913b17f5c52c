"""The evidence of counts under Gamma, Beta and Dirichlet priors, and of uniform values under a Pareto prior.

Evidence = maximised likelihood × Occam factor. The first part holds the base measure and depends on the data alone;
the second, given here for NumPy and PyTensor, is of moderate size however large the counts are. With
F(x) = log Γ(x) − x log x + x and the posterior mean r = (α + k) / (β + t), for k events in an exposure t,

    log Occam factor = F(α + k) − F(α) + α log(β r / α) + k log(t r / k).

This is the saddle-point form of Loader (2000, Fast and Accurate Computation of Binomial Probabilities). Each
category of a Dirichlet is such a term, with the sum of the α as β and the sum of the counts as t.
Under few counts it is the plain ratio of gamma functions, the `*_log_marginal` kernel. A kernel alone is enough to
rank priors, but its rounding error is about 1e-15 × count. An Occam factor takes NumPy counts, and any prior.
"""

import numpy as np
import scipy

from .arrays import Array, Real
from .namespace import NUMPY, Namespace
from .special import log_gamma_excess, log_rising

# Below this count the terms that cancel leave an error under 1e-9 at any concentration, and cost half as much.
_FEW = 1 << 14


def gamma_log_marginal(alpha: Real, beta: Real, events: Real, exposure: Real, xp: Namespace = NUMPY) -> Array:
    """log E[λ^events exp(−λ exposure)] under Gamma(alpha, rate beta), elementwise. The data may be symbolic too."""
    return log_rising(alpha, events, xp) - alpha * xp.log1p(exposure / beta) - events * xp.log(beta + exposure)


def gamma_log_occam(alpha: Real, beta: Real, events: Real, exposure: Real, xp: Namespace = NUMPY) -> Array:
    """`gamma_log_marginal` less the maximised log likelihood; without exposure, less its value at rate 1."""
    exposed = np.greater(exposure, 0)
    if np.max(events, initial=0) < _FEW:
        maximum = np.where(exposed, _maximum(events, exposure) - events, 0.0)
        return gamma_log_marginal(alpha, beta, events, exposure, xp) - maximum
    return _saddle_point(alpha, beta, events, exposure, xp) - np.where(exposed, 0.0, events)


def beta_log_occam(alpha: Real, beta: Real, successes: Real, failures: Real, xp: Namespace = NUMPY) -> Array:
    """log E[θ^successes (1 − θ)^failures] under Beta(alpha, beta), less its maximum over θ, elementwise."""
    concentration, trials = alpha + beta, successes + failures
    if np.max(trials, initial=0) < _FEW:
        maximum = _maximum(successes, trials) + _maximum(failures, trials)
        both = log_rising(alpha, successes, xp) + log_rising(beta, failures, xp)
        return both - log_rising(concentration, trials, xp) - maximum
    both = _saddle_point(alpha, concentration, successes, trials, xp)
    both = both + _saddle_point(beta, concentration, failures, trials, xp)
    return both - log_gamma_excess(concentration + trials, xp) + log_gamma_excess(concentration, xp)


def dirichlet_log_marginal(alpha: Array, counts: Array, xp: Namespace = NUMPY) -> Array:
    """log E[∏ θ^counts] under Dirichlet(alpha). Both hold every category on their last axis."""
    each = xp.sum(log_rising(alpha, counts, xp), axis=-1)
    return each - log_rising(xp.sum(alpha, axis=-1), xp.sum(counts, axis=-1), xp)


def dirichlet_log_occam(alpha: Array, counts: Array, xp: Namespace = NUMPY) -> Array:
    """`dirichlet_log_marginal` less the maximised log likelihood."""
    concentration, trials = xp.sum(alpha, axis=-1), counts.sum(-1)
    if np.max(trials, initial=0) < _FEW:
        return dirichlet_log_marginal(alpha, counts, xp) - np.sum(_maximum(counts, trials[..., None]), axis=-1)
    each = xp.sum(_saddle_point(alpha, concentration[..., None], counts, trials[..., None], xp), axis=-1)
    return each - log_gamma_excess(concentration + trials, xp) + log_gamma_excess(concentration, xp)


def pareto_log_marginal(alpha: Real, m: Real, count: Real, maximum: Real, xp: Namespace = NUMPY) -> Array:
    """log E[θ^−count 1(θ ≥ maximum)] under Pareto(alpha, minimum m), elementwise."""
    bound = xp.where(maximum > m, maximum, m)
    return -xp.log1p(count / alpha) - alpha * _log_ratio(xp.log(bound), m, bound - m, xp) - count * xp.log(bound)


def _maximum(count: Real, total: Real) -> Array:
    share: Array = count / np.where(np.greater(total, 0), total, 1.0)
    return scipy.special.xlogy(np.asarray(count, dtype=float), share)


def _saddle_point(alpha: Real, beta: Real, events: Real, exposure: Real, xp: Namespace) -> Array:
    total = beta + exposure
    log_mean = xp.log(alpha + events) - xp.log(total)
    gap = events * (beta / total) - alpha * (exposure / total)  # β r − α, which is also k − t r
    some = np.where(np.greater(events, 0), events, 1.0)
    prior = alpha * _log_ratio(xp.log(beta) + log_mean, alpha, gap, xp)
    data = events * _log_ratio(np.log(np.where(np.greater(exposure, 0), exposure, some)) + log_mean, some, -gap, xp)
    return log_gamma_excess(alpha + events, xp) - log_gamma_excess(alpha, xp) + prior + data


def _log_ratio(log_top: Array, bottom: Real, gap: Real, xp: Namespace) -> Array:
    """log(top / bottom), where top = bottom + gap. The gap has the digits when the two are close."""
    close = (gap < bottom / 2) & (-gap < bottom / 2)
    return xp.branch(close, lambda: xp.log1p(xp.where(close, gap, 0.0) / bottom), lambda: log_top - xp.log(bottom))
