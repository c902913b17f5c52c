"""Seeded models with several modes or raw units, each with its evidence and one probability by brute force.

The truths use SciPy's densities on fixed grids, and nothing of the library.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import logsumexp


class Case(NamedTuple):
    model: pm.Model
    log_evidence: float
    above: float  # the posterior probability that the first element of `x` exceeds `threshold`
    threshold: float


def midpoints(*edges):
    """Nodes and log weights between all of these edges, which may be dense in several places."""
    edges = np.unique(np.concatenate(edges))
    nodes, weights = np.polynomial.legendre.leggauss(3)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (1 + nodes)).ravel(), np.log(halves * weights).ravel()


def around(centre, width, count=120):
    return centre + width * np.sinh(np.linspace(-12, 12, count))


def _case(model, x, logs, threshold, rng):
    """`logs` are the log masses at the nodes `x`. Up to seven more scalars, with their own data, may join the model."""
    log_evidence, extra = logsumexp(logs), int(rng.choice([0, 0, 2, 4, 7]))
    above = float(np.exp(logsumexp(logs[x > threshold]) - log_evidence))
    if extra:
        y, (nodes, weights) = rng.normal(size=extra), midpoints(np.linspace(-30, 30, 600))
        with model:
            pm.Logistic("other_y", pm.Logistic("other", 0, 1, shape=extra), 0.5, observed=y)
        log_evidence += logsumexp(
            weights + stats.logistic.logpdf(nodes) + stats.logistic.logpdf(y[:, None], nodes, 0.5), axis=1
        ).sum()
    return Case(model, float(log_evidence), above, threshold)


def _normal_rows(y, mean, log_spread):
    squares = ((y - y.mean()) ** 2).sum() + len(y) * (y.mean() - mean) ** 2
    return -len(y) * (log_spread + np.log(2 * np.pi) / 2) - squares / 2 * np.exp(-2 * log_spread)


def raw_units(rng):
    """A prior near zero, and data far from it: either the mean or the noise must be huge."""
    level, tails = 10 ** rng.uniform(2, 7) * rng.choice([-1, 1]), rng.uniform(2, 8)
    y = level * (1 + 10 ** rng.uniform(-2.5, -1) * rng.normal(size=rng.integers(4, 25)))
    with pm.Model() as model:
        pm.Normal("y", pm.StudentT("x", nu=tails, mu=0, sigma=10), pm.HalfCauchy("noise", 5), observed=y)
    x, dx = midpoints(around(0, 3), around(y.mean(), y.std() / 20), np.linspace(0, level, 41))
    u, du = midpoints(np.linspace(-8, 25, 330))
    logs = _normal_rows(y, x[:, None], u) + stats.halfcauchy.logpdf(np.exp(u), 0, 5) + u + du
    return _case(model, x, logsumexp(logs, axis=1) + stats.t.logpdf(x, tails, 0, 10) + dx, level / 2, rng)


def offices(rng):
    """The same with groups, whose spread can also take up the difference."""
    level, groups, size = 10 ** rng.uniform(3, 6), int(rng.integers(4, 10)), 6
    y = level * (1 + 0.04 * (rng.normal(size=(groups, 1)) + rng.normal(size=(groups, size))))
    with pm.Model() as model:
        means = pm.Normal("means", pm.StudentT("x", nu=3, mu=0, sigma=10), pm.HalfCauchy("spread", 5), shape=groups)
        pm.Normal("y", means[:, None], pm.HalfCauchy("noise", 5), observed=y)
    x, dx = midpoints(around(0, 3, 30), around(y.mean(), level / 200, 40), np.linspace(0, level, 5))
    (t, dt), (u, du) = midpoints(np.linspace(-12, 20, 64)), midpoints(np.log(level) + np.linspace(-4.8, 1.8, 70))
    t, dt, within = t[:, None], dt[:, None], ((y - y.mean(axis=1, keepdims=True)) ** 2).sum()
    logs = stats.halfcauchy.logpdf(np.exp(t), 0, 5) + t + dt + stats.halfcauchy.logpdf(np.exp(u), 0, 5) + u + du
    logs = (
        logs
        - groups * (size - 1) * (u + np.log(2 * np.pi) / 2)
        - within / 2 * np.exp(-2 * u)
        - groups / 2 * np.log(size)
    )
    logs = logs + _normal_rows(y.mean(axis=1), x[:, None, None], np.logaddexp(2 * t, 2 * u - np.log(size)) / 2)
    return _case(model, x, logsumexp(logs, axis=(1, 2)) + stats.t.logpdf(x, 3, 0, 10) + dx, level / 2, rng)


def signs(rng):
    """Only squares are seen, and the prior leans a little to one side."""
    size, unit, count = rng.uniform(1, 3), 10 ** rng.uniform(-3, 4), int(rng.integers(1, 4))
    y, lean = rng.normal(size**2, 0.2, (5, count)), rng.uniform(-1, 1)
    with pm.Model() as model:
        pm.Normal("y", (pm.Normal("x", lean * unit, 2 * unit, shape=count) / unit) ** 2, 0.2, observed=y)
    x, dx = midpoints(np.linspace(-5, 5, 1001))
    logs = stats.norm.logpdf(y[..., None], x**2, 0.2).sum(axis=0) + stats.norm.logpdf(x, lean, 2) + dx
    return _case(model, x, logs[0] + logsumexp(logs[1:], axis=1).sum(), 0.0, rng)


def labels(rng):
    """Two components that can change places, with weights that nearly can."""
    unit, offset, share = 10 ** rng.uniform(-2, 4), rng.uniform(0, 30), rng.uniform(0.47, 0.5)
    y = offset + rng.normal(rng.uniform(3, 7) * (np.arange(24) % 2), 1)
    with pm.Model() as model:
        means = pm.Normal("x", offset * unit, 10 * unit, shape=2)
        pm.NormalMixture("y", [share, 1 - share], means, unit, observed=y * unit)
    x, dx = midpoints(offset + np.linspace(-4, 11, 51), offset + np.linspace(-60, 60, 21))
    rows, prior = stats.norm.logpdf(y[:, None], x), stats.norm.logpdf(x, offset, 10) + dx
    logs = np.logaddexp(np.log(share) + rows[:, :, None], np.log1p(-share) + rows[:, None]).sum(axis=0)
    logs = logsumexp(logs + prior, axis=1) + prior - len(y) * np.log(unit)
    return _case(model, x * unit, logs, (offset + 2) * unit, rng)


def pieces(rng):
    """A support in two pieces."""
    gap, width = 10 ** rng.uniform(-0.5, 2), 10 ** rng.uniform(-1, 0.5)
    ends, y = np.array([[1, 2], [2 + gap, 2 + gap + width]]), rng.normal(2 + gap / 2, gap, 3)
    with pm.Model() as model:
        x = pm.Mixture("x", [0.6, 0.4], [pm.Uniform.dist(*pair) for pair in ends], default_transform=None)
        pm.Logistic("y", x, gap, observed=y)
    x, dx = np.concatenate([midpoints(np.linspace(*pair, 100)) for pair in ends], axis=1)
    logs = np.log(np.where(x < 2, 0.6, 0.4 / width)) + stats.logistic.logpdf(y[:, None], x, gap).sum(axis=0) + dx
    return _case(model, x, logs, 2.0, rng)


def spike_and_slab(rng):
    """A narrow prior component, on the broad one's centre or far from it."""
    spike, centre = 10 ** rng.uniform(-4, -1), rng.choice([0, rng.uniform(1, 8)])
    y = rng.normal(centre, 2, 3)
    with pm.Model() as model:
        pm.Logistic("y", pm.NormalMixture("x", [0.3, 0.7], [centre, 0], [spike, 3]), 2, observed=y)
    x, dx = midpoints(around(centre, spike / 3, 300), np.linspace(-30, 30, 301), [centre + 0.5])
    prior = np.logaddexp(np.log(0.3) + stats.norm.logpdf(x, centre, spike), np.log(0.7) + stats.norm.logpdf(x, 0, 3))
    return _case(model, x, prior + stats.logistic.logpdf(y[:, None], x, 2).sum(axis=0) + dx, centre + 0.5, rng)


