"""Maximum evidence across groups, without labels.

Each prior is a mean and a concentration. At one concentration the best mean is unique, but along the concentration
the evidence may have several peaks, or none. So its slope is followed over the whole range, and every peak is found.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from conjugate.distributions import Dirichlet, Gamma
from conjugate.numerics import Array
from conjugate.statistics import Counts, Events

from .sums import condensed, log1p_shortfall, rising_slopes, surer_sum

_FIRMEST = 1e8  # a prior so many times firmer than the largest group pools them all, to eight digits
_STEP = 0.7  # in log concentration


class Optimum(NamedTuple):
    """The best prior. If `limit` is "infinite" or "zero" there is none, and this is where the search ended."""

    concentration: float
    mean: Array
    limit: str | None


class Profile(ABC):
    """The evidence as a function of the concentration, which is searched between `weakest` and `firmest`."""

    weakest: float
    firmest: float

    @abstractmethod
    def best_mean(self, concentration: float) -> Array:
        """The mean of highest evidence."""

    @abstractmethod
    def slope(self, concentration: float, mean: Array) -> float:
        """The derivative of the log evidence in log concentration."""

    @abstractmethod
    def log_evidence(self, concentration: float, mean: Array) -> float:
        """Up to a constant."""

    def optimum(self) -> Optimum:
        """The highest of all peaks and of both ends."""
        from scipy import optimize

        def slope(log: float) -> float:
            return self.slope(np.exp(log), self.best_mean(np.exp(log)))

        grid = np.arange(np.log(self.firmest), np.log(self.weakest) - _STEP, -_STEP)
        slopes = np.array([slope(log) for log in grid])
        found: list[tuple[float, str | None]] = [(grid[0], "infinite")] if slopes[0] >= 0 else []
        for at in np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0)):
            known = dict(zip(grid[at : at + 2], slopes[at : at + 2], strict=True))  # so that rounding keeps their signs
            peak = optimize.brentq(
                lambda log, known=known: known[log] if log in known else slope(log), *known, xtol=1e-12
            )
            found.append((peak, None))
        if slopes[-1] < 0:
            found.append((grid[-1], "zero"))
        optima = [Optimum(float(np.exp(log)), self.best_mean(np.exp(log)), limit) for log, limit in found]
        return optima[0] if len(optima) == 1 else max(optima, key=lambda best: self.log_evidence(*best[:2]))


class DirichletProfile(Profile):
    """Counts (groups, categories) under Dirichlet(concentration × mean)."""

    def __init__(self, counts: Array, mean: Array | None = None) -> None:
        self._counts, self._fixed = counts, mean is not None
        self._mean = counts.sum(0) / counts.sum() if mean is None else mean
        columns = [condensed(column) for column in counts.T]
        self._category = np.repeat(np.arange(len(columns)), [len(values) for values, _ in columns])
        self._values, self._weights = (np.concatenate(part) for part in zip(*columns, strict=True))
        self._totals, self._total_weights = condensed(counts @ np.ones(len(columns)))
        self.weakest = 1e-3 * min(self._values.min(), 1) / len(counts)
        self.firmest = _FIRMEST * max(self._totals.max(), 1)

    def best_mean(self, concentration: float) -> Array:
        """Newton's method, in logs, on the condition that all categories gain alike; it starts from the last mean."""
        for _ in range(0 if self._fixed else 200):
            a, k = concentration * self._mean[self._category], self._values
            gain = np.bincount(self._category, self._weights * rising_slopes(a, k)[0])
            # a² (ψ′(a) − ψ′(a + k)) within 2%, which is enough to steer by
            bend = k / (a + k) * (1 + a / (a + k)) + a / (a + 0.5) * a * k / (a + k + 0.5)
            reach = gain / np.bincount(self._category, self._weights * bend)
            level = np.log(gain / self._mean)
            step = np.clip(reach * (level - np.average(level, weights=self._mean * reach)), -1, 1)
            moved = self._mean * np.exp(step)
            self._mean = moved / moved.sum()
            if np.abs(step).max() < 1e-11:
                break
        return self._mean

    def slope(self, concentration: float, mean: Array) -> float:
        each = self._weights * rising_slopes(concentration * mean[self._category], self._values)
        return surer_sum(np.hstack([each, -self._total_weights * rising_slopes(concentration, self._totals)]))

    def log_evidence(self, concentration: float, mean: Array) -> float:
        data = Counts(self._counts, np.zeros(len(self._counts)))
        return float(Dirichlet(concentration * mean).log_evidence(data).sum())


