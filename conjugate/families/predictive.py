"""A predictive distribution that knows labels, or whose elements share their parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjugate.data import Labels
from conjugate.data.parameters import aligned
from conjugate.distributions import check_draws
from conjugate.numerics import Array, Seed


@dataclass(frozen=True, eq=False)
class Predictive:
    """A distribution, `law`, with all of its methods.

    Points that carry labels are matched to `labels`. Where new rows share unknown parameters, `simulate`
    draws them together, which `law`, being elementwise, cannot.
    """

    law: Any
    labels: Labels | None = None
    simulate: Callable[[int, np.random.Generator], Array] | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.law, name)

    def __getitem__(self, index: Any) -> Any:
        return self.law[index]

    def logpdf(self, x: Any) -> Array:
        """The log density, or the log probability of counts."""
        return self.law.logpdf(aligned("x", x, self.labels))

    def pdf(self, x: Any) -> Array:
        """The density, or the probability of counts."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Array:
        """P(X ≤ x) for each element."""
        return self.law.cdf(aligned("x", x, self.labels))

    def sf(self, x: Any) -> Array:
        """P(X > x) for each element."""
        return self.law.sf(aligned("x", x, self.labels))

    def sample(self, draws: int = 1000, random_seed: Seed = None) -> Array:
        """Joint draws along a new first axis."""
        if self.simulate is None:
            return self.law.sample(draws, random_seed)
        check_draws(draws, int(np.prod(self.law.shape)))
        return self.simulate(draws, np.random.default_rng(random_seed))
