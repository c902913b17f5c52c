from conjugate.selection import named_priors as named_priors
