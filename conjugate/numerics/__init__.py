"""Label-free numerical building blocks, batched over leading axes."""

from .arrays import TINY, Array, BoolArray, Index, IntArray, Real, Seed, refuse, sums_of_others
from .incomplete import beta_quantile, beta_tail, gamma_quantile, gamma_tail
from .linalg import (
    cholesky_of_rows,
    cholesky_of_sum,
    cholesky_or_nan,
    gram,
    inverse_factor,
    is_singular,
    log_det,
    log_det_growth,
    solve_lower,
    solve_upper,
)
from .marginal_likelihood import (
    beta_log_occam,
    dirichlet_log_marginal,
    dirichlet_log_occam,
    gamma_log_marginal,
    gamma_log_occam,
    pareto_log_marginal,
)
from .namespace import NUMPY, Namespace
from .quadrature import quantile_nodes
from .roots import first_reaching, solve_increasing
from .segments import POOLED, Segments
from .special import LOG_2PI, deviance, gamma_logpdf, log_factorial_excess, log_gamma_excess, log_ratio, log_rising

__all__ = [
    "LOG_2PI",
    "NUMPY",
    "POOLED",
    "TINY",
    "Array",
    "BoolArray",
    "Index",
    "IntArray",
    "Namespace",
    "Real",
    "Seed",
    "Segments",
    "beta_log_occam",
    "beta_quantile",
    "beta_tail",
    "cholesky_of_rows",
    "cholesky_of_sum",
    "cholesky_or_nan",
    "deviance",
    "dirichlet_log_marginal",
    "dirichlet_log_occam",
    "first_reaching",
    "gamma_log_marginal",
    "gamma_log_occam",
    "gamma_logpdf",
    "gamma_quantile",
    "gamma_tail",
    "gram",
    "inverse_factor",
    "is_singular",
    "log_det",
    "log_det_growth",
    "log_factorial_excess",
    "log_gamma_excess",
    "log_ratio",
    "log_rising",
    "pareto_log_marginal",
    "quantile_nodes",
    "refuse",
    "solve_increasing",
    "solve_lower",
    "solve_upper",
    "sums_of_others",
]
