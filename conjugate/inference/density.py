"""The log density of a plan's remaining variables, with its blocks integrated out, at many points at once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from conjugate.graph.expressions import Expressions, Point
from conjugate.numerics import Array
from conjugate.numerics.batches import batches, in_parallel
from conjugate.structures.backends import NUMPY

from .coordinates import Coordinates
from .plan import Plan
from .sums import Sum

_BLOCK_OVERHEAD = 150_000  # of one call, in array elements
_TEMPORARIES = 4  # arrays of the largest size that are alive at once


class PointDensity(Protocol):
    """A log density of constrained values, without any Jacobian. NaN marks where floating point fails."""

    cost: float  # roughly the array elements that one point touches
    width: int  # those of its largest array

    def __call__(self, point: Point) -> Array: ...


class PlanDensity:
    """The `PointDensity` of all that remains in a plan, less `plan.log_constant`. See `Sum` for `rows`."""

    def __init__(self, plan: Plan, rows: int | None = None) -> None:
        self.blocks = [block for block in plan.blocks if block.match.given]
        self.rest = Sum([site.log_density() for site in plan.rest if site.free or site.parents], plan.remaining, rows)
        self._atoms = Expressions([atom for block in self.blocks for atom in block.atoms], plan.remaining)
        collapsed = sum(block.cost for block in self.blocks)
        self.cost, self.width = self.rest.cost + collapsed, max(self.rest.width, int(collapsed / _TEMPORARIES))
        self.overhead = self.rest.overhead + _BLOCK_OVERHEAD * len(self.blocks)

    def __call__(self, point: Point) -> Array:
        total = rest = self.rest(point)
        if not self.blocks:
            return total
        values = self._atoms.flat(point)
        for block in self.blocks:
            total = total + block.log_marginal(values, NUMPY)
        return np.where(np.isneginf(rest), -np.inf, total)


def prior_density(plan: Plan) -> Sum:
    """Of the remaining variables whose own densities no block covers."""
    return Sum([site.log_density() for site in plan.rest if site.free], plan.remaining)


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
        return self._in_batches(self._batch, points) if len(points) else np.zeros(0)

    def gradient(self, points: Array, slopes: Callable[[Point], Point]) -> Array:
        """Given the gradient in the constrained values."""
        return self._in_batches(lambda part: self.coordinates.gradient(part, slopes), points)

    def _in_batches(self, work: Callable[[Array], Array], points: Array) -> Array:
        parts = batches(len(points), _TEMPORARIES * max(self._density.width, self.dimensions), self.cost)
        return np.concatenate(in_parallel(work, [(points[part],) for part in parts], self._cores))

    def _batch(self, points: Array) -> Array:
        point, log_jacobian = self.constrain(points)
        try:
            total = log_jacobian + self._density(point)
        except np.linalg.LinAlgError:  # one singular matrix fails the whole batch
            halves = np.array_split(points, 2)
            return np.concatenate([self._batch(half) for half in halves]) if len(points) > 1 else np.full(1, np.nan)
        return np.where(np.isposinf(total), np.nan, total)
