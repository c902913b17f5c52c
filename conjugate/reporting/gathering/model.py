"""The results for a PyMC model: verify it, then take each number from the best source that it has."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from conjugate.data import element_labels, label_text
from conjugate.distributions import Beta, Elementwise, Gamma
from conjugate.errors import ImproperError, NoClosedFormError, NotConjugateError
from conjugate.graph import evaluate, ops
from conjugate.graph.snapshot import Refusal, Snapshot
from conjugate.inference import Solution, explain, independent_draws, sample, solve
from conjugate.numerics import Array, IntArray
from conjugate.reporting.results import Analysis, Comparison, Evidence, Omitted, Sensitivity, Variable
from conjugate.verification import Verification, verify

from .empirical import Empirical
from .replication import describe_data, replicate, uncompiled
from .sensitivity import power_scaling, scaled_priors
from .structure import Draws, at, axes, definitions, group_variables
from .variables import compare_groups, describe, distinct, flattened

_PRIOR_DRAWS = (500, 4000)  # fewer where they are dear
_PRIOR_CELLS = 4_000_000
_SMALL = 50  # a Deterministic of this size is a result, whatever the model's own size
_FROM_VERIFICATION = ["mle", "map", "find_map", "mcmc_mean", "mcmc_sd"]


def analyse_model(
    name: str, model: Any, idata: Any, seed: int, lower_is_better: bool, verify_kwargs: dict[str, Any]
) -> Analysis:
    verification = idata
    if not isinstance(idata, Verification):
        verification = verify(model, idata, random_seed=seed, **verify_kwargs)
    free = [variable.name for variable in model.free_RVs]
    if list(dict.fromkeys(verification.table["variable"])) != [
        n for n in free if verification.idata["posterior"][n].size
    ]:
        raise ValueError(f"`idata` is the verification of another model: expected the variables {', '.join(free)}.")

    own_seed, prior_seed, replicate_seed = np.random.default_rng([seed, 1]).integers(2**30, size=3).tolist()
    posterior, method = verification.idata["posterior"], "draws"
    if independent_draws(model, 1, own_seed) is not None:
        own = sample(model, random_seed=own_seed, var_names=free, quiet=True)["posterior"]
        if own.attrs["method"] in ("exact", "quadrature"):
            posterior, method = own, own.attrs["method"]
    chains = posterior.sizes["chain"]
    draws = {
        n: posterior[n].to_numpy().reshape(chains * posterior.sizes["draw"], *posterior[n].shape[2:]) for n in free
    }
    common: dict[str, Any] = {
        "name": name,
        "subject": model,
        "method": method,
        "explanation": explain(model).table,
        "verification": verification,
        "evidence": _evidence(method, posterior.attrs),
        "sampled_here": idata is None,
    }
    try:
        snapshot = Snapshot(model)
    except Refusal as refusal:
        unread = Omitted(f"This needs the model's graph, which could not be read: {refusal}.")
        roles = {v.name: "free" if v.name in free else "observed" for v in model.basic_RVs}
        return Analysis(
            structure=pd.DataFrame({"role": roles}),
            data=pd.DataFrame(),
            variables=[_variable(model, n, draws[n], None, None, False, verification) for n in free],
            replications=unread,
            sensitivity=unread,
            comparisons=unread,
            **common,
        )

    solution = None
    with suppress(NotConjugateError):
        solution = solve(model)
    draws |= _derived(snapshot, draws)
    grouped: list[str] = []
    with suppress(NotImplementedError):
        grouped = group_variables(snapshot, draws)
    all_exact = solution is not None and set(draws) <= set(solution.variables)
    prior = {} if all_exact else _prior_draws(model, snapshot, prior_seed)
    variables = [
        _variable(model, n, values, prior.get(n), solution, n in grouped, verification)
        for n, values in draws.items()
        if values.size
    ]
    columns = {v.name: _flat(draws[v.name])[:, _positions(draws[v.name])] for v in variables}
    independent = [v.name for v in variables if _is_independent(snapshot, v)]

    sensitivity: Sensitivity | Omitted
    try:
        priors = scaled_priors(snapshot, solution is not None, grouped)
        sensitivity = power_scaling(snapshot, priors, variables, draws, columns, chains, independent)
    except NotImplementedError as error:
        sensitivity = Omitted(f"The prior's density could not be evaluated: {error}")
    with uncompiled():
        replications = replicate(model, snapshot, draws, replicate_seed)
    return Analysis(
        structure=definitions(snapshot),
        data=describe_data(model, snapshot),
        variables=variables,
        replications=replications,
        sensitivity=sensitivity,
        comparisons=_comparisons(snapshot, variables, columns, independent, lower_is_better),
        **common,
    )


def _evidence(method: str, attrs: dict[str, Any]) -> Evidence | Omitted:
    if method == "draws":
        return Omitted("This model needs MCMC, whose draws give no reliable estimate of the evidence.")
    if "log_evidence" not in attrs:
        return Omitted(
            "The prior's total mass is not known to be one (it is flat, constrained or has a Potential), "
            "so the evidence is not defined."
        )
    return Evidence(attrs["log_evidence"], attrs.get("log_evidence_error"))


def _derived(snapshot: Snapshot, draws: Draws) -> Draws:
    """The Deterministics, but for imputed data and those that outnumber the parameters, as one for each row does."""
    most = max(_SMALL, sum(site.size for site in snapshot.free))
    wanted = {
        name: value
        for name, value in snapshot.deterministics.items()
        if np.prod(snapshot.shape(value)) <= most and snapshot.sources(value) and f"{name}_unobserved" not in draws
    }
    try:
        values = evaluate(list(wanted.values()), at(snapshot, draws))
    except NotImplementedError:
        return {}
    return {name: value for name, value in zip(wanted, values, strict=True) if np.isfinite(value).all()}


def _prior_draws(model: Any, snapshot: Snapshot, seed: int) -> Draws:
    """Forward draws of the variables whose prior they follow."""
    if not all(site.op is not None and site.keeps_its_prior for site in snapshot.sites):
        return {}  # a Potential or a constraint changes the prior in a way that forward draws miss
    drawable: set[Any] = set()
    for site in snapshot.sites:
        if site.free and not isinstance(site.op, ops.FlatRV | ops.HalfFlatRV) and site.parents <= drawable:
            drawable.add(site)
    if not (names := [site.name for site in snapshot.free if site in drawable]):
        return {}
    count = int(np.clip(_PRIOR_CELLS // max(1, sum(site.size for site in drawable)), *_PRIOR_DRAWS))
    if any(isinstance(site.op, ops.OpFromGraph) for site in drawable):  # whole programs, such as an AR's loop
        count = _PRIOR_DRAWS[0]
    try:
        with np.errstate(all="ignore"), uncompiled():
            values = pm.draw([model[name] for name in names], count, seed, mode="FAST_COMPILE")
    except (NotImplementedError, ValueError):  # no random method, or a vague prior overflows
        return {}
    draws = {name: value for name, value in zip(names, values, strict=True) if not np.isnan(value).any()}
    return draws | _derived(snapshot, draws) if len(draws) == len(snapshot.free) else draws


def _flat(draws: Array) -> Array:
    return draws.reshape(len(draws), -1)


def _positions(draws: Array) -> IntArray:
    square = draws.ndim > 2 and draws.shape[-1] == draws.shape[-2]
    symmetric = square and draws.dtype.kind == "f" and np.allclose(draws[:20], draws[:20].mT, rtol=1e-6, atol=0)
    return distinct(draws.shape[1:], symmetric)


def _variable(
    model: Any,
    name: str,
    draws: Array,
    prior_draws: Array | None,
    solution: Solution | None,
    by_group: bool,
    verification: Verification,
) -> Variable:
    shape, positions = draws.shape[1:], _positions(draws)

    def best(closed_form: Callable[[str], Elementwise] | None, values: Array | None) -> Elementwise | None:
        if closed_form is not None:
            with suppress(NoClosedFormError, ImproperError):
                return flattened(closed_form(name), positions, shape)
        return None if values is None else Empirical.of(_flat(values)[:, positions])

    posterior = best(None if solution is None else solution.__getitem__, draws)
    assert posterior is not None
    exact = not isinstance(posterior, Empirical)
    prior = best(solution.prior, None) if exact and solution is not None else best(None, prior_draws)
    own_axes = axes(model, name, shape)
    every = element_labels(name, own_axes)
    labels = [every[position] for position in positions]
    elements = [label_text(label) for label in own_axes[0]] if len(shape) == 1 else labels
    variable = describe(name, labels, elements, posterior, prior, exact, by_group, len(positions) < len(every))
    if len(checked := verification.table[verification.table["variable"] == name]):
        theirs = checked["exact_mean"].to_numpy(float)
        if len(checked) != len(every) or (
            exact and not np.allclose(theirs[positions], variable.table["mean"], rtol=1e-6, equal_nan=True)
        ):
            raise ValueError(f"`idata` is the verification of another model or other data: its {name} differs.")
        variable.table[_FROM_VERIFICATION] = checked[_FROM_VERIFICATION].to_numpy(float)[positions]
    return variable


def _is_independent(snapshot: Snapshot, variable: Variable) -> bool:
    """Whether it is a vector of separate Beta or Gamma posteriors, unrelated to any other variable."""
    site = next((site for site in snapshot.free if site.name == variable.name), None)
    separate = site is not None and not site.parents and isinstance(site.op, ops.random.BetaRV | ops.random.GammaRV)
    alone = site is not None and all(child.parents == {site} for child in site.children)
    return separate and alone and isinstance(variable.posterior, Beta | Gamma)


def _comparisons(
    snapshot: Snapshot, variables: list[Variable], columns: Draws, independent: list[str], lower_is_better: bool
) -> list[Comparison] | Omitted:
    grouped = [variable for variable in variables if variable.by_group]
    # Of a non-centred pair, the Deterministic is the one with a meaning.
    derived = [snapshot.deterministics[v.name] for v in grouped if v.name in snapshot.deterministics]
    behind = {site.name for site in snapshot.sources(*derived)}
    grouped = [variable for variable in grouped if variable.name not in behind]
    if grouped and all(variable.posterior.discrete for variable in grouped):
        return Omitted("The groups take discrete values and can tie, so none need be the best.")
    return [
        compare_groups(variable, lower_is_better, None if variable.name in independent else columns[variable.name])
        for variable in grouped
        if not variable.posterior.discrete
    ]
