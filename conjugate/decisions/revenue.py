"""The model of an A/B test: a conversion rate, and revenue per visitor as the rate of orders times their mean value.

This is a hurdle model (Cragg 1971), whose two parts have independent posteriors. Every prior is centred on all arms
together and is worth about one order, so that an arm with few visitors cannot win on its prior.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from conjugate.distributions import Elementwise
from conjugate.families import BetaBernoulli, GammaExponential, NormalInverseGamma, Reduced
from conjugate.numerics import Array, Real
from conjugate.statistics import Counts, Gaussian

type OrderValue = Literal["gamma", "lognormal"]

_PRIOR_ORDERS = 2  # the weight of the prior on the spread of order values
_PRIOR_SPREAD = 1.0  # a squared coefficient of variation, or a variance of logs, that is usual for baskets
# A few dozen orders say little of the spread: an arm that has missed the rare large ones would look too certain.
_POOLED_ORDERS = 100
_LARGEST_LOG = 300.0  # such draws win every comparison, and their ratios still fit in float64


@dataclass(frozen=True, eq=False)
class Arms:
    """The statistics of each arm, in one segment or overall."""

    conversion: Counts
    order_value: Gaussian | None = None
    log_order_value: Gaussian | None = None

    @property
    def visitors(self) -> Array:
        return self.conversion.total

    @property
    def conversions(self) -> Array:
        return self.conversion.counts[:, 0]

    @property
    def revenue(self) -> Array:
        assert self.order_value is not None
        return self.order_value.weight * self.order_value.mean[:, 0]


def rates(successes: Array, visitors: Array, prior: BetaBernoulli | None) -> Elementwise:
    """Beta posteriors. The default prior has the pooled rate as its mean, and one count of the rarer outcome."""
    if prior is None:
        pooled = (successes.sum() + 0.5) / (visitors.sum() + 1)
        prior = BetaBernoulli.from_mean(pooled, 1 / min(pooled, 1 - pooled))
    return prior.update(successes, trials=visitors, by=np.arange(len(visitors)))["theta"]


def squared_variation(orders: Gaussian, overall: Gaussian) -> Array:
    """variance / mean² of each arm's orders, shrunk towards that of all orders together."""
    centre = _centre(overall)
    squares = (overall.factor_about(np.array([centre])) ** 2).sum() / centre**2
    pooled = _shrunk(squares, overall.weight.sum() - 1, _PRIOR_SPREAD)
    own = (orders.cholesky[:, 0, 0] / np.where(orders.weight > 0, orders.mean[:, 0], 1)) ** 2
    return _shrunk(own, _freedom(orders), pooled, _POOLED_ORDERS)


def mean_order_values(arms: Arms, overall: Arms, model: OrderValue, draws: int, rng: np.random.Generator) -> Array:
    """Draws by arms. A segment without any order borrows the centre of its prior from `overall`."""
    orders, logs = arms.order_value, arms.log_order_value
    assert orders and logs and overall.order_value and overall.log_order_value
    labels, centred_on = tuple(range(len(orders.weight))), arms if orders.weight.any() else overall
    assert centred_on.order_value and centred_on.log_order_value
    if model == "gamma":
        # A Gamma order of shape k counts as k exponential ones. The shape is matched to the orders' variance, so the
        # posterior has the observed mean and its standard error, whatever the distribution of the orders really is.
        shape = 1 / squared_variation(orders, overall.order_value)
        prior = GammaExponential(1 + shape.min(), shape.min() * _centre(centred_on.order_value))
        post = prior.update(orders.mean[:, 0], weights=shape * orders.weight, by=labels)
        return 1 / post.sample(draws, rng)["rate"]
    # The mean is exp(mu + variance / 2). The variance's tail falls as a power, so this has no finite expectation.
    spread = _shrunk(
        (overall.log_order_value.cholesky**2).sum(), _freedom(overall.log_order_value).sum(), _PRIOR_SPREAD
    )
    normal = NormalInverseGamma(_centre(centred_on.log_order_value), 1, _PRIOR_ORDERS, _PRIOR_ORDERS * float(spread))
    drawn = normal.absorb(Reduced(logs, labels)).sample(draws, rng)
    return np.exp(np.minimum(drawn["mu"] + drawn["variance"] / 2, _LARGEST_LOG))


def _centre(orders: Gaussian) -> float:
    return float(orders.weight @ orders.mean[:, 0] / orders.weight.sum())


def _freedom(orders: Gaussian) -> Array:
    return np.maximum(orders.weight - 1, 0)


def _shrunk(squares: Real, freedom: Real, prior: Real, weight: float = _PRIOR_ORDERS) -> Array:
    return np.asarray((squares + weight * prior) / (freedom + weight))
