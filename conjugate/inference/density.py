"""The collapsed log density, in unconstrained coordinates, at many points at once."""

from math import isqrt, prod
from typing import Any

import numpy as np
import pytensor.tensor as pt

from conjugate.graph import ops
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Site
from conjugate.integration import IntegrationError
from conjugate.numerics import Array
from conjugate.numerics.batches import batches, in_parallel
from conjugate.structures.backends import NUMPY

from .plan import Plan

_LARGEST_LOG = 300.0  # beyond it, the square of a transformed value over- or underflows
_MOST_WORK = 2e10  # array elements, in all: about half a minute


class _Coordinates:
    """One remaining variable as a function of its unconstrained coordinates and its parents."""

    def __init__(self, plan: Plan, site: Site, start: int) -> None:
        assert site.distribution is not None
        self.site = site
        transform, inputs = site.transform, site.distribution.owner.inputs
        elementwise = transform is None or getattr(transform, "ndim_supp", None) == 0
        shape = site.shape if elementwise else plan.snapshot.shape(transform.forward(site.value, *inputs))
        self.columns = slice(start, start + prod(shape))
        self._free = Site(site.name, pt.tensor(dtype="float64", shape=shape), shape)
        self._outputs = [self._free.value, pt.constant(0.0)]
        if isinstance(transform, ops.CholeskyCovPacked) and len(shape) == 1:
            self._outputs = _scales_and_angles(self._free.value, shape[0])
        elif transform is not None:
            self._outputs = [step(self._free.value, *inputs) for step in (transform.backward, transform.log_jac_det)]
        self._expressions = Expressions(self._outputs, [self._free, *site.parents])

    def __call__(self, points: Array, parents: Point) -> tuple[Array, Array]:
        """Its values, and the log Jacobian."""
        own = points[:, self.columns].reshape(len(points), *self._free.shape)
        results = self._expressions(parents | {self._free: own})
        value, log_jacobian = (results[output] for output in self._outputs)
        return value, _total(log_jacobian)


def _scales_and_angles(free: Variable, entries: int) -> list[Variable]:
    """A packed Cholesky factor from each row's log length and direction, and the log Jacobian.

    In PyMC's own coordinates a row whose length may be small is a funnel.
    """
    side = isqrt(2 * entries)
    row, column = np.tril_indices(side)
    diagonal = row == column
    ratios = pt.where(diagonal, 1.0, pt.sinh(free))
    same_row = np.equal.outer(row, row) * 1.0
    log_diagonal = free[np.flatnonzero(diagonal)[row]] - pt.log((same_row * ratios**2).sum(axis=1)) / 2
    return [ratios * pt.exp(log_diagonal), log_diagonal + pt.where(diagonal, 0.0, pt.log(pt.cosh(free)))]


def _total(terms: Array) -> Any:
    return terms.reshape(len(terms), -1).sum(axis=1)


class CollapsedDensity:
    """Callable on points by dimensions. NaN marks points at which floating point fails."""

    def __init__(self, plan: Plan, cores: int | None = None) -> None:
        self._cores = cores
        self.dimensions = 0
        self._coordinates = []
        for site in plan.remaining:
            self._coordinates.append(_Coordinates(plan, site, self.dimensions))
            self.dimensions = self._coordinates[-1].columns.stop
        self._owners = [c.site for c in self._coordinates for _ in range(c.columns.start, c.columns.stop)]
        self._logarithmic = [not isinstance(site.transform, ops.WhiteningTransform | None) for site in self._owners]
        self._blocks = [block for block in plan.blocks if block.match.given]
        self._terms = [site.log_density() for site in plan.rest if site.free or site.parents]
        atoms = [atom for block in self._blocks for atom in block.atoms]
        self._expressions = Expressions([*self._terms, *atoms], plan.remaining)
        self._width = sum(block.cost for block in self._blocks) + sum(4 * site.size for site in plan.rest)
        self._work = 0.0

    def site_of(self, axis: int) -> Site:
        return self._owners[axis]

    def constrain(self, points: Array) -> tuple[Point, Array]:
        point: Point = {}
        log_jacobian = np.zeros(len(points))
        for coordinates in self._coordinates:
            point[coordinates.site], own = coordinates(points, point)
            log_jacobian += own
        return point, log_jacobian

    def __call__(self, points: Array) -> Array:
        self._work += len(points) * self._width
        if self._work > _MOST_WORK + 100_000 * self._width:
            raise IntegrationError("the density takes too many evaluations")
        tasks = [(points[part],) for part in batches(len(points), self._width)]
        return np.concatenate([np.zeros(0), *in_parallel(self._batch, tasks, self._cores)])

    def _batch(self, points: Array) -> Array:
        point, total = self.constrain(points)
        try:
            values = self._expressions.flat(point)
        except np.linalg.LinAlgError:  # one singular matrix fails the whole batch
            halves = np.array_split(points, 2)
            return np.concatenate([self._batch(half) for half in halves]) if len(points) > 1 else np.full(1, np.nan)
        for term in self._terms:
            total += _total(values[term])
        outside = np.isneginf(total)
        for block in self._blocks:
            total += block.log_marginal(values, NUMPY)
        total[np.isposinf(total)] = np.nan
        total[outside] = -np.inf
        total[(np.abs(points[:, self._logarithmic]) > _LARGEST_LOG).any(axis=1)] = np.nan
        return total
