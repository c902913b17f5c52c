"""The log density of a plan's remaining variables, with its blocks integrated out, at many points at once."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from conjugate.graph.expressions import Expressions, Point
from conjugate.numerics import Array
from conjugate.numerics.batches import batches, in_parallel
from conjugate.structures.backends import NUMPY

from .coordinates import Coordinates
from .plan import Plan


class PointDensity(Protocol):
    """A log density of constrained values, without any Jacobian. NaN marks where floating point fails."""

    @property
    def cost(self) -> float:
        """Roughly the array elements that one point touches."""

    def __call__(self, point: Point) -> Array: ...


class PlanDensity:
    """The `PointDensity` of all that remains in a plan, discrete or not, less `plan.log_constant`."""

    def __init__(self, plan: Plan) -> None:
        self._blocks = [block for block in plan.blocks if block.match.given]
        self._terms = [site.log_density() for site in plan.rest if site.free or site.parents]
        atoms = [atom for block in self._blocks for atom in block.atoms]
        self._expressions = Expressions([*self._terms, *atoms], plan.remaining)
        self.cost = sum(block.cost for block in self._blocks) + sum(4 * site.size for site in plan.rest)

    def __call__(self, point: Point) -> Array:
        values = self._expressions.flat(point)
        total = np.zeros(max(map(len, point.values())))
        for term in self._terms:
            total += values[term].sum(axis=1)
        outside = np.isneginf(total)
        for block in self._blocks:
            total += block.log_marginal(values, NUMPY)
        total[outside] = -np.inf
        return total


def prior_density(plan: Plan) -> PlanDensity:
    """Of the remaining variables whose own densities no block covers."""
    remaining = plan.remaining
    return PlanDensity(
        replace(plan, sites=[site for site in plan.rest if site.free and site.parents <= set(remaining)], blocks=[])
    )


class CollapsedDensity:
    """A `PointDensity` in unconstrained coordinates: callable on points by dimensions.

    By default that of the plan and its remaining sites. It works in batches, on `cores` threads.
    """

    def __init__(
        self,
        plan: Plan,
        cores: int | None = None,
        density: PointDensity | None = None,
        coordinates: Coordinates | None = None,
    ) -> None:
        self.coordinates = coordinates or Coordinates(plan.snapshot, plan.remaining)
        self.dimensions, self.constrain = self.coordinates.dimensions, self.coordinates.constrain
        self._density, self._cores = density or PlanDensity(plan), cores
        self.cost = self._density.cost

    def __call__(self, points: Array) -> Array:
        tasks = [(points[part],) for part in batches(len(points), self.cost)]
        return np.concatenate([np.zeros(0), *in_parallel(self._batch, tasks, self._cores)])

    def _batch(self, points: Array) -> Array:
        point, log_jacobian = self.constrain(points)
        try:
            total = log_jacobian + self._density(point)
        except np.linalg.LinAlgError:  # one singular matrix fails the whole batch
            halves = np.array_split(points, 2)
            return np.concatenate([self._batch(half) for half in halves]) if len(points) > 1 else np.full(1, np.nan)
        return np.where(np.isposinf(total), np.nan, total)