class GammaProfile(Profile):
    """Events in exposures above 0, under a Gamma prior whose shape is the concentration."""

    def __init__(self, events: Array, exposure: Array) -> None:
        self._data = Events(events, exposure, 0 * events)
        self._events, self._event_weights = condensed(events)
        self._exposures, self._groups = condensed(exposure)
        self._spans, self._events_in = condensed(exposure, events)
        self._pooled = events.sum() / exposure.sum()
        self.weakest = 1e-4 * min(self._events.min(), 1) / len(events)
        self.firmest = _FIRMEST * max(events.max(), self._pooled * exposure.max(), 1)

    def best_mean(self, concentration: float) -> Array:
        from scipy import optimize

        def surplus(log: float) -> float:
            """log (events / expected events), each group weighed by how far it is shrunk."""
            beta = concentration / (self._pooled * np.exp(log))
            seen = self._events_in @ (beta / (beta + self._spans))
            return float(np.log(seen / (concentration * self._groups @ (self._exposures / (beta + self._exposures)))))

        return self._pooled * np.exp(optimize.brentq(surplus, -200, 200, xtol=1e-14))

    def slope(self, concentration: float, mean: Array) -> float:
        beta = concentration / mean
        ratio = self._exposures / beta
        share = ratio / (1 + ratio)
        spent = np.where(ratio < 1, log1p_shortfall(-np.minimum(share, 0.5)), np.log1p(ratio) - share)
        terms = [
            self._event_weights * rising_slopes(concentration, self._events),
            np.tile(-concentration * self._groups * spent, (2, 1)),
            self._events_in / (beta + self._spans) * np.array(np.broadcast_arrays(-beta, self._spans)),
        ]
        return surer_sum(np.hstack(terms))

    def log_evidence(self, concentration: float, mean: Array) -> float:
        return float(Gamma(concentration, concentration / mean).log_evidence(self._data).sum())


class NormalProfile(Profile):
    """Means of weight above 0, each with variance (1 / concentration + 1 / weight) / its `scale`."""

    def __init__(self, means: Array, weight: Array, scale: Array = 1.0) -> None:
        self._means, self._weight, self._scale = means, weight, scale
        self.weakest = 1e-2 / (np.max(scale) * np.ptp(means) ** 2 + 1 / weight.min())
        self.firmest = _FIRMEST * weight.max()

    def precision(self, concentration: float) -> Array:
        """Of each mean about the prior's, at a scale of 1."""
        return 1 / (1 / concentration + 1 / self._weight)

    def best_mean(self, concentration: float) -> Array:
        return np.average(self._means, weights=self._scale * self.precision(concentration))

    def slope(self, concentration: float, mean: Array) -> float:
        precision = self.precision(concentration)
        return float(precision @ (1 - self._scale * precision * (self._means - mean) ** 2) / concentration / 2)

    def log_evidence(self, concentration: float, mean: Array) -> float:
        precision = self.precision(concentration)
        return float(np.sum(np.log(precision) - self._scale * precision * (self._means - mean) ** 2) / 2)


def best_dirichlet(counts: Array, mean: Array | None = None) -> Optimum:
    """The Dirichlet prior of highest evidence, summed over the rows of `counts` (groups, categories).

    With `mean`, only the concentration is fitted. Without it, every category must have a count.

    Examples
    --------
    >>> best_dirichlet(np.array([[5.0, 5.0], [5.0, 5.0]])).limit
    'infinite'
    """
    return DirichletProfile(counts, mean).optimum()
