"""The joint prior of some Gaussian variables, as whitened rows in a vector of unknowns.

Each latent is written as its mean plus its spread times its own unknowns. Centred and non-centred models then
read alike, and nothing cancels when a group scale tends to zero. Constraints are met by the choice of
unknowns, so the prior has full rank in all that are not flat.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugate.distributions import Normal
from conjugate.graph import ops
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.linear import Linear, Linears, NotLinear
from conjugate.graph.ops import Variable, random
from conjugate.graph.product import Product
from conjugate.graph.selection import positions
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import LOG_2PI, Array, IntArray, solve_lower
from conjugate.structures.backends import NUMPY
from conjugate.structures.base import Residuals
from conjugate.structures.reader import Reader

from .noise import Noise, read_noise, triangle
from .normaliser import LogNormaliser
from .predictor import Predictor

_PRIORS = (random.NormalRV, random.MvNormalRV, ops.FlatRV)


def is_gaussian(site: Site) -> bool:
    return type(site.op) in _PRIORS


class Latent(NamedTuple):
    """`site = mean + sd * (cholesky @ unknowns[columns])`, which `form` spells out in the unknowns alone."""

    site: Site
    columns: IntArray
    form: Linear
    mean: Linear
    sd: Product
    cholesky: Product | None


class GaussianPrior:
    """The density `exp(log_normaliser - |rows|**2 / 2)` of `size` unknowns, whatever the latents' children are.

    Unknowns are points by `1 + size`, with the number one in column ONE. `values` holds each of `atoms`, the
    expressions of other variables that the prior depends on, as points by elements.

    Raises
    ------
    NotLinear
        If some latents enter others in any way but linearly in their means.
    """

    def __init__(self, reader: Reader, latents: Iterable[Site], noise: Callable[[Site], Noise] | None = None) -> None:
        chosen = set(latents)
        self.latents = [site for site in reader.snapshot.sites if site in chosen]
        self.linears = Linears(reader.product, dict.fromkeys(self.latents))
        self.signed: list[tuple[Variable, IntArray]] = []  # elements of atoms that must be positive
        self.normaliser = LogNormaliser()
        self._reader, self._noise = reader, noise or (lambda site: read_noise(reader, site, self.signed))
        self.size = 0
        self.parts = [self._read(site) for site in self.latents]
        proper = [Linear.of_columns(part.columns) for part in self.parts if type(part.site.op) is not ops.FlatRV]
        self.rows = Linear.stack(proper or [Linear.constant(np.zeros(0))])
        self.normaliser.constant -= self.rows.shape[0] * LOG_2PI / 2

    def _read(self, site: Site) -> Latent:
        if not site.keeps_its_prior:
            raise Refusal(f"the {site.transform.name} transform of {site.name} changes its prior")
        columns = 1 + self.size + positions(site.shape)
        self.size += site.size
        form, mean, sd, cholesky = Linear.of_columns(columns), Linear.constant(np.zeros(())), Product(np.ones(())), None
        if type(site.op) is not ops.FlatRV:
            if culprits := self.linears.inside(site.parameters[1]):
                raise NotLinear(culprits, f"the spread of {site.name}")
            noise = self._noise(site)
            sd = noise.sd
            if noise.matrix is not None:
                cholesky = triangle(self._reader, site, noise, whitening=False)
                form = self.linears.contract(form, positions(site.shape)[..., None, :], cholesky)
            mean = self.linears(site.parameters[0])
            form = mean + self.linears.times(form, sd)
        self.linears.latents[site] = form
        return Latent(site, columns, form, mean, sd, cholesky)

    def linear(self, expression: Variable) -> Linear:
        """An expression of the latents and of other variables, in the unknowns. Raises NotLinear."""
        return self.linears(expression)

    def predictor(self, form: Linear) -> Predictor:
        return Predictor(form, self.linears.slots, self.size)

    @cached_property
    def atoms(self) -> list[Variable]:
        spreads = [spread for part in self.parts for spread in (part.sd, part.cholesky) if spread]
        holders = (self.normaliser, self._whitened, self._latents, *self._means, *spreads)
        return list(dict.fromkeys([*(a for holder in holders for a in holder.atoms), *(a for a, _ in self.signed)]))

    def log_normaliser(self, values: Values) -> Array:
        """At each point; minus infinity where a scale is negative."""
        total = self.normaliser.value(values, NUMPY)
        for atom, index in self.signed:
            total = np.where((values[atom][..., index] > 0).all(axis=-1), total, -np.inf)
        return total

    def log_density(self, x: Array, values: Values) -> Array:
        rows = self._whitened.at(values)(x)
        return self.log_normaliser(values) - np.einsum("pr,pr->p", rows, rows) / 2

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        """Standard normal, laid out as the solver wants it, with zero in column ONE."""
        noise = np.zeros((1 + self.size, count))
        rng.standard_normal(out=noise[1:])
        return noise.T

    def to_latents(self, x: Array, values: Values) -> Point:
        flat = np.split(self._latents.at(values)(x), np.cumsum([site.size for site in self.latents]), axis=1)
        return {site: own.reshape(len(own), *site.shape) for site, own in zip(self.latents, flat, strict=False)}

    def of_latents(self, point: Point, values: Values) -> Array:
        x = np.ones((len(next(iter(point.values()))), 1 + self.size), order="F")
        for part, mean in zip(self.parts, self._means, strict=True):
            ndim = len(part.site.shape)
            own = point[part.site] - _aligned(mean.at(values)(x), part.mean.shape, ndim)
            own = own / _aligned(part.sd.value(values), part.sd.shape, ndim)
            if part.cholesky:
                cholesky = _aligned(part.cholesky.value(values), part.cholesky.shape, ndim + 1)
                own = solve_lower(cholesky, own[..., None])[..., 0]
            x[:, part.columns.ravel()] = own.reshape(len(x), -1)
        return x

    def residuals(self, whitened: Array) -> Iterator[Residuals]:
        for part in self.parts:
            yield Residuals(part.site, "given other variables", Normal(0, 1), whitened[:, part.columns.ravel()])

    @cached_property
    def _whitened(self) -> Predictor:
        return self.predictor(self.rows)

    @cached_property
    def _latents(self) -> Predictor:
        return self.predictor(Linear.stack([part.form for part in self.parts] or [self.rows]))

    @cached_property
    def _means(self) -> list[Predictor]:
        return [self.predictor(part.mean) for part in self.parts]


def _aligned(value: Array, shape: tuple[int, ...], ndim: int) -> Array:
    """A value of this shape, with or without a batch axis, as one that broadcasts against points by `ndim` axes."""
    return np.reshape(value, (-1, *[1] * (ndim - len(shape)), *shape))
