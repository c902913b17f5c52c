"""`sample`: what `pm.sample` returns, by the fastest route that is right."""

import inspect
import logging
import time
from collections.abc import Collection
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from conjugate.distributions import check_draws
from conjugate.errors import ImproperPosteriorError
from conjugate.graph import ops
from conjugate.graph.snapshot import Refusal, Snapshot

from .batches import Point
from .collapsing import Collapsed
from .datatree import Frame
from .density import CollapsedDensity
from .plan import Plan, is_proper, make_plan, model_of, names
from .quadrature import Unbounded, Uncomputable, Unsure, integrate
from .recovery import complete

_log = logging.getLogger("conjugate")
if not logging.root.handlers:  # as PyMC does: speak up unless the program has set up its own logging
    _log.setLevel(logging.INFO)
    _log.addHandler(logging.StreamHandler())

_OPTIONS = {*inspect.signature(pm.sample).parameters, "target_accept", "nuts", "max_treedepth"}
# Options of pm.sample, with their defaults, that ask for something which only its own run can give.
_NEED_ITS_RUN = {
    "step": None,
    "trace": None,
    "callback": None,
    "return_inferencedata": True,
    "discard_tuned_samples": True,
}


class _Independent(NamedTuple):
    draws: dict[str, Any]
    attrs: dict[str, Any]


def sample(
    model: Any = None, draws: int = 1000, chains: int | None = 4, random_seed: Any = None, **kwargs: Any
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
    model, chains = model_of(model), 4 if chains is None else chains
    check_draws(draws, 1)
    check_draws(chains, 1, "chains")
    wanted = _wanted(model, kwargs.get("var_names"))
    say = _log.debug if kwargs.get("quiet") else _log.info

    def by_pymc(why: str) -> xr.DataTree:
        say(f"mcmc: {why}")
        idata = pm.sample(draws, chains=chains, random_seed=random_seed, model=model, **kwargs)
        if isinstance(idata, xr.DataTree):
            idata["posterior"].attrs["method"] = "mcmc"
        return idata  # type: ignore[no-any-return]

    if option := _option_for_pymc(kwargs):
        return by_pymc(f"{option}= needs pm.sample's own run")
    try:
        plan = make_plan(Snapshot(model))
    except Refusal as refusal:
        return by_pymc(str(refusal))
    plan.check_proper()
    if plan.remaining and not plan.blocks:
        return by_pymc("nothing is conjugate, or worth integrating out; cj.explain says why")

    rng = ops.get_random_generator(random_seed)
    solved = names(site for site in plan.snapshot.free if site not in plan.remaining)
    doubt = ""
    try:
        result = _independent(plan, draws * chains, rng, wanted, kwargs.get("cores"))
    except Uncomputable as unsure:  # NUTS on the collapsed density would meet the same gap
        return by_pymc(f"quadrature gave up, because {unsure}")
    except Unsure as unsure:
        result, doubt = None, f"; quadrature gave up, because {unsure}"
    if result is None:
        say(f"collapsed_mcmc: {solved} integrated out, {names(plan.remaining)} sampled{doubt}")
        idata = _collapsed_mcmc(Collapsed(model, plan), draws, chains, rng, wanted, kwargs)
    else:
        rest = f" given {names(plan.remaining)}, integrated numerically" if plan.remaining else ""
        say(f"{result.attrs['method']}: {solved} in closed form{rest}")
        idata = Frame(model).datatree(result.draws, chains, result.attrs | {"tuning_steps": 0})
    idata["posterior"].attrs["sampling_time"] = time.perf_counter() - started
    if observed := (kwargs.get("idata_kwargs") or {}).get("log_likelihood"):
        pm.compute_log_likelihood(
            idata, var_names=None if observed is True else observed, model=model, progressbar=False
        )
    return idata


def independent_draws(model: Any, draws: int, random_seed: Any = None) -> dict[str, Any] | None:
    """Independent posterior draws of the free variables, or None where only MCMC would give any."""
    try:
        plan = make_plan(Snapshot(model))
        plan.check_proper()
        wanted = [variable.name for variable in model.free_RVs]
        result = _independent(plan, draws, ops.get_random_generator(random_seed), wanted, None)
    except (Refusal, Unsure):
        return None
    return result.draws if result else None


def _wanted(model: Any, var_names: Collection[str] | None) -> Collection[str] | None:
    if var_names is None:
        return None
    wanted = [var_names] if isinstance(var_names, str) else list(var_names)
    if not wanted:
        raise ValueError("var_names: expected at least one name")
    known = [variable.name for variable in model.unobserved_RVs]
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(f"var_names: {unknown[0]!r} is not in the model, which has {', '.join(known)}")
    return wanted


def _option_for_pymc(options: dict[str, Any]) -> str | None:
    if set(options.get("idata_kwargs") or ()) - {"log_likelihood"}:
        return "idata_kwargs"
    asked = (
        name for name, value in options.items() if name not in _OPTIONS or _NEED_ITS_RUN.get(name, value) is not value
    )
    return next(asked, None)


def _independent(
    plan: Plan, draws: int, rng: np.random.Generator, wanted: Collection[str] | None, cores: int | None
) -> _Independent | None:
    if plan.remaining and not plan.suits_quadrature:
        return None
    attrs: dict[str, Any] = {"method": "quadrature" if plan.remaining else "exact"}
    evidence = {"log_evidence": plan.log_constant}
    given: Point = {}
    if plan.remaining:
        try:
            density = CollapsedDensity(plan, cores)
            with np.errstate(all="ignore"):
                integral = integrate(density, density.dimensions, draws, rng)
        except NotImplementedError as error:
            raise Unsure(f"an operation of the model cannot be evaluated on a grid ({error})") from None
        except Unbounded as unbounded:
            if is_proper(plan.rest):  # then floating point gave out, on a density that does die away
                raise
            name = density.site_of(unbounded.axis).name
            raise ImproperPosteriorError(
                f"the posterior is improper: its density does not die away along {name}. Give {name} a proper prior"
            ) from None
        given, _ = density.constrain(integral.draws)
        evidence = {
            "log_evidence": evidence["log_evidence"] + integral.log_mass,
            "log_evidence_error": integral.error,
        }
    if plan.has_proper_prior:
        attrs |= {name: float(value) for name, value in evidence.items()}
    return _Independent(complete(plan, given, draws, rng, wanted, cores), attrs)


def _collapsed_mcmc(
    collapsed: Collapsed,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    wanted: Any,
    options: dict[str, Any],
) -> xr.DataTree:
    options = {name: value for name, value in options.items() if name not in ("var_names", "idata_kwargs")}
    kept = {variable.name for variable in [*collapsed.model.free_RVs, *collapsed.model.value_vars]}

    def of_kept(start: Any) -> Any:
        if isinstance(start, dict):
            return {name: value for key, value in start.items() if (name := getattr(key, "name", key)) in kept}
        return start and [of_kept(one) for one in start]

    options["initvals"] = of_kept(options.get("initvals"))
    idata = pm.sample(draws, chains=chains, random_seed=int(rng.integers(2**30)), model=collapsed.model, **options)
    return collapsed.recover(idata, rng, wanted)
