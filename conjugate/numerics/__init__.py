"""Label-free numerical building blocks, batched over leading axes."""

from .arrays import TINY, Array, IntArray, Seed, refuse
from .linalg import (
    gram,
    is_singular,
    log_det,
    log_det_growth,
    solve_lower,
    solve_upper,
    stacked_root,
    triangular_root,
)
from .marginal_likelihood import beta_log_marginal, dirichlet_log_marginal, gamma_log_marginal
from .namespace import NUMPY, Namespace
from .roots import solve_increasing
from .segments import POOLED, Segments
from .special import (
    LOG_2PI,
    deviance,
    gamma_logpdf,
    log_factorial_excess,
    log_gamma_excess,
    log_rising,
)

__all__ = [
    "LOG_2PI",
    "NUMPY",
    "POOLED",
    "TINY",
    "Array",
    "IntArray",
    "Namespace",
    "Seed",
    "Segments",
    "beta_log_marginal",
    "deviance",
    "dirichlet_log_marginal",
    "gamma_log_marginal",
    "gamma_logpdf",
    "gram",
    "is_singular",
    "log_det",
    "log_det_growth",
    "log_factorial_excess",
    "log_gamma_excess",
    "log_rising",
    "refuse",
    "solve_increasing",
    "solve_lower",
    "solve_upper",
    "stacked_root",
    "triangular_root",
]
