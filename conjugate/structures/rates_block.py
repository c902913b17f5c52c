"""Gamma and InverseGamma blocks, with any Gaussian variables whose variances they scale."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from conjugate.distributions import Elementwise, Gamma, InverseGamma
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.linear import ONE
from conjugate.graph.ops import Variable, random
from conjugate.graph.product import Product
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import Array, Segments, gamma_log_marginal
from conjugate.statistics import Events

from .backends import NUMPY, Backend
from .base import Block, Posterior, Residuals, alike_groups, draw_each, shaped
from .gaussian.block import Solved
from .gaussian.elimination import summing
from .rates import RateMatch, RateRows
from .simplex_block import MOST_EVENTS


class RateBlock(Block[RateMatch]):
    def __init__(self, match: RateMatch) -> None:
        super().__init__(match)
        site = match.latents[0]
        self._priors = [prior.flat(site.shape) for prior in (match.alpha, match.beta)]
        self._varying = [_VaryingRows(rows, site.size) for rows in match.rows if _varies(rows)]
        known = [_statistic(rows, site.size) for rows in match.rows if not _varies(rows)]
        self.direct = reduce(Events.merge, known) if known else Events(*np.zeros((3, site.size)))
        self.gaussian = Solved(match.gaussian) if match.gaussian else None
        self._data, self._log_volume = self.direct, 0.0
        if self.gaussian:
            self.unknowns_under = np.bincount(self.gaussian.match.column_scale[ONE + 1 :], minlength=site.size)
            self._data = self.direct.merge(self.errors_as_events(self.gaussian.errors, self.unknowns_under))
            self._log_volume = self.gaussian.log_volume
        self._needs(*match.alpha.atoms, *match.beta.atoms, *(atom for rows in self._varying for atom in rows.atoms))
        self.cost = 10.0 * site.size + sum(rows.cost for rows in self._varying)
        if match.given and self._data.events.sum() > MOST_EVENTS:
            raise Refusal(f"{site.name} has over {MOST_EVENTS:.0e} events, too many to integrate out accurately")

    def errors_as_events(self, errors: Array, fitted: Array) -> Events:
        """Each Gaussian row is half an event, and each unknown fitted to them takes half an event away."""
        assert self.gaussian
        segments = Segments(self.gaussian.match.row_scale[: len(errors)], self.match.latents[0].size)
        return Events.from_totals((segments.total(len(errors)) - fitted) / 2, segments.sum(errors**2) / 2)

    @cached_property
    def _reduced(self) -> tuple[Any, ...]:
        log_base = float(self._data.log_base.sum()) + self._log_volume
        if self._varying:
            return self._priors, slice(None), 1.0, log_base
        return *alike_groups(self._priors, np.column_stack([self._data.events, self._data.exposure])), log_base

    def _totals(self, values: Values, xp: Backend) -> list[Array]:
        """The events, the exposure, and the part of the log base measure that varies."""
        parts = [
            (self._data.events, self._data.exposure, 0.0),
            *(rows.totals(values, xp) for rows in self._varying),
        ]
        return [reduce(lambda a, b: b + a, column) for column in zip(*parts, strict=True)]

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        (alpha, beta), groups, repeats, log_base = self._reduced
        events, exposure, varying_base = self._totals(values, xp)
        each = gamma_log_marginal(
            alpha.value(values), beta.value(values), events[..., groups], exposure[..., groups], xp
        )
        return xp.sum(each * repeats, axis=-1) + varying_base + log_base

    def given(self, values: Values) -> Posterior:
        prior = Gamma(*(prior.value(values) for prior in self._priors))
        events, exposure, _ = self._totals(values, NUMPY)
        return _RatePosterior(self, prior, Events(events, exposure, self._data.max_log_likelihood), self._log_volume)


def _varies(rows: RateRows) -> bool:
    return any(product.factors for product in (rows.multiplier, *rows.arguments))


def _terms(rows: RateRows, values: Values, xp: Backend) -> list[Array]:
    """Each row's events, exposure and log base measure, with the known part of its multiplier."""
    events, exposure, log_base = rows.terms(xp, *(argument.value(values) for argument in rows.arguments))
    known, spread = rows.multiplier.coefficient, np.ones(len(rows.group))
    return [
        events * spread,
        exposure * (known * spread),
        (log_base + events * np.log(np.where(known > 0, known, 1))) * spread,
    ]


def _statistic(rows: RateRows, groups: int) -> Events:
    segments = Segments(rows.group, groups)
    if type(rows.child.op) is random.PoissonRV:  # whose counts may be too large for a plain sum of log factorials
        counts = np.broadcast_to(rows.arguments[0].coefficient, rows.group.shape)
        return Events.from_poisson(counts, rows.multiplier.coefficient, segments)
    return Events.from_totals(*map(segments.sum, _terms(rows, {}, NUMPY)))