def clusters(rng):
    """A heavy-tailed likelihood, which may side with either cluster of the data."""
    unit, gap = 10 ** rng.uniform(-2, 5), 10 ** rng.uniform(1, 3)
    y = 5 * gap + rng.normal(gap * (np.arange(rng.choice([4, 6, 10])) % 2), 1)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("x", 0, unit), unit, observed=y * unit)
    x, dx = midpoints(*(around(centre, 0.5, 400) for centre in (0, 5 * gap, 6 * gap)), [5.5 * gap])
    logs = stats.cauchy.logpdf(y[:, None], x).sum(axis=0) + stats.cauchy.logpdf(x) + dx - len(y) * np.log(unit)
    return _case(model, x, logs, 5.5 * gap, rng)._replace(threshold=5.5 * gap * unit)


def phase(rng):
    """An angle, often near the end of its period."""
    time, angle, noise = np.arange(12) * np.pi / 6, np.pi + rng.normal(0, 0.1), 10 ** rng.uniform(-1.5, 0)
    y = rng.normal(np.cos(time - angle), noise)
    with pm.Model() as model:
        pm.Normal("y", pt.cos(time - pm.VonMises("x", 0, 0.5)), noise, observed=y)
    x, dx = midpoints(np.linspace(-np.pi, np.pi, 2001))
    logs = stats.norm.logpdf(y[:, None], np.cos(time[:, None] - x), noise).sum(axis=0) + stats.vonmises.logpdf(x, 0.5)
    return _case(model, x, logs + dx, 0.0, rng)


def frequency(rng):
    """A sinusoid, whose likelihood has side lobes."""
    time, highest = np.sort(rng.uniform(0, 10, 15)), rng.uniform(2, 12)
    y = rng.normal(np.sin(rng.uniform(0.5, highest) * time), 0.5)
    with pm.Model() as model:
        pm.Normal("y", pt.sin(pm.Uniform("x", 0, highest) * time), 0.5, observed=y)
    x, dx = midpoints(np.linspace(0, highest, 2001))
    logs = stats.norm.logpdf(y[:, None], np.sin(time[:, None] * x), 0.5).sum(axis=0) - np.log(highest)
    return _case(model, x, logs + dx, highest / 2, rng)


def product(rng):
    """Two factors, of which a sum and a product are seen."""
    truth, unit = rng.normal(0, 2, 2), 10 ** rng.uniform(-2, 3)
    y = rng.normal([truth.prod(), truth.sum()], 0.3)
    with pm.Model() as model:
        first, second = pm.Logistic("x", 0.5 * unit, unit) / unit, pm.Logistic("second", 0, 2)
        pm.Normal("y", pt.stack([first * second, first + second]), 0.3, observed=y)
    x, dx = midpoints(np.linspace(-10, 10, 251))
    logs = stats.norm.logpdf(y[0], np.outer(x, x), 0.3) + stats.norm.logpdf(y[1], np.add.outer(x, x), 0.3)
    logs = logsumexp(logs + stats.logistic.logpdf(x, 0, 2) + dx, axis=1) + stats.logistic.logpdf(x, 0.5) + dx
    return _case(model, x, logs, 0.0, rng)


KINDS = (raw_units, offices, signs, labels, pieces, spike_and_slab, clusters, phase, frequency, product)
