"""Unconstrained coordinates of some free variables: the map to their values, its Jacobian, and the way back."""

from collections.abc import Collection, Sequence
from functools import cached_property
from math import isqrt, prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from conjugate.graph import ops
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Refusal, Site, Snapshot
from conjugate.numerics import Array

from .priors import check_continuous, uncensored
from .simulation import draw_prior

_transforms = ops.distributions.transforms
_LARGEST_LOG = 300.0  # beyond it, the square of a transformed value over- or underflows
_LOGARITHMIC = (ops.LogTransform, ops.LogOddsTransform, ops.IntervalTransform, ops.CholeskyCovPacked)


class Coordinates:
    """The map from points (a row each, `dimensions` columns) to the values of `sites`, whose parents come first.

    The sum of the sites' own log densities and the log Jacobian is the log density of the points. The coordinates are
    PyMC's, except where those are periodic, lose an atom or make a funnel.

    Raises
    ------
    Refusal
        If a site has no such coordinates.
    """

    def __init__(self, snapshot: Snapshot, sites: Sequence[Site]) -> None:
        check_continuous(sites)
        self.sites = list(sites)
        self._charts = [_Chart(snapshot, site, sites) for site in sites]
        edges = np.cumsum([0, *(chart.free.size for chart in self._charts)]).tolist()
        self.columns = {site: slice(edges[i], edges[i + 1]) for i, site in enumerate(sites)}
        self.dimensions: int = edges[-1]
        self._owners = [chart for chart in self._charts for _ in range(chart.free.size)]
        self._logarithmic = [axis for axis, chart in enumerate(self._owners) if chart.logarithmic]

    @property
    def scales(self) -> list[int]:
        """The columns of positive and bounded variables, on which the spread of others often depends."""
        return self._logarithmic

    def site_of(self, axis: int) -> Site:
        return self._owners[axis].site

    def is_ordered(self, site: Site) -> bool:
        return self._charts[self.sites.index(site)].ordered

    def constrain(self, points: Array) -> tuple[Point, Array]:
        """The values, and the log Jacobian, which is NaN where floating point fails."""
        point: Point = {}
        log_jacobian = np.zeros(len(points))
        for chart in self._charts:
            point[chart.site], terms = chart.constrain(points[:, self.columns[chart.site]], point)
            log_jacobian += terms.reshape(len(terms), -1).sum(axis=1)
        log_jacobian[(np.abs(points[:, self._logarithmic]) > _LARGEST_LOG).any(axis=1)] = np.nan
        return point, log_jacobian

    def unconstrain(self, point: Point) -> Array:
        """The points of these values. A coordinate is not finite where a value is outside its support."""
        with np.errstate(all="ignore"):
            return np.concatenate([chart.unconstrain(point) for chart in self._charts], axis=1)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Points from which to search: from the prior where it can be drawn from, and else around the origin."""
        points = 2 * rng.standard_normal((count, self.dimensions))
        point: Point = {}
        with np.errstate(all="ignore"):
            for chart in self._charts:
                own = points[:, self.columns[chart.site]]
                if (values := draw_prior(chart.site, point, count, rng)) is not None:
                    drawn = chart.unconstrain(point | {chart.site: np.sort(values) if chart.ordered else values})
                    np.copyto(own, drawn, where=np.abs(drawn) < (_LARGEST_LOG if chart.logarithmic else np.inf))
                point[chart.site], _ = chart.constrain(own, point)
        return points


class _Chart:
    """One variable as a function of its unconstrained coordinates and its parents."""

    def __init__(self, snapshot: Snapshot, site: Site, sites: Collection[Site]) -> None:
        self.site, self._distribution = site, uncensored(site)
        self._inputs = self._distribution.owner.inputs
        self._parents = [parent for parent in sites if parent in site.parents]
        self._transform = transform = _choose_transform(snapshot, site, self._distribution, sites)
        steps = getattr(transform, "transform_list", [transform])
        self.logarithmic = isinstance(steps[0], _LOGARITHMIC)
        self.ordered = isinstance(steps[-1], _transforms.Ordered)
        elementwise = transform is None or getattr(transform, "ndim_supp", None) == 0
        shape = site.shape if elementwise else snapshot.shape(transform.forward(site.value, *self._inputs))
        self.free = Site(site.name, pt.tensor(dtype="float64", shape=shape), shape)
        # The commonest two need no graph.
        self._plain = self._distribution is site.distribution and (transform is None or transform is _transforms.log)
        if not self._plain:
            self._outputs = self._value_and_log_jacobian()
            if outside := snapshot.sources(*self._outputs).difference(sites):
                raise Refusal(f"the bounds of {site.name} depend on {min(other.name for other in outside)}")

    def _value_and_log_jacobian(self) -> list[Variable]:
        value, log_jacobian = self.free.value, pt.constant(0.0)
        if transform := self._transform:
            value, log_jacobian = (step(value, *self._inputs) for step in (transform.backward, transform.log_jac_det))
        if self._distribution is self.site.distribution:
            return [value, log_jacobian]
        # The coordinate is the value before clipping, so its density takes the place of the site's own.
        assert self.site.distribution is not None
        clipped = pt.clip(value, *self.site.distribution.owner.inputs[1:3])
        exchange = pm.logp(self._distribution, value) - pm.logp(self.site.distribution, clipped)
        return [clipped, log_jacobian + exchange]

    @cached_property
    def _backward(self) -> Expressions:
        return Expressions(self._outputs, [self.free, *self._parents])

    @cached_property
    def _forward(self) -> Expressions:
        return Expressions([self._transform.forward(self.site.value, *self._inputs)], [self.site, *self._parents])

    def constrain(self, columns: Array, parents: Point) -> tuple[Array, Array]:
        own = columns.reshape(len(columns), *self.free.shape)
        if self._plain:
            return (np.exp(own), own) if self._transform else (own, np.zeros(1))
        results = self._backward(parents | {self.free: own})
        return results[self._outputs[0]], results[self._outputs[1]]

    def unconstrain(self, point: Point) -> Array:
        values = np.asarray(point[self.site], float)
        if self._transform is _transforms.log:
            values = np.log(values)
        elif self._transform:
            [values] = self._forward(point).values()
        return values.reshape(len(values), prod(self.free.shape))


def _choose_transform(
    snapshot: Snapshot, site: Site, distribution: Variable, sites: Collection[Site]
) -> _transforms.Transform:
    op = distribution.owner.op
    transform = site.transform
    if transform is None and not isinstance(op, ops.distributions.mixture.MixtureRV):  # which would warn again
        transform = ops._default_transform(op, distribution)
    if isinstance(transform, _transforms.CircularTransform):
        return _transforms.Interval(-np.pi, np.pi)
    if isinstance(transform, ops.CholeskyCovPacked) and len(site.shape) == 1:
        return _LengthsAndAngles(site.size)
    is_effect = type(op) is ops.random.NormalRV and distribution is site.distribution and site.parents <= set(sites)
    if transform is None and is_effect and snapshot.sources(site.parameters[1]):
        return _NonCentred()
    return transform


class _NonCentred:
    """x = μ + σ z, which takes the neck out of a Normal variable's funnel."""

    ndim_supp = 0

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, free: Variable, *inputs: Variable) -> Variable:
        return inputs[-2] + inputs[-1] * free

    def log_jac_det(self, free: Variable, *inputs: Variable) -> Variable:
        return pt.log(inputs[-1]) + pt.zeros(free.type.shape)


