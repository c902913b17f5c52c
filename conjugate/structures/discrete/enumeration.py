"""A few discrete variables, summed out over all their joint values with what is conjugate given them.

The marginal likelihood is Σ_k p(k) ∏_b m_b(k), where m_b is that of the inner block b given k. The posterior is a
finite mixture, drawn by first drawing k (for a switchpoint: Raftery and Akman 1986, Biometrika 73).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph
from scipy.special import logsumexp

from conjugate.distributions import Elementwise, Finite
from conjugate.errors import NoClosedFormError, NoUniqueModeError
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Refusal, Site, Snapshot
from conjugate.numerics import Array, IntArray
from conjugate.numerics.batches import batches

from ..backends import NUMPY, PYTENSOR, Backend
from ..base import Block, Conditional, Posterior, Residuals
from ..pieces import whole_of
from ..reader import Match, names
from .indicators import is_best
from .regimes import Switched
from .stacked import mixed
from .support import Support

_MOST_WORK = 4e9  # array elements, for a sum that is done once: some seconds
_MOST_REPEATED_WORK = 5e6  # and for one that is done at each value of other variables
_MOST_NUMBERS = 2e7  # in a table of probabilities
_UNLIKELY = -40.0  # a log probability at which a joint value is not searched for the mode


@dataclass(eq=False, kw_only=True)
class EnumerationMatch(Match):
    snapshot: Snapshot
    support: Support
    inner: list[Block[Any]]  # conjugate given the discrete variables
    others: list[Site]  # the densities that mention those, and that neither the support nor an inner block covers


def match_enumeration(
    snapshot: Snapshot, support: Support, inner: list[Block[Any]], sites: Sequence[Site]
) -> EnumerationMatch:
    covered = {*support.counted, *(site for block in inner for site in block.match.sites)}
    others = [site for site in sites if site not in covered and not {site, *site.parents}.isdisjoint(support.sites)]
    latents = [*support.sites, *(site for block in inner for site in block.match.latents)]
    pairs = "; ".join(dict.fromkeys(block.match.name for block in inner))
    return EnumerationMatch(
        latents=latents,
        children=[site for site in sites if site in {*covered, *others} and site not in latents],
        name=f"{pairs and pairs + ', '}summed over the {len(support):,} values of {names(support.sites)}",
        snapshot=snapshot,
        support=support,
        inner=inner,
        others=others,
    )


class _Terms:
    """Some blocks and other densities, added up at points that hold the discrete variables and all others."""

    def __init__(self, blocks: list[Block[Any]], sites: list[Site], inputs: list[Site]) -> None:
        self.blocks, self.densities = blocks, [site.log_density() for site in sites]
        self.atoms = [atom for block in blocks for atom in block.atoms]
        self.cost = sum(block.cost for block in blocks) + sum(4.0 * site.size for site in sites)
        self._inputs = inputs

    @cached_property
    def _expressions(self) -> Expressions:
        return Expressions([*self.densities, *self.atoms], self._inputs)

    def total(self, values: Values, xp: Backend) -> Array:
        plain = sum(xp.sum(values[density], axis=-1) for density in self.densities)
        total = plain + sum(block.log_marginal(values, xp) for block in self.blocks)
        return xp.where(plain > -np.inf, total, plain) if self.densities else total

    def table(self, given: Point, support: Support) -> Array:
        """Points of the other variables by joint values."""
        table = np.zeros((max(map(len, given.values()), default=1), len(support)))
        for part in batches(table.size if self.cost else 0, self.cost):
            row, value = np.divmod(np.arange(part.start, part.stop), len(support))
            point = support.at(value) | {site: v[row % len(v)] for site, v in given.items()}
            with np.errstate(all="ignore"):
                table.reshape(-1)[part] = self.total(self._expressions.flat(point), NUMPY)
        return table


class EnumerationBlock(Block[EnumerationMatch]):
    def __init__(self, match: EnumerationMatch) -> None:
        support, own = match.support, set(match.support.sites)
        self._given = [site for site in match.snapshot.free if site in match.given]
        # A regime's rows are evaluated once for all joint values, and summed by runs.
        self._switched = {s.density: s.runs for s in match.others if isinstance(s, Switched)}
        plain = [site for site in match.others if not isinstance(site, Switched)]
        alone = [site for site in plain if site.parents <= own and (site in own or not site.free)]
        closed = [block for block in match.inner if block.match.given <= own]
        fixed = _Terms(closed, alone, support.sites)
        self._varying = _Terms(
            [block for block in match.inner if block not in closed],
            [site for site in plain if site not in alone],
            [*support.sites, *self._given],
        )
        super().__init__(match, *(site.value for site in self._given), *(self._switched if self._given else ()))
        self.cost = len(support) * (self._varying.cost + 4) + sum(3 * runs.cost for runs in self._switched.values())
        if len(support) * fixed.cost > _MOST_WORK or (self._given and self.cost > _MOST_REPEATED_WORK):
            raise Refusal(f"summing over {len(support):,} values would take too long")

        self._log_fixed = support.log_prior + fixed.table({}, support)[0]
        if not self._given:
            self._log_fixed += self._log_switched(Expressions(list(self._switched), []).flat({}), NUMPY).ravel()
        if not (self._log_fixed < np.inf).all():
            raise Refusal("the sum over its values cannot be computed accurately")
        if np.isneginf(self._log_fixed).all():
            raise Refusal("the data are impossible under every value")
        atoms = [atom for block in match.inner for atom in block.atoms]
        self._inner_atoms = Expressions(atoms, [*support.sites, *self._given])

    def _log_switched(self, values: Values, xp: Backend) -> Array:
        return sum((runs.sum(values[density], xp) for density, runs in self._switched.items()), np.zeros(1))

    def _point(self, values: Values) -> Point:
        return {site: values[site.value].reshape(-1, *site.shape).astype(site.value.dtype) for site in self._given}

    def _log_joint(self, values: Values) -> Array:
        """Points by joint values."""
        if not self._given:
            return self._log_fixed[None]
        known = self._log_fixed + self._log_switched(values, NUMPY)
        return np.where(known == -np.inf, -np.inf, known + self._varying.table(self._point(values), self.match.support))

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        if xp is NUMPY:
            return np.asarray(logsumexp(self._log_joint(values), axis=-1))
        varying, joint = self._varying, self._log_fixed + self._log_switched(values, xp)
        if varying.cost:
            flat = {v: v.ravel().astype("float64") for v in (*varying.densities, *varying.atoms)}
            every = {site.value: pt.constant(own) for site, own in self.match.support.point.items()}
            total = vectorize_graph(pt.as_tensor(varying.total(flat, PYTENSOR)), every)
            given = {s.value: values[s.value].reshape(s.shape).astype(s.value.dtype) for s in self._given}
            joint = joint + graph_replace(total, given, strict=False)
        return pt.logsumexp(joint)  # type: ignore[no-any-return]

    def given(self, values: Values) -> Conditional:
        return _Mixture(self, self._point(values), self._log_joint(values)) if self._given else self._exact

    @cached_property
    def _exact(self) -> Posterior:
        return _ExactMixture(self, {}, self._log_joint({}))

    def inner_given(self, point: Point) -> list[Conditional]:
        values = self._inner_atoms.flat(point)
        return [block.given(values) for block in self.match.inner]


class _Mixture(Conditional):
    def __init__(self, block: EnumerationBlock, given: Point, log_joint: Array) -> None:
        self._block, self._given, self._support = block, given, block.match.support
        self._log_sum = logsumexp(log_joint, axis=1, keepdims=True)
        self._logs = log_joint - self._log_sum

    @cached_property
    def _cumulative(self) -> Array:
        return np.exp(self._logs).cumsum(axis=1)

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        held = self._cumulative
        uniform = rng.random(count) * held[:, -1]
        chosen = (
            np.searchsorted(held[0], uniform, "right") if len(held) == 1 else (held <= uniform[:, None]).sum(axis=1)
        )
        point = self._support.at(chosen)
        for inner in self._block.inner_given(self._given | point):
            point |= inner.draw(count, rng)
        return point

    def drawn_from(self, site: Site, point: Point) -> Elementwise | None:
        inner = zip(self._block.match.inner, self._block.inner_given(point), strict=True)
        return next((own.drawn_from(site, point) for block, own in inner if site in block.match.latents), None)

    def _finite(self, values: Array, logs: Array) -> Finite:
        """Of an array with a first axis of joint values, with these log probabilities on their last axis."""
        levels, codes = np.unique(values, return_inverse=True)
        if len(levels) >= len(values):
            logs = logs.reshape(*logs.shape[:-1], *[1] * (values.ndim - 1), -1)
            return Finite(np.moveaxis(values, 0, -1), log_weights=logs)
        table = np.full((values[0].size, len(levels), *logs.shape[:-1]), -np.inf)
        for own, column in zip(table, codes.reshape(len(values), -1).T, strict=True):
            np.logaddexp.at(own, column, logs.T)
        table = np.moveaxis(table, (0, 1), (-2, -1))
        return Finite(levels.astype(float), log_weights=table.reshape(*logs.shape[:-1], *values.shape[1:], -1))

    def residuals(self, point: Point) -> Iterator[Residuals]:
        for site, values in self._support.point.items():
            if self._logs.size * site.size <= _MOST_NUMBERS:
                own = self._finite(values.reshape(len(values), -1), self._logs if self._given else self._logs[0])
                yield Residuals(site, "with its block summed out", own, point[site].reshape(-1, site.size))
        for inner in self._block.inner_given(point):
            yield from inner.residuals(point)


class _ExactMixture(_Mixture, Posterior):
    @property
    def log_normaliser(self) -> float:
        return float(self._log_sum[0, 0])

    def marginal(self, expression: Variable) -> Elementwise | None:
        snapshot, weights = self._block.match.snapshot, np.exp(self._logs[0])
        if snapshot.sources(expression) <= set(self._support.sites):
            if len(weights) * np.prod(shape := snapshot.shape(expression)) > _MOST_NUMBERS and shape:
                return None
            values = Expressions([expression], self._support.sites)(self._support.point)[expression]
            return self._finite(values, self._logs[0])
        possible = np.flatnonzero(weights)
        for inner in self._block.inner_given(self._support.at(possible)):
            if (each := inner.marginal(expression)) is not None:
                return mixed(weights[possible], each.map(np.asarray, (len(possible), *snapshot.shape(expression))))
        return None

    @cached_property
    def _densities(self) -> Expressions:
        match = self._block.match
        return Expressions([site.log_density() for site in (*match.latents, *match.children)], match.latents)

    def logpdf(self, point: Point) -> Array:
        count = len(point[self._support.sites[0]])
        allowed, result = np.ones(count, bool), np.full(count, -np.inf)
        for site, values in zip(self._support.sites, self._support.ranges, strict=True):
            own = point[site].reshape(count, -1)
            allowed &= ((own >= values.start) & (own < values.stop) & (own % 1 == 0)).all(axis=1)
        width = sum(site.size for site in self._block.match.sites)
        for part in batches(int(allowed.sum()), width):
            rows = np.flatnonzero(allowed)[part]
            some = {site: point[site][rows].astype(site.value.dtype) for site in self._block.match.latents}
            result[rows] = sum(term.sum(axis=1) for term in self._densities.flat(some).values())
        return result - self.log_normaliser

    def _best(self, which: IntArray, heights: Array) -> int:
        best = which[is_best(heights)]
        if len(best) > 1:
            tied = {site.name: values[:4].tolist() for site, values in self._support.at(best).items()}
            raise NoUniqueModeError(f"These values tie: {tied}.")
        return int(best[0])

    def _modes(self, which: IntArray) -> Point:
        """Those of the inner blocks at each of these joint values."""
        point = self._support.at(which)
        for inner in self._block.inner_given(point):
            point |= inner.mode()
        shapes = {site: (len(which), *site.shape) for site in point}
        return {site: np.broadcast_to(values, shapes[site]) for site, values in point.items()}

    def _heights(self, which: IntArray) -> Array:
        try:
            return self.logpdf(self._modes(which))
        except NoUniqueModeError:
            if len(which) > 1:
                return np.concatenate([self._heights(half) for half in np.array_split(which, 2)])
            # A regime without rows may leave a flat prior flat, and then any draw shows its height.
            point = self._support.at(np.repeat(which, 2))
            for inner in self._block.inner_given(point):
                try:
                    point |= {s: np.broadcast_to(v, (2, *s.shape)) for s, v in inner.mode().items()}
                except NoUniqueModeError:
                    point |= inner.draw(2, np.random.default_rng(0))
            if not is_best(heights := self.logpdf(point)).all():
                raise
            return heights[:1]

    def mode(self) -> Point:
        likely = np.flatnonzero(self._logs[0] > _UNLIKELY)
        best = self._modes(np.array([self._best(likely, self._heights(likely))]))
        return {site: values[0] for site, values in best.items()}

    def mle(self) -> Point:
        match = self._block.match
        if match.inner:
            names = ", ".join(site.name for site in match.latents)
            raise NoClosedFormError(f"The maximum of the likelihood over {names} is not computed; map() is.")
        data = [site for site in match.children if whole_of(site).op is not None]
        best = self._best(np.arange(len(self._support)), self._support.total(data))
        return {site: values[best] for site, values in self._support.point.items()}
