"""Find the peaks of a vectorised log density, and their widths, without gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjugate.numerics import Array

# Points by dimensions in; one value per point out: -inf where there is no mass, NaN where it cannot be computed.
type LogDensity = Callable[[Array], Array]

_CLIMBERS = 8
_NEGLIGIBLE = 30.0  # a peak this far below the largest, in log mass, is dropped
_STEPS = 4.0 ** np.arange(-4, 4)  # multiples of the Newton step that are tried together


class IntegrationError(Exception):
    """The integral cannot be vouched for."""


class Uncomputable(IntegrationError):
    """There is mass where floating point fails."""


class Unbounded(Uncomputable):
    """The density does not die away along `axis`."""

    def __init__(self, axis: int) -> None:
        super().__init__("the density does not die away")
        self.axis = axis


class Peak(NamedTuple):
    centre: Array
    frame: Array  # its columns are the principal axes, one standard deviation long
    height: float

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.frame)[1])

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    def scores(self, points: Array) -> Array:
        return (points - self.centre) @ np.linalg.inv(self.frame).T


def find_peaks(density: LogDensity, dims: int, rng: np.random.Generator) -> list[Peak]:
    """Climb from the best of a wide scatter, then look for other hills from each summit."""
    count = 64 * (1 + min(dims, 3))
    points = rng.standard_normal((count, dims)) * np.geomspace(0.3, 30, count)[:, None]
    peaks = _merge([], _climb(density, _hilltops(points, density(points))[: _CLIMBERS if dims < 10 else 3]))
    if not peaks:
        raise Uncomputable("no point of positive density was found")
    for peak in peaks:  # grows as it goes
        if any(peak is other for other in _worthwhile(peaks)):
            peaks += _merge(peaks, _climb(density, _look_around(density, peak), peaks))
        if len(_worthwhile(peaks)) > _CLIMBERS:
            raise IntegrationError("the density has too many peaks")
    return _worthwhile(peaks)


def _worthwhile(peaks: list[Peak]) -> list[Peak]:
    largest = max(peak.log_mass for peak in peaks)
    return [peak for peak in peaks if peak.log_mass > largest - _NEGLIGIBLE]


def _hilltops(points: Array, heights: Array) -> Array:
    """The highest of the points that top their neighbours."""
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    places = np.arcsinh(points[order])
    squares = (places**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * places @ places.T
    neighbours = min(4 * points.shape[1] + 2, len(order) - 1)
    if neighbours < 1:
        return points[order]
    nearest = np.argpartition(distances, neighbours, axis=1)[:, : neighbours + 1]
    return points[order[nearest.min(axis=1) >= np.arange(len(order))]]


def _merge(known: list[Peak], found: list[Peak]) -> list[Peak]:
    new: list[Peak] = []
    for peak in sorted(found, key=lambda peak: -peak.height):
        if not any(np.linalg.norm(other.scores(peak.centre)) < 1.5 for other in [*known, *new]):
            new.append(peak)
    return new


def _climb(density: LogDensity, starts: Array, known: list[Peak] | None = None) -> list[Peak]:
    """Newton's method from every start at once. Differences are taken in a frame that adapts to the curvature."""
    dims = starts.shape[1]
    axes, (first, second) = np.eye(dims), np.triu_indices(dims, 1)
    half = np.concatenate([axes, (axes[first] + axes[second]) / 2])
    stencil = np.concatenate([np.zeros((1, dims)), half, -half])
    centres, frames = starts, np.tile(0.25 * axes, (len(starts), 1, 1))
    peaks: list[Peak] = []
    for remaining in reversed(range(150)):
        if not len(centres):
            break
        near = centres[:, None] + stencil @ frames.mT
        around = _heights(density, near)
        height, ahead, behind = around[:, :1], around[:, 1 : 1 + len(half)], around[:, 1 + len(half) :]
        smooth = np.isfinite(around).all(axis=1)
        with np.errstate(invalid="ignore"):
            slope = np.where(smooth[:, None], (ahead - behind)[:, :dims] / 2, 0)
            bends = np.where(smooth[:, None], 2 * height - ahead - behind, 0)
        hessian = bends[:, :dims, None] * axes
        cross = 2 * bends[:, dims:] - (bends[:, first] + bends[:, second]) / 2
        hessian[:, first, second] = hessian[:, second, first] = cross
        curvature, directions = np.linalg.eigh(hessian)
        curvature = np.where(smooth[:, None], np.maximum(np.abs(curvature), 1 / 16), 16)
        rotated = frames @ directions
        step = np.matvec(rotated, np.vecmat(slope, directions) / curvature)

        along = centres[:, None] + _STEPS[:, None] * step[:, None]
        tried = np.concatenate([near, along], axis=1)
        heights = np.concatenate([around, _heights(density, along)], axis=1)
        best = heights.argmax(axis=1)
        centres, top = tried[np.arange(len(best)), best], heights.max(axis=1)
        settled = (np.abs(np.log(curvature)).max(axis=1) < 1.5) | (remaining < 110)
        # Half steps: a wall within one width would otherwise make the frame swing for ever.
        frames = rotated * np.maximum(curvature ** np.where(remaining < 135, -0.25, -0.5), 1 / 64)[:, None]

        done = (top - height[:, 0] < 0.02) & settled
        peaks += [Peak(*peak) for peak in zip(centres[done], frames[done], top[done], strict=True)]
        for peak in [*(known or []), *peaks]:
            done |= (np.linalg.norm(peak.scores(centres), axis=1) < 1.5) & (top < peak.height + 1)
            # One that crawls along far below a summit is given up.
            done |= (remaining < 142) & (top + 20 * (top - height[:, 0]) < peak.height - _NEGLIGIBLE)
        centres, frames = centres[~done], frames[~done]
    if len(centres):
        raise IntegrationError("the search for the mode did not settle")
    return peaks


