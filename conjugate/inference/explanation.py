"""`explain`: what happens to each free variable of a model, and why."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from conjugate.graph.snapshot import Refusal, Site, Snapshot

from .plan import Plan, Status, make_plan, model_of, names


class Finding(NamedTuple):
    """Whether a variable has a closed form outright, only given the sampled variables, or not at all.

    Attributes
    ----------
    status : {"exact", "collapsed", "sampled"}
    reason : str
        The conjugate pair, or what breaks it.
    """

    status: Status
    reason: str


class Explanation(Mapping[str, Finding]):
    """The finding for each free variable, by name."""

    def __init__(self, findings: Mapping[str, Finding]) -> None:
        self._findings = dict(findings)

    def __getitem__(self, name: str) -> Finding:
        if name not in self._findings:
            raise KeyError(f"{name!r} is not a free variable of the model; these are: {', '.join(self)}")
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each free variable, with its status and reason."""
        return pd.DataFrame(list(self.values()), index=pd.Index(list(self), name="variable"))

    def __repr__(self) -> str:
        rows = [("variable", *Finding._fields), *((name, *finding) for name, finding in self.items())]
        width = max(len(name) for name, _, _ in rows)
        indent = "\n" + " " * (width + 13)
        return "\n".join(
            f"{name:<{width}}  {status:<9}  {indent.join(textwrap.wrap(reason, max(87 - width, 40)))}"
            for name, status, reason in rows
        )

    def _repr_html_(self) -> str:
        return str(self.table.to_html(justify="left"))


def explain(model: Any = None) -> Explanation:
    """Say which free variables of a model have a closed form, and why the others do not.

    Parameters
    ----------
    model : pm.Model, optional
        By default the one in context.

    Examples
    --------
    >>> import pymc as pm, conjugate as cj
    >>> with pm.Model():
    ...     p = pm.Beta("p", 1, 1)
    ...     y = pm.Binomial("y", 9, p, observed=6)
    ...     cj.explain()["p"].status
    'exact'
    """
    model = model_of(model)
    try:
        return explanation_of(make_plan(Snapshot(model)))
    except Refusal as refusal:
        return Explanation({variable.name: Finding("sampled", str(refusal)) for variable in model.free_RVs})


def explanation_of(plan: Plan) -> Explanation:
    findings = {site: Finding("sampled", plan.reasons[site]) for site in plan.remaining}
    for block in plan.blocks:
        match = block.match
        for site in match.latents:
            others = [other for other in match.latents if other is not site]
            reason = match.name + (f", jointly with {names(others)}" if others else "")
            given = f", given {names(match.given)}"
            findings[site] = Finding("collapsed", reason + given) if match.given else Finding("exact", reason)
    for site in plan.forward:
        findings[site] = _forward_finding(site, findings, plan)
    return Explanation({site.name: findings[site] for site in plan.snapshot.free})


def _forward_finding(site: Site, findings: Mapping[Site, Finding], plan: Plan) -> Finding:
    if plan.remaining and not plan.blocks:
        return Finding("sampled", "no data depend on it, but the model has nothing else to solve")
    exact = all(findings[parent].status == "exact" for parent in site.parents)
    given = f" given {names(site.parents)}" if site.parents else ""
    return Finding("exact" if exact else "collapsed", f"no data depend on it: drawn from its {site.kind}{given}")
