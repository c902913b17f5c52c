"""Decide what to solve, what to integrate out and what to sample."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pymc as pm

from conjugate.errors import ImproperPosteriorError
from conjugate.graph import evaluate, ops
from conjugate.graph.gaussian import is_gaussian
from conjugate.graph.matching import find_matches, has_conjugate_prior
from conjugate.graph.snapshot import Refusal, Site, Snapshot

from .blocks import Block, make_block
from .quadrature import MOST_DIMENSIONS

type Status = Literal["exact", "collapsed", "sampled"]


@dataclass
class Plan:
    """The free variables in three kinds: those of `blocks`, `forward` and `remaining`."""

    snapshot: Snapshot
    sites: list[Site]  # those whose densities make up the posterior: all but `forward`
    forward: list[Site]  # no data depend on them, so they are drawn from their own distributions, last
    candidates: list[Block] = field(default_factory=list)  # all that is conjugate given the rest
    blocks: list[Block] = field(default_factory=list)  # those chosen, which share no site
    reasons: dict[Site, str] = field(default_factory=dict)  # why a variable remains
    improper: str | None = None  # why the posterior is improper, if that is known

    @property
    def remaining(self) -> list[Site]:
        solved = {site for block in self.blocks for site in block.match.latents}
        return [site for site in self.sites if site.free and site not in solved]

    @property
    def rest(self) -> list[Site]:
        """The sites whose densities no block covers."""
        covered = {site for block in self.blocks for site in block.match.sites}
        return [site for site in self.sites if site not in covered]

    @property
    def has_proper_prior(self) -> bool:
        return is_proper(self.sites)

    @property
    def suits_quadrature(self) -> bool:
        remaining = self.remaining
        return (
            any(block.match.given for block in self.blocks)
            and all(site.value.dtype == "float64" for site in remaining)
            and sum(site.size for site in remaining) <= MOST_DIMENSIONS
        )

    @cached_property
    def log_constant(self) -> float:
        """What the exact blocks, and data that depend on no free variable, add to the log evidence."""
        fixed = [site.log_density() for site in self.rest if not site.free and not site.parents]
        solved = (block.exact.log_normaliser for block in self.blocks if not block.match.given)
        return float(sum(solved) + sum(term.sum() for term in evaluate(fixed, {})))

    def check_proper(self) -> None:
        if self.improper:
            raise ImproperPosteriorError(self.improper)
        if not math.isfinite(self.log_constant):
            fixed = names(site for site in self.rest if not site.free and not site.parents)
            raise ImproperPosteriorError(f"there is no posterior: the model gives its data ({fixed}) no probability")


def model_of(model: Any) -> Any:
    """The given model, or else the one in context."""
    if model is None and (model := pm.Model.get_context(error_if_none=False)) is None:
        raise ValueError("model: pass a pm.Model, or call this inside `with pm.Model():`")
    if not isinstance(model, ops.BaseModel):
        raise ValueError(f"model: expected a pm.Model, not {type(model).__name__}")
    if not model.free_RVs:
        raise ValueError("model: it has no free variable, so there is no posterior")
    return model


def make_plan(snapshot: Snapshot, sites: Iterable[Site] | None = None, thrifty: bool = True) -> Plan:
    """Plan for all sites, or for some of them. If `thrifty`, collapse only what makes sampling faster."""
    everything = snapshot.sites if sites is None else list(sites)
    barren = _barren(everything)
    # A variable without data still has a closed form if it has a known prior, or joins a solved Gaussian block.
    roots = {site for site in barren if has_conjugate_prior(site) and not site.parents}
    joined = set(roots)
    for site in everything:
        if site in barren and is_gaussian(site) and not site.parents & (barren - joined):
            joined.add(site)
    if joined != roots and not (plan := _plan(snapshot, everything, barren - joined, thrifty)).remaining:
        return plan
    return _plan(snapshot, everything, barren - roots, thrifty)


def _barren(sites: list[Site]) -> set[Site]:
    """Free variables that can be drawn given their parents, and on which no data or Potential depends."""
    barren: set[Site] = set()
    present = set(sites)
    for site in reversed(sites):
        drawable = isinstance(site.op, ops.RandomVariable) and not isinstance(site.op, ops.CustomDistRV)
        if (
            site.free
            and drawable
            and not _is_flat(site)
            and site.keeps_its_law
            and barren >= present.intersection(site.children)
        ):
            barren.add(site)
    return barren


def is_proper(sites: Iterable[Site]) -> bool:
    """A flat prior, a Potential or a transform such as `ordered` leaves the prior's total mass unknown."""
    return all(not site.parents if site.op is None else site.keeps_its_law and not _is_flat(site) for site in sites)


def _is_flat(site: Site) -> bool:
    return isinstance(site.op, ops.FlatRV | ops.HalfFlatRV)


def _plan(snapshot: Snapshot, sites: list[Site], forward: set[Site], thrifty: bool) -> Plan:
    plan = Plan(snapshot, [s for s in sites if s not in forward], [s for s in sites if s in forward])
    matches, plan.reasons = find_matches(snapshot, plan.sites)
    for match in matches:
        try:
            plan.candidates.append(make_block(match))
        except (Refusal, ImproperPosteriorError) as refusal:
            plan.reasons |= dict.fromkeys(match.latents, str(refusal))
            if isinstance(refusal, ImproperPosteriorError):
                plan.improper = str(refusal)
    for site in plan.sites:
        if site.free and _is_flat(site) and not set(site.children).intersection(plan.sites):
            plan.improper = plan.reasons[site] = f"the posterior is improper: {site.name} has a flat prior and no data"
    _choose(plan)
    if thrifty:
        _drop_what_does_not_pay(plan)
    return plan


def _choose(plan: Plan) -> None:
    """Two blocks that share a site cannot both go: the larger one does, and on a tie the one in the mean."""
    owners: dict[Site, Block] = {}
    for block in sorted(plan.candidates, key=lambda b: (b.match.size, is_gaussian(b.match.latents[0])), reverse=True):
        match = block.match
        if rival := next((owners[site] for site in match.sites if site in owners), None):
            reason = (
                f"conjugate only given {names(match.given)}, and {names(rival.match.latents)} is integrated out instead"
            )
        elif match.given and all(child.free for child in match.children):
            reason = f"conjugate only given {names(match.given)}; with no data of its own, that would not pay"
        else:
            plan.blocks.append(block)
            owners |= dict.fromkeys(match.sites, block)
            continue
        plan.reasons |= dict.fromkeys(match.latents, reason)


def _drop_what_does_not_pay(plan: Plan) -> None:
    """Compare the work of one evaluation with NUTS's on the block as written; see docs/hierarchical.md."""
    while True:
        left = sum(site.size for site in plan.remaining)
        by_quadrature = plan.suits_quadrature
        conditional = [block for block in plan.blocks if block.match.given]
        removed = sum(block.match.size for block in conditional)
        for block in conditional:
            rows = sum(site.size for site in block.match.sites)
            if (
                block.cost > 200 * rows + 500_000
                if by_quadrature
                else block.cost > 30 * rows + 20_000 or removed < left
            ):
                plan.blocks.remove(block)
                reason = f"conjugate given {names(block.match.given)}, but NUTS is faster with it left in"
                plan.reasons |= dict.fromkeys(block.match.latents, reason)
                break
        else:
            return


def names(sites: Iterable[Site]) -> str:
    listed = sorted(site.name for site in sites)
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "")
