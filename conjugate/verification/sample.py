"""The draws under test, with what is known of how they were stored and whether they repeat."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from conjugate.inference.datatree import Frame
from conjugate.numerics import Array, IntArray

from .rounding import Draws, Rounding, roundings

# Rounding once more adds this many half-widths of uniform noise: the variance of rounding and of jitter together.
BLUR = np.sqrt(2)
_ALIKE_COLUMNS = 50
_ODD = np.arange(1, 2 * _ALIKE_COLUMNS, 2, dtype=np.uint64)  # mix the hashes of a row
_CHANCE_TIES = 0.05  # the share of draws that rounding alone may make equal
_ALIKE = 0.5  # the correlation of two chains' steps; independent chains have none, however they mix
_SIGNIFICANT = 8.0  # standard errors


class Sample:
    """Every free variable's draws, with the chains laid end to end.

    Attributes
    ----------
    labels : dict
        Of each variable's elements.
    positions : dict
        Of each variable's elements among all.
    blurred : bool
        Whether rounding is coarse enough to disturb a function of several variables.
    """

    def __init__(self, posterior: xr.Dataset, frame: Frame) -> None:
        self.chains, self.size = posterior.sizes["chain"], posterior.sizes["chain"] * posterior.sizes["draw"]
        stored = {str(name): x.to_numpy().reshape(self.size, *x.shape[2:]) for name, x in posterior.items()}
        self.rounding = roundings(stored)
        self.draws = {name: x.astype(float, copy=False) if x.dtype.kind == "f" else x for name, x in stored.items()}
        self.labels = {name: frame.labels(name, x.shape[1:]) for name, x in stored.items()}
        ends = np.cumsum([0, *map(len, self.labels.values())])
        self.positions: dict[str, IntArray] = {name: np.arange(*ends[at : at + 2]) for at, name in enumerate(stored)}
        self.parameters = int(ends[-1])
        self.continuous = [name for name, x in stored.items() if x.dtype.kind == "f" and x.size]
        self.blurred = any(
            self.rounding[name].blurs(self.draws[name]) or self.rounding[name].nears_zero(self.draws[name])
            for name in self.continuous
        )

    def by_chain(self, values: Array) -> Array:
        """From draws by anything, to quantities by chains by draws."""
        return np.ascontiguousarray(columns(values).T).reshape(values[0].size, self.chains, -1)

    def jittered(self, rng: np.random.Generator, draws: Draws | None = None) -> Draws:
        """Each value at random within the interval that rounds to it; or such `draws`, blurred once more."""
        widths, draws = (1.0, self.draws) if draws is None else (BLUR, draws)
        return draws | {name: self.rounding[name].jitter(draws[name], rng, widths) for name in self._coarse}

    @cached_property
    def _coarse(self) -> list[str]:
        return [name for name in self.continuous if self.rounding[name].piles_up(self.draws[name])]

    @cached_property
    def repeats(self) -> float:
        """The factor by which draws that come up twice, as after resampling, inflate the variance of a mean."""
        tying = _CHANCE_TIES / self.size
        fine = [name for name in self.continuous if not self.rounding[name].blurs(self.draws[name], tying)]
        repeated = (repeat_factor(self.draws[name], self.rounding[name]) for name in fine)
        return max(self.copies, max(repeated, default=1.0))

    @cached_property
    def copies(self) -> float:
        """How many chains move in step with the average one, as they do under one seed. 1 if none but itself."""
        step = -(-self.parameters // _ALIKE_COLUMNS)
        some = np.concatenate([columns(self.draws[n])[:, at % step == 0] for n, at in self.positions.items()], axis=1)
        moves = np.sign(np.diff(self.by_chain(some), axis=2)).swapaxes(0, 1).reshape(self.chains, -1)
        shared = moves @ moves.T
        scale = np.sqrt(np.outer(*[shared.diagonal().clip(min=1)] * 2))
        alike = (shared > _ALIKE * scale) & (shared > _SIGNIFICANT * np.sqrt(scale))
        return float((alike | np.eye(self.chains, dtype=bool)).sum() / self.chains)


def repeat_factor(values: Array, rounding: Rounding) -> float:
    """n / n_eff, by the formula of Kish, for draws that recur. A stay in one place is left to the autocorrelation."""
    flat = columns(values)[:, :_ALIKE_COLUMNS]
    flat = flat[~np.logical_or(*rounding.at_the_ends(flat)).all(axis=1)]
    keys = pd.util.hash_array(flat.ravel(), categorize=False).reshape(flat.shape) @ _ODD[: flat.shape[1]]
    counts = np.unique(keys[np.diff(keys, prepend=~keys[:1]) != 0], return_counts=True)[1]
    return float((counts**2).sum() / counts.sum()) if len(counts) else 1.0


def columns(values: Array) -> Array:
    return values.reshape(len(values), values[0].size)
