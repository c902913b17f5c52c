"""What every conjugate block provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conjugate.distributions import Distribution, Elementwise
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.ops import Variable
from conjugate.graph.product import Product
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Site
from conjugate.numerics import Array, IntArray

from .backends import Backend
from .reader import Match


class Residuals(NamedTuple):
    """Values (points by elements) that follow `law` if the points follow the posterior."""

    site: Site
    description: str
    distribution: Elementwise
    values: Array
    elements: IntArray | None = None  # of the flattened site; by default all


class Conditional(ABC):
    """A block's posterior at each of a batch of values of the other variables."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Point: ...

    @abstractmethod
    def residuals(self, point: Point) -> Iterator[Residuals]: ...


class Posterior(Conditional):
    """The posterior of a block that depends on no other variable."""

    @property
    @abstractmethod
    def log_normaliser(self) -> float:
        """The log of the integral, over the latents, of the densities that the block covers."""

    @abstractmethod
    def marginal(self, expression: Variable) -> Elementwise | None:
        """The law of each element of a latent, or of an expression of latents if that has a closed form."""

    @abstractmethod
    def logpdf(self, point: Point) -> Array: ...

    @abstractmethod
    def mode(self) -> Point:
        """Without a batch axis."""

    @abstractmethod
    def mle(self) -> Point: ...


class Block[M: Match](ABC):
    """A match, reduced to statistics."""

    atoms: Sequence[Variable] = ()  # the expressions of other variables whose values it needs
    cost: float  # roughly the array elements that one evaluation touches

    def __init__(self, match: M) -> None:
        self.match = match

    def log_marginal(self, values: Values, xp: Backend) -> Array:
        """The log normaliser as a function of the other variables."""
        total = self._log_marginal(values, xp)
        for atom, index in self.match.signed:
            total = xp.where((values[atom][..., index] > 0).all(axis=-1), total, -np.inf)
        return total

    @abstractmethod
    def given(self, values: Values) -> Conditional: ...

    @cached_property
    def exact(self) -> Posterior:
        posterior = self.given({})
        assert isinstance(posterior, Posterior)
        return posterior

    def _needs(self, *atoms: Variable) -> None:
        self.atoms = list(dict.fromkeys([*atoms, *(atom for atom, _ in self.match.signed)]))

    @abstractmethod
    def _log_marginal(self, values: Values, xp: Backend) -> Array: ...


class ExactBlock(Block[Match]):
    """For kinds that have no conditional form."""

    def __init__(self, match: Match, posterior: Posterior) -> None:
        super().__init__(match)
        self.cost, self._posterior = match.size, posterior

    def given(self, values: Values) -> Posterior:
        return self._posterior

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        return self._posterior.log_normaliser


def draw_each(distribution: Distribution, count: int, rng: np.random.Generator) -> Any:
    """`count` draws of a vector of laws, which is either shared by all draws or stacked `count` times."""
    return distribution.sample(count, rng) if len(distribution.shape) == 1 else distribution.sample(1, rng)[0]


def shaped[E: Distribution](distribution: E, shape: tuple[int, ...]) -> E:
    batch = len(distribution.shape)
    return distribution.map(lambda parameter: parameter.reshape((*shape, *parameter.shape[batch:])))


def alike_groups(priors: Sequence[Product], statistics: Array) -> tuple[list[Product], IntArray, Array]:
    """Groups (first axis) with the same prior and statistics count as one: their priors, one of each, how many."""
    columns = [statistics]
    for prior in priors:
        columns += [array for array in (prior.coefficient, *(f.index for f in prior.factors)) if len(array) > 1]
    keys = [
        np.unique(column, return_inverse=True)[1] for array in columns for column in array.reshape(len(array), -1).T
    ]
    codes, example = distinct(*keys)
    picked = [prior if len(prior.coefficient) == 1 else prior.map(lambda array: array[example]) for prior in priors]
    return picked, example, np.bincount(codes).astype(float)
