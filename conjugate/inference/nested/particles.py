"""Scores at which a group's integral is estimated: a randomly shifted lattice (Cranley and Patterson 1976).

Each point is uniform on the cube, so the estimate is unbiased; together they are so even that its variance falls much
faster than that of independent ones. The map to scores is c v / (1 − v²)^¼ for v in (−1, 1), which has the tails
of a Student-t with 4 degrees of freedom.
"""

from functools import cache

import numpy as np

from conjugate.numerics import Array

_WIDTH = 2.0  # c. At 1.25 the middle is a standard normal's; wider, the weights fade smoothly, as a lattice needs
_EDGE = 1e-12


@cache
def _lattice(count: int, dims: int) -> Array:
    """That of Korobov's form with the least worst-case error P₂ (Sloan and Joe 1994): dimensions by points."""
    generators = np.arange(1, count // 2 + 1)[:, None] ** np.arange(dims)
    points = generators[..., None] * np.arange(count) % count / count
    errors = (1 + 2 * (points**2 - points + 1 / 6)).prod(axis=1).sum(axis=1)
    return np.asarray(points[errors.argmin()])


def lattice_scores(count: int, shifts: Array) -> tuple[Array, Array]:
    """So many for each of the uniform `shifts`, by effect, point and group; and one over their density."""
    v = 2 * _lattice(count, len(shifts))[..., None, None] + (2 * shifts - 1)[:, None]
    v -= 2 * (v > 1)
    rest = 1 - v * v + _EDGE
    stretch = _WIDTH / np.sqrt(np.sqrt(rest))
    return v * stretch, (stretch * (1 + 1 / rest)).prod(axis=0)


def log_density(scores: Array) -> Array:
    """Of scores whose first axis is the effects."""
    squares = (scores / _WIDTH) ** 2
    rest = 2 / (2 + squares**2 + squares * np.sqrt(squares**2 + 4))
    return np.asarray(-np.log(_WIDTH * rest**-0.25 * (1 + 1 / rest)).sum(axis=0))
