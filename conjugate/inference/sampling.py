"""`sample`: what `pm.sample` returns, by the fastest route that is right."""

import inspect
import logging
import time
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import pymc as pm
import xarray as xr

from conjugate.distributions import check_draws
from conjugate.errors import InputError
from conjugate.graph import ops
from conjugate.numerics import Array, Seed

from .analysis import Analysis, analyse, log
from .routes import Request
from .routes.mcmc import run_pymc

if not logging.root.handlers:  # as PyMC does: speak up unless the program has set up its own logging
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())

_OPTIONS = {*inspect.signature(pm.sample).parameters, "target_accept", "nuts", "max_treedepth"}
# Options of pm.sample, with their defaults, that ask for something which only its own run can give.
_NEED_ITS_RUN = {
    "step": None,
    "trace": None,
    "callback": None,
    "return_inferencedata": True,
    "discard_tuned_samples": True,
}


def sample(
    model: pm.Model | Analysis | None = None,
    draws: int = 1000,
    chains: int | None = 4,
    random_seed: Seed = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Draw from the posterior of any model: solve what is conjugate, and sample only the rest.

    Parameters
    ----------
    model : pm.Model, optional
        By default the one in context. It is not changed. As with `pm.sample(500)`, a number here is `draws`.
    draws, chains, random_seed
        As for `pm.sample`.
    **kwargs
        Options of `pm.sample`. Those that tune a sampler apply only where one runs.

    Returns
    -------
    xarray.DataTree
        `posterior.attrs["method"]` is `"exact"`, `"quadrature"`, `"collapsed_mcmc"` or `"mcmc"`. The first two
        give independent draws and, under proper priors, `posterior.attrs["log_evidence"]`.

    Raises
    ------
    ImproperError
        If the posterior is found not to integrate to one.

    Examples
    --------
    >>> import pymc as pm, conjugate as cj
    >>> with pm.Model():
    ...     shape = pm.Exponential("shape", 1)
    ...     rate = pm.Gamma("rate", shape, 1, shape=3)
    ...     y = pm.Poisson("y", rate, observed=[4, 0, 7])
    ...     cj.sample(random_seed=1).posterior.attrs["method"]
    'quadrature'
    """
    started = time.perf_counter()
    if isinstance(model, Integral):
        model, draws = None, int(model)
    chains = 4 if chains is None else chains
    check_draws(draws, 1)
    check_draws(chains, 1, "chains")
    analysis = analyse(model)
    wanted = _wanted(analysis.model, kwargs.get("var_names"))
    rng = ops.get_random_generator(random_seed)
    options = kwargs | {"random_seed": random_seed}
    request = Request(analysis.model, analysis.frame, draws, chains, rng, wanted, kwargs.get("cores"), options=options)
    if option := _option_for_pymc(kwargs):
        log.log(logging.DEBUG if kwargs.get("quiet") else logging.INFO, f"mcmc: {option}= needs pm.sample's own run")
        return run_pymc(request)
    idata = analysis.sample(request)
    if idata["posterior"].attrs["method"] == "mcmc":
        return idata
    idata["posterior"].attrs["sampling_time"] = time.perf_counter() - started
    if observed := (kwargs.get("idata_kwargs") or {}).get("log_likelihood"):
        pm.compute_log_likelihood(
            idata, var_names=None if observed is True else observed, model=analysis.model, progressbar=False
        )
    return idata


def independent_draws(model: pm.Model | Analysis, draws: int, random_seed: Seed = None) -> dict[str, Array] | None:
    """Independent posterior draws of the free variables, or None where only MCMC would give any."""
    reference = analyse(model).reference(draws, ops.get_random_generator(random_seed))
    return None if reference is None else {str(name): values.to_numpy()[0] for name, values in reference.items()}


def _wanted(model: pm.Model, var_names: Collection[str] | None) -> Collection[str] | None:
    if var_names is None:
        return None
    wanted = [var_names] if isinstance(var_names, str) else list(var_names)
    if not wanted:
        raise InputError("var_names: expected at least one name")
    known = [variable.name for variable in model.unobserved_RVs]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"var_names: {unknown[0]!r} is not in the model, which has {', '.join(known)}")
    return wanted


def _option_for_pymc(options: Mapping[str, Any]) -> str | None:
    if set(options.get("idata_kwargs") or ()) - {"log_likelihood"}:
        return "idata_kwargs"
    asked = (
        name for name, value in options.items() if name not in _OPTIONS or _NEED_ITS_RUN.get(name, value) is not value
    )
    return next(asked, None)
