"""The results for a closed-form posterior, which keeps statistics and no rows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from conjugate.data import element_labels, label_text
from conjugate.errors import NoClosedFormError, NoUniqueModeError
from conjugate.families import DiscreteBernoulli, Family, Mixture
from conjugate.families.plotting import proper_prior
from conjugate.numerics import IntArray
from conjugate.reporting.results import Analysis, Comparison, Evidence, Omitted, Sensitivity, Variable

from .variables import compare_groups, describe, distinct, flattened

_MOST_QUANTITIES = 9  # of one group, each of which is then set against the other groups
_MOST_COMPARED = 20_000
# The power of a prior's weight by which each argument of a constructor grows.
_POWERS = {"alpha": 1, "beta": 1, "kappa": 1, "nu": 1, "psi": 1, "precision": 1, "cov": -1, "sigma": -0.5}


def analyse_posterior(name: str, post: Family, lower_is_better: bool) -> Analysis:
    parts = list(_parts(post))
    variables = [_variable(post, *part) for part in parts]
    reason = f"{type(post).__name__} is a conjugate pair, so the data only update the prior's parameters"
    no_evidence = Omitted("An improper prior has no fixed height, so the evidence is not defined.")
    return Analysis(
        name,
        post,
        "exact",
        _structure(post),
        _data(post),
        pd.DataFrame({"status": "exact", "reason": reason}, list(post.variables)),
        variables,
        None,
        Omitted(
            "A closed-form posterior keeps only the sufficient statistics of its data, and a check needs the rows. "
            "The report of the same model from conjugate.models has one."
        ),
        _sensitivity(post, parts, variables),
        Evidence(post.log_evidence) if post.proper else no_evidence,
        _comparisons(post, parts, variables, lower_is_better),
    )


type _Part = tuple[str, str, IntArray, bool]  # its title, its variable, flat positions, whether one a group


def _parts(post: Family) -> Iterator[_Part]:
    coords = post.coords
    for name, dims in post.variables.items():
        own = distinct(shape := tuple(len(coords[dim]) for dim in dims), symmetric=len(dims) == 2)
        starts = np.arange(len(post.groups or [None])) * int(np.prod(shape))
        if post.groups is None or len(own) > _MOST_QUANTITIES:
            yield name, name, np.add.outer(starts, own).ravel(), False
        else:
            titles = element_labels(name, [coords[dim] for dim in dims])
            yield from ((titles[position], name, starts + position, True) for position in own)


def _variable(post: Family, title: str, name: str, positions: IntArray, by_group: bool) -> Variable:
    law, prior, every = post[name], proper_prior(post), post.element_labels(name)
    labels = [every[position] for position in positions]
    variable = describe(
        title,
        labels,
        [label_text(group) for group in post.groups or ()] if by_group else labels,
        flattened(law, positions, law.shape),
        None if prior is None else flattened(prior[name], positions, law.shape),
        closed_form=True,
        by_group=by_group,
        symmetric=len(post.variables[name]) == 2,
    )
    # Group by group: one without a mode must not cost the others theirs.
    each = int(np.prod(law.shape)) // len(post.groups or [None])
    for estimate in ("mle", "map"):
        values = np.full(len(positions), np.nan)
        for row in variable.shown:
            group, position = divmod(positions[row], each)
            one = post if post.groups is None else post.group(post.groups[group])
            with suppress(NoUniqueModeError, NoClosedFormError):
                values[row] = np.ravel(getattr(one, estimate)()[name])[position]
        variable.table[estimate] = values
    return variable


def _structure(post: Family) -> pd.DataFrame:
    first = post
    while first.data is not None:
        first = first.prior
    method = post.recipe[0]
    rows = {"Prior": repr(first) if method is None else f"{type(post).__name__}.{method}, which is improper"}
    if post.prior.data is not None:
        rows["After pooled data"] = repr(post.prior)
    if post.groups is None:
        rows["Posterior"] = repr(post)
    # Each family's docstring states its model, and what its parameters mean there.
    paragraphs = (type(post).__doc__ or "").split("\n\n")
    model = " ".join(next((text for text in paragraphs[:2] if "~" in text), paragraphs[0]).replace("`", "").split())
    if known := [name for name in ("mu", "noise_cov") if name in post.recipe[1].keys() - post.hyperparameters]:
        rows["Known"] = ", ".join(f"{name} = {np.asarray(getattr(post, name)).tolist()}" for name in known)
    return pd.DataFrame({"definition": {"Model": model, **rows}})


def _data(post: Family) -> pd.DataFrame:
    assert post.data is not None
    facts = {"Rows": f"{post.data.count:,} read, counting any that were dropped"} if post.data.count else {}
    totals = {name: np.asarray(array) for name, array in post.data.statistic.arrays().items()}
    if "counts" in totals:
        counts = totals["counts"].reshape(-1, totals["counts"].shape[-1]).sum(0)
        facts["Trials"] = f"{counts.sum():,.15g}"
        if "category" not in post.coords:
            facts["Successes"] = f"{counts[0]:,.15g}"
    elif "events" in totals:
        facts |= {"Events": f"{totals['events'].sum():,.15g}", "Exposure": f"{totals['exposure'].sum():,.10g}"}
    if post.groups is not None:
        facts["Groups"] = f"{len(post.groups):,}, each with its own posterior from the same prior"
    return pd.DataFrame({"summary": facts})


def _reweighted(prior: Family, factor: float) -> Family:
    """The prior that is worth `factor` times as many observations, with any data that it has seen."""
    if prior.data is not None:
        return _reweighted(prior.prior, factor).absorb(prior.data)
    arguments: dict[str, Any] = dict(prior.recipe[1])
    if isinstance(prior, Mixture):
        arguments["components"] = [_reweighted(part, factor) for part in prior.components]
    for name in arguments.keys() & _POWERS.keys():
        value, scale = arguments[name], factor ** _POWERS[name]
        arguments[name] = {k: v * scale for k, v in value.items()} if isinstance(value, dict) else value * scale
    return type(prior)(**arguments)


def _sensitivity(post: Family, parts: list[_Part], variables: list[Variable]) -> Sensitivity | Omitted:
    if not post.proper or isinstance(post, DiscreteBernoulli):
        return Omitted("This prior is not worth a number of observations, so it has no weight to vary.")
    priors = {"given": post.prior, "double": _reweighted(post.prior, 2)}
    with suppress(ValueError):  # half the degrees of freedom may be too few for a distribution
        priors = {"half": _reweighted(post.prior, 0.5), **priors}
    assert post.data is not None
    table = pd.concat([variable.table[["sd"]] for variable in variables])
    for weight, prior in priors.items():
        refit = prior.absorb(post.data)
        laws = [flattened(refit[name], rows, refit[name].shape) for _, name, rows, _ in parts]
        table[weight] = np.concatenate([law.mean() for law in laws])
        if weight == "double":
            table["narrowing"] = 1 - np.concatenate([law.std() for law in laws]) / table["sd"]
    table["shift"] = (table["double"] - table["given"]) / table["sd"]
    table.loc[~np.isfinite(table["sd"]), ["shift", "narrowing"]] = np.nan
    return Sensitivity(table, list(post.variables))


def _comparisons(
    post: Family, parts: list[_Part], variables: list[Variable], lower_is_better: bool
) -> list[Comparison] | Omitted:
    if len(post.groups or ()) < 2:
        return []
    first = next(iter(post.variables))
    compared = [v for v, (_, name, _, _) in zip(variables, parts, strict=True) if name == first and v.by_group]
    if not compared or len(post.variables[first]) == 2:
        return Omitted("Each group has many quantities; conjugate.compare takes the one that matters as variable=.")
    if len(post.groups or ()) > _MOST_COMPARED:
        return Omitted(f"A report compares at most {_MOST_COMPARED:,} groups; conjugate.compare takes more.")
    if compared[0].posterior.discrete:
        return Omitted("Under a discrete prior groups can tie, so none need be the best.")
    return [compare_groups(variable, lower_is_better) for variable in compared]