class _VaryingRows:
    """Rows that depend on other variables, summed into cells that share a group and a random multiplier."""

    def __init__(self, rows: RateRows, groups: int) -> None:
        self._rows = rows
        self.atoms = [atom for product in (rows.multiplier, *rows.arguments) for atom in product.atoms]
        multiplier = rows.multiplier.broadcast(rows.group.shape)
        cell, example = distinct(rows.group, *(factor.index for factor in multiplier.factors))
        self._multiplier = Product(np.ones(len(example)), multiplier.map(lambda array: array[example]).factors)
        self._to_cells, self._to_groups = summing(cell, len(example)), summing(rows.group[example], groups)
        self._cells = None if any(argument.factors for argument in rows.arguments) else self._sum({}, NUMPY)
        self.cost = 8.0 * len(example if self._cells else cell)

    def _sum(self, values: Values, xp: Backend) -> list[Array]:
        events, exposure, log_base = _terms(self._rows, values, xp)
        return [
            xp.apply(self._to_cells, events),
            xp.apply(self._to_cells, exposure),
            xp.sum(log_base, axis=-1),
        ]

    def totals(self, values: Values, xp: Backend) -> tuple[Array, Array, Array]:
        events, exposure, log_base = self._cells or self._sum(values, xp)
        if self._multiplier.factors:
            multiplier = self._multiplier.value(values)
            exposure, log_base = (
                multiplier * exposure,
                xp.sum(xp.log(multiplier) * events, axis=-1) + log_base,
            )
        return xp.apply(self._to_groups, events), xp.apply(self._to_groups, exposure), log_base


class _RatePosterior(Posterior):
    def __init__(self, block: RateBlock, prior: Gamma, data: Events, log_volume: float) -> None:
        self._block, self._prior, self._data, self._log_volume = block, prior, data, log_volume
        self._site, self._gaussian = block.match.latents[0], block.gaussian
        self._rate = prior.update(data)
        self._family = InverseGamma if block.match.inverted else Gamma
        self._distribution = self._family(self._rate.alpha, self._rate.beta)

    def _sd(self, values: Array) -> Array:
        """The shared standard deviation of each unknown."""
        assert self._gaussian
        flat = values.reshape(len(values), -1)
        return (flat ** (0.5 if self._block.match.inverted else -0.5))[:, self._gaussian.match.column_scale]

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        values = draw_each(self._distribution, count, rng)
        joint = self._gaussian.at(self._gaussian.deviations(count, rng) * self._sd(values)) if self._gaussian else {}
        return {self._site: values.reshape(count, *self._site.shape), **joint}

    def residuals(self, point: Point) -> Iterator[Residuals]:
        values = point[self._site]
        yield Residuals(self._site, "given the other variables", self._distribution, values.reshape(len(values), -1))
        if gaussian := self._gaussian:
            yield from gaussian.unknowns.residuals(
                gaussian.factor.whiten(gaussian.deviations_of(point) / self._sd(values))
            )

    @cached_property
    def log_normaliser(self) -> float:
        return float(self._prior.log_evidence(self._data).sum()) + self._log_volume

    def marginal(self, expression: Variable) -> Elementwise | None:
        if expression is self._site.value or not self._gaussian:
            return shaped(self._distribution, self._site.shape) if expression is self._site.value else None
        variances = InverseGamma(self._rate.alpha, self._rate.beta)[self._gaussian.match.column_scale]
        return self._gaussian.marginal(expression, variances)

    def logpdf(self, point: Point) -> Array:
        values = point[self._site]
        total = self._distribution.logpdf(values.reshape(len(values), -1)).sum(axis=1)
        if self._gaussian:
            sd = self._sd(values)
            given = self._gaussian.logpdf(self._gaussian.deviations_of(point) / sd) - np.log(sd[:, ONE + 1 :]).sum(
                axis=1
            )
            total = np.where(np.isfinite(total), total + given, total)
        return total

    def mode(self) -> Point:
        joint, extra = (self._gaussian.mode(), self._block.unknowns_under / 2) if self._gaussian else ({}, 0)
        return {
            self._site: self._family(self._rate.alpha + extra, self._rate.beta).mode().reshape(self._site.shape),
            **joint,
        }

    def mle(self) -> Point:
        joint: Point = {}
        data = self._block.direct
        if self._gaussian:
            joint, errors = self._gaussian.least_squares()
            data = data.merge(self._block.errors_as_events(errors, 0))
        with np.errstate(divide="ignore"):
            return {
                self._site: (data.mle() ** (-1.0 if self._block.match.inverted else 1.0)).reshape(self._site.shape),
                **joint,
            }
