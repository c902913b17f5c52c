from conjugate.selection import choose as fit_prior  # noqa: F401
from conjugate.selection import named_priors as named_priors
