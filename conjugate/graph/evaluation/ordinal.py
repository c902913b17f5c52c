"""The probabilities of ordered categories, of which a likelihood needs only one in each row.

σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), whose log is stable, and whose last factor depends on the cutpoints alone.
"""

import numpy as np

from .functions import apply, neg
from .moves import join, positions, reshape, take
from .reductions import reduce
from .terms import FLOAT, Term, constant, make


def with_logs(probabilities: Term, cumulative: Term) -> Term:
    """The differences of `cumulative` along its last axis, marked as a simplex if it is [0, σ(cutpoints − eta), 1]."""
    match cumulative:
        case Term("join", (Term(number=0), Term("sigmoid", (Term("sub", (cutpoints, eta)),)), Term(number=1))):
            axis, count = cumulative.ndim - 1, cumulative.shape[-1] - 2
            if cumulative.param != axis or cutpoints.shape[-1] != count or eta.shape[-1] != 1:
                return probabilities
        case _:
            return probabilities
    index, edge = positions(cutpoints.shape), np.zeros((*cutpoints.shape[:-1], 1))
    gaps = apply("sub", take(cutpoints, index[..., :-1]), take(cutpoints, index[..., 1:]))
    above = apply("sub", eta, join([cutpoints, constant(edge + np.inf)], axis))
    below = apply("sub", join([constant(edge - np.inf), cutpoints], axis), eta)
    log_gaps = join([constant(edge), apply("log1mexp", gaps), constant(edge)], axis)
    logs = apply("add", log_gaps, neg(apply("add", apply("softplus", above), apply("softplus", below))))
    largest = reshape(reduce("max", eta), ())
    ordered = reshape(reduce("all", apply("le", gaps, 0)), ())
    valid = apply("and", ordered, apply("eq", largest, largest))  # or else eta holds a NaN
    return make("simplex", [probabilities, logs, valid], probabilities.shape, FLOAT)
