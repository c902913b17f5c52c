"""PyMC's own log density, as the independent check of what the graph reader claims."""

import warnings

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob import conditional_logp
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

PYTHON = Mode(linker="py", optimizer=None)


def model_logp(model):
    """The joint log density as a function of {name: value} in the declared variables, without any Jacobian."""
    values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    terms = list(conditional_logp(values | observed).values())
    if model.potentials:
        terms += graph_replace(model.potentials, values, strict=False)
    total = sum(term.sum() for term in terms)
    function = pytensor.function(list(values.values()), total, mode=PYTHON, on_unused_input="ignore")
    return lambda point: float(function(*(np.asarray(point[rv.name], rv.dtype) for rv in values)))


def identity_gap(model, solution, points=4):
    """How far `logp - log posterior` strays from the solution's constant, at posterior draws."""
    logp, draws = model_logp(model), solution.sample(points, random_seed=0)
    own = np.array([logp({name: value[i] for name, value in draws.items()}) for i in range(points)])
    return np.abs(own - solution.logpdf(**draws) - solution.log_normaliser).max()


# PyMC's own rewrites, on which its densities count, without the seconds that Numba takes for each function.
REWRITTEN = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "BlasOpt", "cxx_only")


@pytensor.config.change_flags(cxx="")
def compiled(outputs, points, mode=REWRITTEN):
    """What `pm.compile` makes of the outputs, at each of the points: {input: values behind a batch axis}."""
    function = pm.compile(list(points), outputs, mode=mode, on_unused_input="ignore")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        results = [[np.array(x) for x in function(*point)] for point in zip(*points.values(), strict=True)]
    return [np.stack(values) for values in zip(*results, strict=True)]