class _LengthsAndAngles:
    """A packed Cholesky factor from each row's log length and direction.

    In PyMC's own coordinates a row whose length may be small is a funnel.
    """

    ndim_supp = 1

    def __init__(self, entries: int) -> None:
        row, column = np.tril_indices(isqrt(2 * entries))
        self._diagonal = row == column
        self._own_diagonal = np.flatnonzero(self._diagonal)[row]
        self._same_row = np.equal.outer(row, row) * 1.0

    def _log_length(self, entries: Variable) -> Variable:
        return pt.log((self._same_row * entries**2).sum(axis=1)) / 2

    def _ratios_and_log_diagonal(self, free: Variable) -> tuple[Variable, Variable]:
        ratios = pt.where(self._diagonal, 1.0, pt.sinh(free))
        return ratios, free[self._own_diagonal] - self._log_length(ratios)

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.where(self._diagonal, self._log_length(value), pt.arcsinh(value / value[self._own_diagonal]))

    def backward(self, free: Variable, *inputs: Variable) -> Variable:
        ratios, log_diagonal = self._ratios_and_log_diagonal(free)
        return ratios * pt.exp(log_diagonal)

    def log_jac_det(self, free: Variable, *inputs: Variable) -> Variable:
        return self._ratios_and_log_diagonal(free)[1] + pt.where(self._diagonal, 0.0, pt.log(pt.cosh(free)))