def _heights(density: LogDensity, points: Array) -> Array:
    heights = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return np.where(np.isfinite(heights), heights, -np.inf)


def _look_around(density: LogDensity, peak: Peak) -> Array:
    """Scan the lines through a peak, far out. Returns the other hills seen, and its mirror images worth a climb."""
    dims = len(peak.centre)
    widths = np.linalg.norm(peak.frame, axis=1)
    reach = np.sinh(np.concatenate([np.arange(1, 10, 0.2), np.arange(10, 36, 1.0)]))
    offsets = np.concatenate([-reach[::-1], [0], reach])
    lines = peak.centre + offsets[None, :, None] * np.diag(widths)[:, None]
    mirrors = peak.centre * np.vstack([1 - 2 * np.eye(dims), -np.ones(dims)])
    heights, reflected = np.split(density(np.concatenate([lines.reshape(-1, dims), mirrors])), [dims * len(offsets)])
    heights = heights.reshape(dims, -1)
    for axis, line in enumerate(heights):
        for outwards in (line[len(reach) :], line[len(reach) :: -1]):
            _check_tail(axis, widths[axis] * np.append(0, reach), outwards)

    with np.errstate(invalid="ignore"):
        middle = heights[:, 1:-1]
        rise = middle - np.maximum(heights[:, :-2], heights[:, 2:])
        is_hill = (rise > 1e-3 + 1e-6 * np.abs(middle)) & (offsets[1:-1] != 0)
    if (middle[is_hill] > peak.height - 1000).sum() > _CLIMBERS:
        raise IntegrationError("the density has too many peaks")
    hills = lines[:, 1:-1][is_hill][np.argsort(-middle[is_hill])[:_CLIMBERS]]
    distant = np.linalg.norm(peak.scores(mirrors), axis=1) > 6
    return np.concatenate([hills, mirrors[distant & (reflected > peak.height - _NEGLIGIBLE)]])


def _check_tail(axis: int, distances: Array, heights: Array) -> None:
    """Raise unless the density falls faster than 1 / distance where it was last computable."""
    computable = int(np.argmax(np.append(np.isnan(heights), True)))
    last = computable - 1
    if last < 1 or not np.isfinite(heights[last]) or distances[last] < 5:
        return
    earlier = np.searchsorted(distances, distances[last] / 2, side="right") - 1
    fall = heights[earlier] - heights[last]
    harmonic = distances[last] > 1e6 and fall < 1.01 * np.log(distances[last] / distances[max(earlier, 1)])
    if (fall < 0.01 or harmonic) and heights[last] > heights[0] - 1e9:
        raise Unbounded(axis)
