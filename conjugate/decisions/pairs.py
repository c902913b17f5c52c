"""One group against another: their difference, the relative lift, and practical equivalence."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugate.data.labels import listed
from conjugate.data.output import interval_columns
from conjugate.data.parameters import numbers, scalar
from conjugate.data.rules import INNER_PROBABILITY
from conjugate.distributions import DEFAULT_PROB, Elementwise, check_prob
from conjugate.numerics import TINY, Array

from .arms import Groups, read_arms
from .best import compare_laws
from .lines import SCORES, Line, line_of
from .panels import integrate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Gap:
    """The law of a − b, or if `relative` of (a − b) / |b|, for a pair of independent laws (a, b), by quadrature."""

    pair: Elementwise
    relative: bool

    def cdf(self, x: Array) -> Array:
        """P(gap ≤ x)."""
        return np.vectorize(self._tail, [float])(numbers("x", x), False)[()]

    def sf(self, x: Array) -> Array:
        """P(gap > x)."""
        return np.vectorize(self._tail, [float])(numbers("x", x), True)[()]

    def ppf(self, q: Array) -> Array:
        """The x with P(gap ≤ x) = q."""
        return np.vectorize(self._quantile, [float])(numbers("q", q, INNER_PROBABILITY))[()]

    def median(self) -> float:
        """The 50% quantile."""
        return self._quantile(0.5)

    def interval(self, prob: float = DEFAULT_PROB) -> tuple[float, float]:
        """The interval (low, high) of mass `prob` that leaves equal tails."""
        check_prob(prob)
        return self._quantile((1 - prob) / 2), self._quantile((1 + prob) / 2)

    @cached_property
    def _line(self) -> Line:
        return line_of(self.pair)

    def _tail(self, x: float, upper: bool) -> float:
        """The tail of a, beyond b moved by x, averaged over b."""
        line, move = self._line, (0.0, x) if self.relative else (x, 0.0)

        def integrand(t: Array) -> Array:
            profile = line.profile(np.concatenate([t, line.moved(t, *move)]))
            return np.exp(profile[0, 1, : len(t)] + profile[2 if upper else 1, 0, len(t) :])

        # The integrand may peak at b, or where the moved b meets a. A lift is undone differently on each side of 0.
        marks = line.landmarks(SCORES)
        undo = [(0.0, -x / side) for side in (1 + x, 1 - x) if side > 0] if self.relative else [(-x, 0.0)]
        edges = np.unique([marks[..., 1], *(line.moved(marks[..., 0], *back) for back in undo)])
        edges = edges[np.isfinite(edges)]
        return min(float(integrate(integrand, edges, 1, line.tolerance)[0]), 1.0)

    def _quantile(self, q: float) -> float:
        from scipy import optimize

        (a, b), width = self.pair.median(), np.subtract(*self.pair.interval(0.9)[::-1]).max()
        centre, scale = a - b, max(width, TINY)
        if self.relative:
            centre, scale = centre / (abs(b) + scale), scale / (abs(b) + scale)

        def excess(u: float) -> float:
            x = centre + scale * np.sinh(u)
            return 1 - q - self._tail(x, True) if q > 0.5 else self._tail(x, False) - q

        side, near = 1.0 if excess(0.0) < 0 else -1.0, 0.0
        for far in side * np.array([1, 3, 10, 100, 600]):
            if side * excess(far) >= 0:
                root = float(centre + scale * np.sinh(optimize.brentq(excess, near, far, xtol=1e-12)))
                return max(root, -1.0) if self.relative and self.pair.ppf(0).min() >= 0 else root
            near = far
        return side * np.inf


@dataclass(frozen=True, eq=False)
class Contrast:
    """One group against a baseline, from `contrast`.

    Attributes
    ----------
    difference : Gap
        The law of group − baseline, with `cdf`, `sf`, `ppf`, `median` and `interval`.
    lift : Gap
        The law of (group − baseline) / |baseline|: 0.1 is 10% higher.
    """

    group: Hashable
    baseline: Hashable
    difference: Gap
    lift: Gap

    @property
    def prob_greater(self) -> float:
        """The probability that the group lies above the baseline."""
        return float(compare_laws(self.difference.pair)[0][0])

    def prob_equivalent(self, margin: float, relative: bool = False) -> float:
        """The probability that the difference, or if `relative` the lift, lies within ± `margin`."""
        gap, ends = self.lift if relative else self.difference, scalar("margin", margin) * np.array([-1, 1])
        low, high = gap.cdf(ends)
        # Far to one side of the margin, only the small tails still have digits.
        return max(float(high - low if low < 0.5 else -np.diff(gap.sf(ends))[0]), 0.0)

    def summary(self, ci_prob: float = DEFAULT_PROB) -> "pd.DataFrame":
        """The median and the equal-tailed interval of the difference and of the lift, and `prob_greater`."""
        import pandas as pd

        check_prob(ci_prob, "ci_prob")
        greater = self.prob_greater
        rows = [[gap.median(), *gap.interval(ci_prob), greater] for gap in (self.difference, self.lift)]
        columns = ["median", *interval_columns(ci_prob), "prob_greater"]
        return pd.DataFrame(rows, index=["difference", "lift"], columns=columns)

    def __repr__(self) -> str:
        return f"{self.group!r} against {self.baseline!r}\n{self.summary().to_string(float_format='{:.4g}'.format)}"


def contrast(posterior: Groups, group: Hashable, baseline: Hashable, variable: str | None = None) -> Contrast:
    """The difference and the relative lift of one group over another, by quadrature.

    Parameters
    ----------
    posterior, variable
        As in `compare`.
    group, baseline : label
        The two groups.

    Examples
    --------
    >>> from conjugate.families import BetaBernoulli
    >>> post = BetaBernoulli(1, 1).update([120, 150], trials=1000, by=["old", "new"])
    >>> pair = contrast(post, "new", baseline="old")
    >>> round(pair.prob_greater, 3), round(pair.prob_equivalent(0.01), 3)
    (0.975, 0.091)
    """
    labels, law = read_arms(posterior, variable)
    for name, label in (("group", group), ("baseline", baseline)):
        if label not in labels:
            raise ValueError(f"There is no group {label!r}; `{name}` must be one of {listed(labels)}.")
    if group == baseline:
        raise ValueError(f"`group` and `baseline` must differ; both are {group!r}.")
    pair = law[[labels.index(group), labels.index(baseline)]]
    line_of(pair)  # refuses a discrete law now, rather than at the first question
    return Contrast(group, baseline, Gap(pair, relative=False), Gap(pair, relative=True))
