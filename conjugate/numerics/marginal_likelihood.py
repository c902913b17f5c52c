"""Log marginal likelihoods without their base measure: the part that depends on the prior.

These serve wherever the prior varies and the data do not, in NumPy or PyTensor. They are right at any
concentration; their rounding error grows with the counts, as about 1e-15 × count.
"""

from .arrays import Array
from .namespace import NUMPY, Namespace
from .special import log_rising


def beta_log_marginal(alpha: Array, beta: Array, successes: Array, failures: Array, xp: Namespace = NUMPY) -> Array:
    """log E[θ^successes (1 − θ)^failures] under Beta(alpha, beta), elementwise."""
    return (
        log_rising(alpha, successes, xp)
        + log_rising(beta, failures, xp)
        - log_rising(alpha + beta, successes + failures, xp)
    )


def dirichlet_log_marginal(alpha: Array, counts: Array, xp: Namespace = NUMPY) -> Array:
    """log E[∏ θ^counts] under Dirichlet(alpha). Both hold every category on their last axis."""
    each = xp.sum(log_rising(alpha, counts, xp), axis=-1)
    return each - log_rising(xp.sum(alpha, axis=-1), xp.sum(counts, axis=-1), xp)


def gamma_log_marginal(alpha: Array, beta: Array, events: Array, exposure: Array, xp: Namespace = NUMPY) -> Array:
    """log E[λ^events exp(−λ exposure)] under Gamma(alpha, rate beta), elementwise."""
    return log_rising(alpha, events, xp) - alpha * xp.log1p(exposure / beta) - events * xp.log(beta + exposure)


def pareto_log_marginal(alpha: Array, m: Array, count: Array, maximum: Array, xp: Namespace = NUMPY) -> Array:
    """log E[θ^−count 1(θ ≥ maximum)] under Pareto(alpha, minimum m), elementwise."""
    bound = xp.where(maximum > m, maximum, m)
    return -xp.log1p(count / alpha) - alpha * xp.log1p((bound - m) / m) - count * xp.log(bound)
