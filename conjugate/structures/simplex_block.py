"""Beta and Dirichlet blocks."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from conjugate.distributions import Beta, Dirichlet, Elementwise
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import Array, Segments, beta_log_marginal, dirichlet_log_marginal
from conjugate.statistics import Counts

from .backends import Backend
from .base import Block, Posterior, Residuals, alike_groups, draw_each, shaped
from .simplex import CountRows, SimplexMatch

MOST_EVENTS = 1e11  # the marginal likelihood's rounding error is about 1e-15 of their number


class SimplexBlock(Block[SimplexMatch]):
    def __init__(self, match: SimplexMatch) -> None:
        super().__init__(match)
        [self._site] = match.latents
        self._is_beta = len(match.concentration) == 2
        categories = 2 if self._is_beta else self._site.shape[-1]
        groups = self._site.size if self._is_beta else self._site.size // categories
        if self._is_beta:
            self._priors = [prior.flat(self._site.shape) for prior in match.concentration]
        else:
            [prior] = match.concentration
            shape = (categories,) if prior.coefficient.size <= prior.shape[-1] else self._site.shape
            prior = prior.map(np.ravel) if len(shape) == 1 else prior
            self._priors = [prior.broadcast(shape).map(lambda array: array.reshape(-1, categories))]
        each = [_statistic(rows, groups) for rows in match.rows]
        self._data = reduce(Counts.merge, each) if each else Counts.from_sequence(np.zeros((groups, categories)))
        self._needs(*(atom for prior in self._priors for atom in prior.atoms))
        self.cost = 10.0 * groups * categories
        if match.given and self._data.total.sum() > MOST_EVENTS:
            raise Refusal(f"{self._site.name} has over {MOST_EVENTS:.0e} trials, too many to integrate out accurately")

    @cached_property
    def _reduced(self) -> tuple[Any, ...]:
        priors, example, repeats = alike_groups(self._priors, self._data.counts)
        return priors, self._data.counts[example], repeats, float(self._data.log_base.sum())

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        priors, counts, repeats, log_base = self._reduced
        concentration = [prior.value(values) for prior in priors]
        if self._is_beta:
            each = beta_log_marginal(concentration[0], concentration[1], counts[:, 0], counts[:, 1], xp)
        else:
            each = dirichlet_log_marginal(concentration[0], counts, xp)
        return xp.sum(each * repeats, axis=-1) + log_base

    def given(self, values: Values) -> Posterior:
        concentration = [prior.value(values) for prior in self._priors]
        return _SimplexPosterior(
            self._site, Beta(*concentration) if self._is_beta else Dirichlet(*concentration), self._data
        )


def _statistic(rows: CountRows, groups: int) -> Counts:
    if not rows.multinomial:
        return Counts.from_sequence(rows.counts)
    segments = Segments(rows.group, groups)
    counts = Counts.from_multinomial(rows.counts, segments)
    return (
        counts
        if rows.log_factor is None
        else Counts(counts.counts, counts.max_log_likelihood + segments.sum(rows.log_factor))
    )


class _SimplexPosterior(Posterior):
    def __init__(self, site: Site, prior: Beta | Dirichlet, data: Counts) -> None:
        self._site, self._prior, self._data = site, prior, data
        self._distribution = prior.update(data)
        self._layout = data.counts.shape[:1] if isinstance(prior, Beta) else data.counts.shape

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        return {self._site: draw_each(self._distribution, count, rng).reshape(count, *self._site.shape)}

    def residuals(self, point: Point) -> Iterator[Residuals]:
        shares = point[self._site].reshape(-1, *self._layout)
        if isinstance(self._distribution, Beta):
            yield Residuals(self._site, "given the other variables", self._distribution, shares)
            return
        if self._layout[-1] == 1:
            return
        # Stick breaking: each share of what the earlier categories left over.
        left, mass_left = (a[..., ::-1].cumsum(axis=-1)[..., ::-1] for a in (shares, self._distribution.alpha))
        distribution = Beta(self._distribution.alpha[..., :-1], mass_left[..., 1:])
        with np.errstate(invalid="ignore"):
            ratios = (shares / left)[..., :-1].reshape(len(shares), -1)
        # Tiny concentrations round whole remainders to zero, and nothing can be said of those.
        usable = np.isfinite(ratios).all(axis=0) & (mass_left[..., :-1].reshape(-1, ratios.shape[1]) > 0.5).all(axis=0)
        elements = np.arange(self._site.size).reshape(self._layout)[..., :-1].ravel()
        distribution = shaped(distribution, (*distribution.shape[:-2], ratios.shape[1])).map(
            lambda parameter: parameter[..., usable]
        )
        yield Residuals(
            self._site,
            "as a share of what earlier categories leave",
            distribution,
            ratios[:, usable],
            elements[usable],
        )

    @cached_property
    def log_normaliser(self) -> float:
        return float(self._prior.log_evidence(self._data).sum())

    def marginal(self, expression: Variable) -> Elementwise | None:
        return shaped(self._distribution.marginal(), self._site.shape) if expression is self._site.value else None

    def logpdf(self, point: Point) -> Array:
        return self._distribution.logpdf(point[self._site].reshape(-1, *self._layout)).sum(axis=1)

    def mode(self) -> Point:
        return {self._site: self._distribution.mode().reshape(self._site.shape)}

    def mle(self) -> Point:
        shares = self._data.mle()
        return {
            self._site: (shares[:, 0] if isinstance(self._distribution, Beta) else shares).reshape(self._site.shape)
        }
