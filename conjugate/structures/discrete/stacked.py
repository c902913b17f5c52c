"""A mixture of thousands of distributions of one kind, which are held as one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from conjugate.distributions import Elementwise, Finite
from conjugate.distributions.mixture import Mixture
from conjugate.graph.selection import distinct
from conjugate.numerics import Array, Segments, first_reaching
from conjugate.numerics.batches import batches

_NEGLIGIBLE = 1e-30  # a weight; millions of them change no double
_PROBED = 32  # components, evenly spread over their medians, whose quantiles are searched for modes


def mixed(weights: Array, stacked: Elementwise) -> Elementwise:
    """The mixture along the first axis of `stacked`. Equal components are merged."""
    if isinstance(stacked, Finite):
        with np.errstate(divide="ignore"):
            logs = np.moveaxis(stacked.log_weights, 0, -1) + np.log(weights)
        return Finite(stacked.values.reshape(-1, stacked.values.shape[-1])[0], log_weights=logsumexp(logs, axis=-1))
    stacked = stacked.map(np.asarray)
    columns = np.column_stack([parameter.reshape(len(weights), -1) for parameter in stacked.parameters().values()])
    codes, example = distinct(*(np.unique(column, return_inverse=True)[1] for column in columns.T))
    weights, stacked = Segments(codes, len(example)).sum(weights), stacked[example]
    # However light, a component without a variance leaves the mixture without one.
    kept = (weights > _NEGLIGIBLE) | ~np.isfinite(stacked.std()).reshape(len(weights), -1).all(axis=1)
    return stacked[kept.argmax()] if kept.sum() == 1 else StackedMixture(np.log(weights[kept]), (stacked[kept],))


@dataclass(frozen=True, eq=False, repr=False)
class StackedMixture(Mixture):
    """`components` holds one distribution, whose first axis goes with `log_weights`, a vector."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.components[0].shape[1:])

    def __repr__(self) -> str:
        return f"Mixture of {len(self.log_weights):,} {type(self.components[0]).__name__} distributions"

    def map(self, change: Callable[[Array], Array], shape: tuple[int, ...] | None = None) -> Self:
        own = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        index = np.asarray(change(np.broadcast_to(own, self.shape if shape is None else shape)), np.intp)
        return type(self)(self.log_weights, (self.components[0].map(lambda p: p.reshape(len(p), -1)[:, index]),))

    def _each(self, value: Callable[[Elementwise], Array], reduce: Callable[[Array, Array], Array]) -> Array:
        """Reduce the components' values and log weights along a first axis, a batch of components at a time."""
        stacked = self.components[0]
        example = np.asarray(value(stacked[0]))
        ahead = (slice(None), *[None] * (example.ndim - len(self.shape)))
        logs = self.log_weights.reshape(-1, *[1] * example.ndim)
        with np.errstate(invalid="ignore"):
            parts = batches(len(logs), example.size)
            return np.stack([reduce(value(stacked[part][ahead]), logs[part]) for part in parts])

    def _expect(self, value: Callable[[Elementwise], Array]) -> Array:
        return self._each(value, lambda values, logs: (np.exp(logs) * values).sum(axis=0)).sum(axis=0)

    def logpdf(self, *x: ArrayLike) -> Array:
        parts = self._each(lambda part: part.logpdf(*x), lambda values, logs: logsumexp(values + logs, axis=0))
        return np.asarray(logsumexp(parts, axis=0))[()]

    def _quantile(self, q: Array, upper: bool) -> Array:
        ends = self._each(lambda part: part._quantile(np.float64(0), False), lambda x, _: x.min(axis=0)).min(axis=0)
        tops = self._each(lambda part: part._quantile(np.float64(0), True), lambda x, _: x.max(axis=0)).max(axis=0)
        low, high, q = np.broadcast_arrays(ends, tops, q)
        found = first_reaching(lambda x: (self._tail(x, upper) - q) * (-1 if upper else 1) >= 0, low, high)
        return np.where(q == float(not upper), high, np.where(q == float(upper), low, found))

    def _probes(self) -> Array:
        stacked, shares = self.components[0], np.concatenate([[0], np.logspace(-15, -3, 7), np.linspace(0.02, 0.5, 13)])
        order = np.argsort(stacked.median())
        by_mass = np.searchsorted(np.exp(self.log_weights[order]).cumsum(), (np.arange(_PROBED) + 0.5) / _PROBED)
        some = stacked[order[np.unique([*by_mass, *np.linspace(0, len(order) - 1, _PROBED).astype(int)])]][:, None]
        return np.unique([some.ppf(shares), some.isf(shares)])

    def _grid(self) -> Array:
        grid = self._probes()
        grid = grid[np.isfinite(grid)]
        rising = self._rising(grid[1:-1])
        turns = np.flatnonzero(rising[1:] != rising[:-1])
        exact = first_reaching(lambda x: self._rising(x) != rising[turns], grid[turns + 1], grid[turns + 2])
        return np.unique(np.concatenate([grid[:2], exact, grid[-2:]]))

    def _numbers_per_draw(self) -> int:
        return int(np.prod(self.shape))

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.log_weights), size[0], p=np.exp(self.log_weights - logsumexp(self.log_weights)))
        return np.asarray(self.components[0][chosen].sample(1, rng)[0])
