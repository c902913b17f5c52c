"""Decide which variables of a model can be integrated out, and which remain."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from conjugate.errors import ImproperPosteriorError
from conjugate.graph import evaluate, ops
from conjugate.graph.snapshot import Site, Snapshot
from conjugate.structures import Block
from conjugate.structures.gaussian.match import is_gaussian
from conjugate.structures.matching import find_blocks, has_conjugate_prior

from .priors import is_flat, is_proper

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
    def solved(self) -> list[Site]:
        """The free variables that are drawn exactly, given the remaining ones."""
        remaining = set(self.remaining)
        return [site for site in self.snapshot.free if site not in remaining]

    @property
    def rest(self) -> list[Site]:
        """The sites whose densities no block covers."""
        covered = {site for block in self.blocks for site in block.match.sites}
        return [site for site in self.sites if site not in covered]

    @property
    def has_proper_prior(self) -> bool:
        return is_proper(self.sites)

    def without(self, block: Block, reason: str) -> "Plan":
        """The plan in which the variables of `block` remain."""
        blocks = [other for other in self.blocks if other is not block]
        return replace(self, blocks=blocks, reasons=self.reasons | dict.fromkeys(block.match.latents, reason))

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


def make_plan(snapshot: Snapshot, sites: Iterable[Site] | None = None) -> Plan:
    """Plan for all sites, or for some of them."""
    everything = snapshot.sites if sites is None else list(sites)
    barren = _barren(everything)
    # A variable without data still has a closed form if it has a known prior, or joins a solved Gaussian block.
    roots = {site for site in barren if has_conjugate_prior(site) and not site.parents}
    joined = set(roots)
    for site in everything:
        if site in barren and is_gaussian(site) and not site.parents & (barren - joined):
            joined.add(site)
    if joined != roots and not (plan := _plan(snapshot, everything, barren - joined)).remaining:
        return plan
    return _plan(snapshot, everything, barren - roots)


def _barren(sites: list[Site]) -> set[Site]:
    """Free variables that can be drawn given their parents, and on which no data or Potential depends."""
    barren: set[Site] = set()
    present = set(sites)
    for site in reversed(sites):
        drawable = isinstance(site.op, ops.RandomVariable) and not isinstance(site.op, ops.CustomDistRV)
        if (
            site.free
            and drawable
            and not is_flat(site)
            and site.keeps_its_prior
            and barren >= present.intersection(site.children)
        ):
            barren.add(site)
    return barren


def _plan(snapshot: Snapshot, sites: list[Site], forward: set[Site]) -> Plan:
    plan = Plan(snapshot, [s for s in sites if s not in forward], [s for s in sites if s in forward])
    found = find_blocks(snapshot, plan.sites)
    plan.candidates, plan.reasons, plan.improper = found.blocks, found.reasons, found.improper
    for site in plan.sites:
        if site.free and is_flat(site) and not set(site.children).intersection(plan.sites):
            plan.improper = plan.reasons[site] = f"the posterior is improper: {site.name} has a flat prior and no data"
    _choose(plan)
    return plan


def _choose(plan: Plan) -> None:
    """Of two blocks that share a site the larger is marginalised, and on a tie the one in the mean."""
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


def names(sites: Iterable[Site]) -> str:
    listed = sorted(site.name for site in sites)
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "")
