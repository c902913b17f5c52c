"""A discrete variable, solved by trying each of its values."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from conjugate.distributions import Elementwise, Finite
from conjugate.errors import NoUniqueModeError
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.ops import Variable
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import Array, Segments, refuse
from conjugate.numerics.batches import batches

from .base import Posterior, Residuals, shaped
from .finite import FiniteMatch, owner_of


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
