"""Match a variable with a short list of values whose data depend on nothing else: Bayes' rule by enumeration."""

from dataclasses import dataclass

import numpy as np

from conjugate.graph import ops
from conjugate.graph.evaluation import perform
from conjugate.graph.ops import Variable, random
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Refusal, Site, Snapshot
from conjugate.numerics import IntArray

from .reader import Match, Reader, pair_name

_MOST_TERMS = 200_000_000


@dataclass(eq=False, kw_only=True)
class FiniteMatch(Match):
    snapshot: Snapshot
    support: IntArray
    owners: list[IntArray]  # for each child, the element of the latent on which each term of its logp depends


def is_finite(site: Site) -> bool:
    return type(site.op) in (random.CategoricalRV, random.BernoulliRV, ops.DiscreteUniformRV)


def match_finite(reader: Reader, site: Site) -> FiniteMatch:
    reader.check_latent(site)
    children = reader.children(site)
    match = FiniteMatch(
        latents=[site],
        children=children,
        name=pair_name(site.kind, children),
        snapshot=reader.snapshot,
        support=np.arange(2),
        owners=[],
    )
    if match.given:
        raise Refusal(f"{site.name} is discrete, and bound up with {', '.join(sorted(s.name for s in match.given))}")
    low, high = 0, 1
    if type(site.op) is random.CategoricalRV:
        high = site.parameters[0].data.shape[-1] - 1
    elif type(site.op) is ops.DiscreteUniformRV:
        low, high = int(site.parameters[0].data.min()), int(site.parameters[1].data.max())
    if (high - low + 1) * sum(other.size for other in match.sites) > _MOST_TERMS:
        raise Refusal(f"{site.name} has too many values to enumerate")
    match.support = np.arange(low, high + 1)
    for child in children:
        owner = np.zeros((), np.intp)
        if site.size > 1:
            elementwise = isinstance(child.op, ops.RandomVariable) and not any(child.op.ndims_params)
            if not elementwise or (found := _common_owner(reader.snapshot, child.parameters)) is None:
                raise reader.misuse(site, child, "which joins its elements")
            owner = found
        match.owners.append(owner)
    return match


def owner_of(snapshot: Snapshot, variable: Variable) -> IntArray | None:
    """For an expression of one free variable: the one element of it behind each of its own, if there is one."""
    if variable.owner is None:
        return positions(snapshot.shape(variable))
    node = variable.owner
    first, *rest = node.inputs
    if isinstance(node.op, ops.Elemwise):
        return _common_owner(snapshot, node.inputs)
    if not isinstance(node.op, ops.SELECTIONS):
        return None
    if all(isinstance(v, ops.Constant) for v in rest) and (owner := owner_of(snapshot, first)) is not None:
        owner = np.broadcast_to(owner, snapshot.shape(first))
        return np.asarray(perform(node, [owner, *(v.data for v in rest)])[variable.index], np.intp)
    looks_up = isinstance(first, ops.Constant) and first.ndim == 1 and isinstance(node.op, ops.AdvancedSubtensor)
    return owner_of(snapshot, rest[0]) if looks_up and rest[0].dtype != "bool" else None


def _common_owner(snapshot: Snapshot, variables: list[Variable]) -> IntArray | None:
    first, *rest = (owner_of(snapshot, v) for v in variables if not isinstance(v, ops.Constant))
    return first if first is not None and all(o is not None and (o == first).all() for o in rest) else None
