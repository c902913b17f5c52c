"""Match a variable with a short list of values whose data depend on nothing else: Bayes' rule by enumeration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from conjugate.distributions import Elementwise, Finite
from conjugate.errors import NoUniqueModeError
from conjugate.graph import ops
from conjugate.graph.evaluation import perform
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.ops import Variable, random
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Refusal, Site, Snapshot
from conjugate.numerics import Array, IntArray, Segments, refuse
from conjugate.numerics.batches import batches

from .base import ExactBlock, Posterior, Residuals, Structure, shaped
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


class FinitePosterior(Posterior):
    def __init__(self, match: FiniteMatch) -> None:
        self._match, [self._site] = match, match.latents
        site = self._site
        terms = [own.log_density() for own in (site, *match.children)]
        expressions = Expressions(terms, [site])
        logs = np.zeros((len(terms), site.size, len(match.support)))
        for part in batches(len(match.support), sum(own.size for own in match.sites)):
            results = expressions({site: self._filled(match.support[part])})
            for table, term, owner in zip(logs, terms, [positions(site.shape), *match.owners], strict=True):
                index = np.broadcast_to(owner, results[term].shape[1:]).ravel()
                table[:, part] = Segments(index, site.size).sum(results[term].reshape(len(results[term]), -1).T)
        self._likelihood, joint = logs[1:].sum(axis=0), logs.sum(axis=0)
        self._evidence = logsumexp(joint, axis=1, keepdims=True)
        if not np.isfinite(self._evidence).all():
            raise Refusal(f"the data are impossible under every value of {site.name}")
        self._logs = joint - self._evidence
        self._distribution = Finite(match.support, log_weights=self._logs)

    def _filled(self, values: Array) -> Array:
        """One point for each value, at which every element has that value."""
        return np.multiply.outer(values, np.ones(self._site.shape, self._site.value.dtype))

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        return {
            self._site: self._distribution.sample(count, rng)
            .astype(self._site.value.dtype)
            .reshape(count, *self._site.shape)
        }

    def residuals(self, point: Point) -> Iterator[Residuals]:
        yield Residuals(
            self._site, "given the other variables", self._distribution, point[self._site].reshape(-1, self._site.size)
        )

    @property
    def log_normaliser(self) -> float:
        return float(self._evidence.sum())

    def marginal(self, expression: Variable) -> Elementwise | None:
        if expression is self._site.value:
            return shaped(self._distribution, self._site.shape)
        snapshot = self._match.snapshot
        owner = np.zeros((), np.intp) if self._site.size == 1 else owner_of(snapshot, expression)
        if owner is None or snapshot.sources(expression) != {self._site}:
            return None
        values = Expressions([expression], [self._site])({self._site: self._filled(self._match.support)})[expression]
        return Finite(np.moveaxis(values, 0, -1), log_weights=self._logs[np.broadcast_to(owner, values.shape[1:])])

    def logpdf(self, point: Point) -> Array:
        return self._distribution.logpdf(point[self._site].reshape(-1, self._site.size)).sum(axis=1)

    def _best(self, logs: Array) -> Point:
        best = np.isclose(logs, logs.max(axis=1, keepdims=True), rtol=1e-13, atol=1e-13)
        refuse(
            best.sum(axis=1) > 1,
            NoUniqueModeError,
            lambda at: f"The values {self._match.support[best[at]].tolist()} of {self._site.name} tie.",
        )
        return {self._site: self._match.support[best.argmax(axis=1)].reshape(self._site.shape)}

    def mode(self) -> Point:
        return self._best(self._logs)

    def mle(self) -> Point:
        return self._best(self._likelihood)


STRUCTURE = Structure(is_finite, match_finite, lambda match: ExactBlock(match, FinitePosterior(match)))
