"""The trapezoid rule on a lattice that grows wherever there is mass.

For a smooth density its error falls exponentially as the step shrinks. Growing from cell to cell follows
ridges, and a sinh stretch of each axis makes heavy tails short.
"""

from contextlib import suppress
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

from conjugate.numerics import Array, IntArray

from .peaks import IntegrationError, LogDensity, Peak, Unbounded, Uncomputable

_FIRST_STEP = 0.7  # in standard deviations
_DEPTH = 18.0  # cells this far below the top, in log mass, do not grow
_TOLERANCE = 2e-3  # between the rules of twice the step, which are far coarser than the one used
_BITS = 20  # of a cell's key, for each axis


def fit_lattice(density: LogDensity, peak: Peak) -> "Lattice":
    """Long steps far out suit tails; even ones suit a narrow ridge that bends."""
    with suppress(_TooLarge):
        return Lattice(density, peak, stretch=4, most_cells=150_000)
    with suppress(_TooLarge):
        return Lattice(density, peak, stretch=100, most_cells=150_000)
    return Lattice(density, peak, stretch=4, most_cells=600_000)


class _TooLarge(IntegrationError):
    pass


class Lattice:
    """The mass of a density around one peak, and a close approximation of it to draw from.

    The steps lengthen from about `stretch` standard deviations out.
    """

    def __init__(self, density: LogDensity, peak: Peak, stretch: float, most_cells: int) -> None:
        self._density, self._peak, self._stretch, self._most_cells = density, peak, stretch, most_cells
        dims = len(peak.centre)
        self._strides = 1 << _BITS * np.arange(dims)
        self._step = _FIRST_STEP
        self._keys, self._logs = np.zeros(0, np.int64), np.zeros(0)
        box = np.array(list(product(range(-5, 6), repeat=dims)))
        self._grow(self._key(box[(box**2).sum(axis=1) <= 25]))
        while True:
            self.error = self._disagreement() + 20 * self._unresolved()
            if self.error <= (1e-5 if len(self._keys) < 300 else _TOLERANCE):  # a small lattice is cheap to refine
                break
            self._halve_step()
        self.log_mass = float(logsumexp(self._logs[np.isfinite(self._logs)]) + dims * np.log(self._step))
        self._fit_cells()

    def _key(self, cells: IntArray) -> IntArray:
        if np.abs(cells).max(initial=0) >= 1 << _BITS - 2:
            raise IntegrationError("the lattice grew too wide")
        return (cells + (1 << _BITS - 1)) @ self._strides

    def _cells(self, keys: IntArray) -> IntArray:
        return keys[:, None] // self._strides % (1 << _BITS) - (1 << _BITS - 1)

    def _place(self, cells: Array) -> tuple[Array, Array]:
        """The points, and the log Jacobian of the stretch."""
        angle = np.clip(cells * (self._step / self._stretch), -300, 300)
        points = self._peak.centre + self._stretch * np.sinh(angle) @ self._peak.frame.T
        return points, np.log(np.cosh(angle)).sum(axis=1) + self._peak.log_volume

    def _neighbours(self, keys: IntArray) -> IntArray:
        return keys[:, None] + np.concatenate([self._strides, -self._strides])

    def _grow(self, keys: IntArray) -> None:
        while len(keys := np.setdiff1d(keys, self._keys)):
            if len(self._keys) + len(keys) > self._most_cells:
                self._check_edges()
                raise _TooLarge("the density is too rough or too wide for a lattice")
            points, log_jacobian = self._place(self._cells(keys))
            logs = self._density(points) + log_jacobian
            at = np.searchsorted(self._keys, keys)
            self._keys, self._logs = np.insert(self._keys, at, keys), np.insert(self._logs, at, logs)
            # Two rings at a time halve the number of calls.
            ring = np.setdiff1d(self._neighbours(keys[self._is_live(logs)]), self._keys)
            keys = np.append(ring, self._neighbours(ring)) if len(ring) < 100 else ring
        self._check_edges()

    def _is_live(self, logs: Array) -> Array:
        return logs > np.fmax.reduce(self._logs) - _DEPTH

    def _check_edges(self) -> None:
        """Mass that borders on points where the density cannot be computed may go on beyond them."""
        if not np.isfinite(self._logs).any() or np.isposinf(self._logs).any():
            raise IntegrationError("the density is not finite at its peak")
        mass = np.nan_to_num(np.exp(self._logs - np.nanmax(self._logs)))
        at_edge = np.isin(self._keys, self._neighbours(self._keys[np.isnan(self._logs)]))
        share = mass[at_edge].sum() / mass.sum() / self._step
        if share > 1e-2:
            [point], _ = self._place(self._cells(self._keys[[np.argmax(mass * at_edge)]]))
            raise Unbounded(int(np.abs(point).argmax()))
        if share > 1e-5:
            raise Uncomputable("the density cannot be computed far enough into a tail")

    def _disagreement(self) -> float:
        """How far the 2 ** dims sublattices of twice the step are from their mean."""
        live = self._is_live(self._logs)
        cells, logs = self._cells(self._keys[live]), self._logs[live]
        dims = cells.shape[1]
        sums = np.bincount(cells % 2 @ 2 ** np.arange(dims), np.exp(logs - logs.max()), 2**dims)
        return float(np.abs(sums / sums.mean() - 1).max())

    def _unresolved(self) -> float:
        """The share of the mass in features narrower than a step. That is how losing a ridge would begin."""
        heights, up, down = self._differences()
        return float(softmax(heights) @ (down - up > 4).any(axis=1))

    def _differences(self) -> tuple[Array, Array, Array]:
        """Each live cell's log density, and its rise to the next cell and from the last along each axis."""
        live = self._is_live(self._logs)
        at = np.searchsorted(self._keys, self._neighbours(self._keys[live]))
        ahead, behind = np.split(self._logs[at], 2, axis=1)
        heights = self._logs[live]
        return heights, ahead - heights[:, None], heights[:, None] - behind

    def _halve_step(self) -> None:
        live = self._is_live(self._logs)
        cells = 2 * self._cells(self._keys)
        self._keys, self._step = self._key(cells), self._step / 2
        shifts = np.array(list(product((-1, 0, 1), repeat=cells.shape[1]))) @ self._strides
        self._grow((self._keys[live, None] + shifts).ravel())

    def _fit_cells(self) -> None:
        """Within each live cell, take the log density to be a plane."""
        self._live = self._cells(self._keys[self._is_live(self._logs)])
        self._heights, up, down = self._differences()
        # Next to a cliff the mean of the two slopes would be far too steep.
        gentler = np.fmin(np.abs(up), np.abs(down))
        slopes = np.nan_to_num(np.clip((up + down) / 2, -gentler - 1, gentler + 1), posinf=0, neginf=0)
        self._slopes = np.where(np.abs(slopes) < 1e-6, 1e-6, np.clip(slopes, -30, 30))
        self._log_masses = self._heights + np.log(2 * np.sinh(self._slopes / 2) / self._slopes).sum(axis=1)

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points, each with the log of its weight, whose mean is the mass."""
        total = logsumexp(self._log_masses)
        chosen = rng.choice(len(self._live), count, p=np.exp(self._log_masses - total))
        slopes = self._slopes[chosen]
        offsets = np.log1p(rng.random(slopes.shape) * np.expm1(slopes)) / slopes - 0.5
        points, log_jacobian = self._place(self._live[chosen] + offsets)
        log_proposal = self._heights[chosen] + (slopes * offsets).sum(axis=1) - total
        return points, self._density(points) + log_jacobian + slopes.shape[1] * np.log(self._step) - log_proposal
