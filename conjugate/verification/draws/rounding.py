"""How coarsely draws were stored. A stored number stands for the whole interval that rounds to it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from conjugate.numerics import Array, BoolArray

type Draws = dict[str, Array]  # by variable, behind one axis of draws; a discrete variable's are integers

_MOST_DIGITS = 9  # more are as good as all
_INSPECTED = 4000  # numbers of a variable
_ULPS_AT_ONE = 16  # a softmax or a complement is not correctly rounded
_NEGLIGIBLE = 1e-3  # of a standard deviation: a rounding error that no test can see
_FEW_STEPS = 100  # of the grid: nearer to zero, a scale is rounded by over half a percent
_DISTINCT_FOR_SINGLE = 10  # so many doubles do not fit single precision by chance


@dataclass(frozen=True)
class Rounding:
    """The floating-point type that a variable went through, and the decimals or significant digits of its text."""

    precision: type[np.floating] = np.float64
    decimals: int | None = None
    digits: int | None = None

    def half_width(self, values: Array) -> Array:
        if values.dtype.kind != "f":
            return np.full(values.shape, 0.5)
        at_zero, at_one = self.at_the_ends(values)
        limits, size = np.finfo(self.precision), np.where(np.isfinite(values), np.abs(values), 0.0)
        width = np.select([at_zero, at_one], [2.0 * limits.tiny, 2.0 * _ULPS_AT_ONE * limits.eps], size * limits.eps)
        if self.decimals is not None:
            width = np.maximum(width, 0.5 * 10.0**-self.decimals)
        if self.digits is not None:
            width = np.maximum(width, np.where(size > 0, 0.5 * _last_digit(size, self.digits), 0.0))
        return np.asarray(width)

    def at_the_ends(self, values: Array) -> tuple[BoolArray, BoolArray]:
        """Where values have underflowed to 0, and where they have saturated at 1."""
        limits = np.finfo(self.precision)
        return np.abs(values) <= limits.tiny, np.abs(values - 1) <= _ULPS_AT_ONE * limits.eps

    def blurs(self, values: Array, negligible: float = _NEGLIGIBLE) -> bool:
        """Whether the grid is wide for the spread of some element."""
        if values.dtype.kind != "f":
            return False
        some = spaced(values, 200)
        with np.errstate(all="ignore"):
            spread = some.std(axis=0)
            return bool(np.any((self.half_width(some).mean(axis=0) > negligible * spread) & (spread > 0)))

    def nears_zero(self, values: Array) -> bool:
        """Whether a positive element comes so near zero that its decimals keep few of its digits."""
        least = values.min(axis=0)
        return self.decimals is not None and bool(np.any((least >= 0) & (least < _FEW_STEPS * 10.0**-self.decimals)))

    def piles_up(self, values: Array) -> bool:
        """Whether one stored number may hold real probability."""
        if values.dtype.kind != "f" or self.decimals is not None:
            return True
        return any(end.any() for end in self.at_the_ends(values)) or self.blurs(values)

    def jitter(self, values: Array, rng: np.random.Generator, widths: float = 1.0) -> Array:
        """Each value at random within its interval; 0 and 1 reflect it, if no value lies beyond them."""
        moved = values + widths * self.half_width(values) * rng.uniform(-1, 1, values.shape)
        moved = np.where(values.min(axis=0) >= 0, np.abs(moved), moved)
        return np.where((values.max(axis=0) <= 1) & (moved > 1), 2 - moved, moved)


def roundings(draws: Mapping[str, Array]) -> dict[str, Rounding]:
    """Precision is single if any variable was stored so, even if it has since been widened."""
    samples = {name: spaced(x, max(_INSPECTED // max(x[0].size, 1), 4)).ravel() for name, x in draws.items()}
    precision = np.float32 if any(map(_is_single, samples.values())) else np.float64
    return {name: _rounding(sample, precision) for name, sample in samples.items()}


def spaced[T: np.generic](values: np.typing.NDArray[T], count: int) -> np.typing.NDArray[T]:
    """At most `count` evenly spaced rows."""
    return values[:: -(-len(values) // count)]


def _is_single(sample: Array) -> bool:
    if sample.dtype != np.float64:
        return sample.dtype.kind == "f"
    with np.errstate(over="ignore"):
        return np.array_equal(sample, sample.astype(np.float32)) and len(np.unique(sample)) > _DISTINCT_FOR_SINGLE


def _rounding(sample: Array, precision: type[np.floating]) -> Rounding:
    if sample.dtype.kind != "f":
        return Rounding(precision)
    size = np.abs(sample[np.abs(sample) > np.finfo(precision).tiny], dtype=float)
    slack = 4 * np.finfo(precision).eps * size

    def on_grid(step: Array | float) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.all(np.abs(size - np.round(size / step) * step) <= slack))

    counts = range(_MOST_DIGITS + 1 if precision is np.float64 else np.finfo(precision).precision)
    decimals = (
        next((count for count in counts if on_grid(10.0**-count)), None) if on_grid(10.0 ** -counts[-1]) else None
    )
    if not on_grid(_last_digit(size, counts[-1])):
        return Rounding(precision, decimals)
    return Rounding(precision, decimals, next(count for count in counts[1:] if on_grid(_last_digit(size, count))))


def _last_digit(size: Array, digits: int) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(10.0 ** (np.floor(np.log10(size)) - digits + 1))
