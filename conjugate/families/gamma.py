"""A Gamma prior on a rate, for counts of events and for waiting times."""

from typing import Any, Self, Unpack

import numpy as np

from conjugate.beliefs import Options
from conjugate.data import Rows, count_rows, wait_rows
from conjugate.data.parameters import scalar
from conjugate.data.rules import NON_NEGATIVE, POSITIVE
from conjugate.distributions import Gamma, Lomax, NegativeBinomial
from conjugate.numerics import Array
from conjugate.statistics import Events

from .base import Family, Hyperparameter
from .elicitation import gamma_between, read_interval


class GammaPrior(Family):
    """rate ~ Gamma(alpha, beta), where beta is a rate: alpha events in an exposure of beta."""

    _variables = {"rate": ()}  # noqa: RUF012
    alpha = Hyperparameter()
    beta = Hyperparameter()

    def __init__(self, alpha: float, beta: float) -> None:
        alpha, beta = scalar("alpha", alpha), scalar("beta", beta)
        self._begin(Gamma(alpha, beta), alpha=alpha, beta=beta)

    @classmethod
    def uniform(cls) -> Self:
        """The improper flat prior, whose MAP is the MLE."""
        return cls._improper_prior("uniform", Gamma(1.0, 0.0))

    @classmethod
    def from_mean(cls, mean: float, strength: float) -> Self:
        """The prior with this mean that is worth an exposure of `strength`."""
        strength = scalar("strength", strength)
        return cls(scalar("mean", mean) * strength, strength)

    @classmethod
    def from_interval(cls, low: float, high: float, prob: float = 0.9) -> Self:
        """The prior with mass `prob` between `low` and `high`, and equal tails."""
        return cls(*gamma_between(*read_interval(low, high, prob, POSITIVE)))

    def _log_likelihood(self, statistic: Events, *values: Array) -> Array:
        return np.where(values[0] < 0, -np.inf, statistic.log_likelihood(*values))


class GammaPoisson(GammaPrior):
    """rate ~ Gamma(alpha, beta); each count is Poisson(rate × exposure).

    Parameters
    ----------
    alpha, beta : float
        Prior events and prior exposure (`beta` is a rate), above 0.

    Examples
    --------
    >>> GammaPoisson(alpha=3, beta=5).update(3, exposure=2)
    GammaPoisson(alpha=6, beta=7)
    """

    @classmethod
    def jeffreys(cls) -> Self:
        """The improper prior rate^(−1/2)."""
        return cls._improper_prior("jeffreys", Gamma(0.5, 0.0))

    def update(self, x: Any, *, exposure: Any = None, **options: Unpack[Options]) -> Self:
        """The posterior, given counts.

        Parameters
        ----------
        x : array_like
            Whole numbers of events.
        exposure : array_like, optional
            The time or population of all rows, or of each; 1 by default.
        **options
            `weights`, `by`, `missing` and `data`, as in every family.
        """
        return self._update(x=x, exposure=exposure, **options)

    read = staticmethod(count_rows)

    def statistic(self, rows: Rows) -> Events:
        return Events.from_poisson(rows["x"], rows["exposure"].astype(float, copy=False), rows.segments)

    def predictive(self, exposure: Any = 1.0) -> NegativeBinomial:
        """The number of events in a further `exposure`."""
        return NegativeBinomial(self._setting("exposure", exposure, NON_NEGATIVE), self.law.alpha, self.law.beta)


class GammaExponential(GammaPrior):
    """rate ~ Gamma(alpha, beta); each waiting time is Exponential(rate), and may be right-censored.

    Parameters
    ----------
    alpha, beta : float
        Prior events and prior waiting time (`beta` is a rate), above 0.

    Examples
    --------
    >>> GammaExponential(alpha=1, beta=1).update([2, 3, 5], censored=[False, False, True])
    GammaExponential(alpha=3, beta=11)
    """

    @classmethod
    def jeffreys(cls) -> Self:
        """The improper prior 1 / rate."""
        return cls._improper_prior("jeffreys", Gamma(0.0, 0.0))

    def update(self, x: Any, *, censored: Any = None, **options: Unpack[Options]) -> Self:
        """The posterior, given waiting times.

        Parameters
        ----------
        x : array_like
            Times of at least 0.
        censored : array_like, optional
            True where the wait ended before the event came.
        **options
            `weights`, `by`, `missing` and `data`, as in every family.
        """
        return self._update(x=x, censored=censored, **options)

    read = staticmethod(wait_rows)

    def statistic(self, rows: Rows) -> Events:
        return Events.from_waits(rows["x"], rows["censored"] == 0, rows.segments)

    def predictive(self) -> Lomax:
        """The next waiting time."""
        return Lomax(self.law.alpha, self.law.beta)
