"""Which group is best, and what choosing each would cost."""

from bisect import bisect_left
from typing import TYPE_CHECKING

import numpy as np

from conjugate.distributions import Beta, Elementwise, Gamma, Normal
from conjugate.families import DirichletMultinomial
from conjugate.numerics import TINY, Array

from .arms import Groups, group_index, read_arms
from .lines import SCORES, Line, line_of
from .panels import integrate

if TYPE_CHECKING:
    import pandas as pd

MOST_GROUPS = 200_000
_WIDEST_PANEL = 200  # in widths of a group whose own peak counts
_LOOSEST = 1e-4


def compare(posterior: Groups, lower_is_better: bool = False, variable: str | None = None) -> "pd.DataFrame":
    """The probability that each group is best, and the expected loss of choosing it, by quadrature.

    Both are right to nine digits however small they are, down to 1e-290.

    Parameters
    ----------
    posterior : grouped posterior, or a mapping from label to posterior
        A `DirichletMultinomial` without groups has its categories compared.
    lower_is_better : bool
        Whether the lowest value is the best.
    variable : str, optional
        What to compare, as `summary` names it without the group: "variance", "coef[slope]". By default the
        family's first variable.

    Returns
    -------
    pandas.DataFrame
        For each group `prob_best`, and `expected_loss`: how far, on average, it falls short of the best.

    Examples
    --------
    >>> from conjugate.families import BetaBernoulli
    >>> compare(BetaBernoulli(1, 1).update([2, 1], trials=3, by=["a", "b"])).round(4).to_numpy()
    array([[0.7571, 0.0429],
           [0.2429, 0.2429]])
    """
    import pandas as pd

    if isinstance(posterior, DirichletMultinomial) and posterior.groups is None and variable is None:
        # The shares are independent Gamma variables over their sum, and independent of that sum.
        labels = tuple(posterior.coords["category"])
        law: Elementwise = Gamma(posterior.alpha, posterior.alpha.sum())
    else:
        labels, law = read_arms(posterior, variable)
    table = np.column_stack(compare_laws(law, lower_is_better))
    return pd.DataFrame(table, index=group_index(labels), columns=["prob_best", "expected_loss"], copy=False)


def compare_laws(law: Elementwise, lower_is_better: bool = False) -> tuple[Array, Array]:
    """`prob_best` and `expected_loss` of a vector of independent laws.

    With densities f and tails F on the worse side, group i is best with probability ∫ fᵢ ∏ Fⱼ over j ≠ i. The
    group with the best mean loses ∫ Fᵢ (1 − ∏ Fⱼ), and every other that much plus its gap in mean. No term is
    negative, so nothing cancels.
    """
    (count,) = law.shape
    if count > MOST_GROUPS:
        raise ValueError(f"There are {count:,} groups, beyond the limit of {MOST_GROUPS:,} for a comparison.")
    line, sign = line_of(law), -1 if lower_is_better else 1
    if count == 1:
        return np.ones(1), np.zeros(1)
    worth = sign * law.mean()
    leader = int(np.argmax(worth))
    unbounded = np.isnan(worth).any() or np.sum(worth == np.inf) > 1 or worth[leader] == -np.inf

    def integrand(t: Array) -> Array:
        profile = line.profile(t)
        behind = profile[2 if lower_is_better else 1]
        others, logs = _sums_of_others(behind), np.full((count + 1, len(t)), -np.inf)
        np.add(profile[0], others, out=logs[:-1])
        if not unbounded:
            with np.errstate(divide="ignore"):
                logs[-1] = behind[leader] + np.log(-np.expm1(others[leader])) + line.log_slope(t)
            logs[-1, np.abs(t) > line.reach] = -np.inf
        return np.exp(logs, out=logs)

    integrals = integrate(integrand, _edges(line, sign), count + 1, line.tolerance)
    chances = integrals[:-1]
    if not abs(chances.sum() - 1) <= min(50 * line.tolerance, _LOOSEST):
        raise ValueError("The posteriors are too narrow or too extreme to be compared in float64.")
    if unbounded:
        return chances / chances.sum(), np.full(count, np.inf)
    loss = integrals[-1]
    if not isinstance(law, Beta | Gamma | Normal):  # a power-law tail may hold much of the loss
        behind, ahead = line.overhang().T[::sign]
        loss += behind[leader] + np.delete(ahead, leader).sum()
    gaps = np.subtract(worth[leader], worth, out=np.zeros(count), where=np.arange(count) != leader)
    return chances / chances.sum(), loss + gaps


def _sums_of_others(terms: Array) -> Array:
    """Sums from both sides, because total − own would lose small terms beside a large one."""
    sums = np.zeros_like(terms)
    np.cumsum(terms[:-1], axis=0, out=sums[1:])
    sums[:-1] += np.cumsum(terms[:0:-1], axis=0)[::-1]
    return sums


def _edges(line: Line, sign: int) -> Array:
    """Panels that follow the law of the best value, so that their number does not grow with the groups."""
    marks = sign * line.landmarks(sign * SCORES).reshape(len(SCORES), -1)
    edges = marks.max(1)
    edges[0] = marks[0].min()
    centres, widths = sign * line.centre.ravel(), line.width.ravel()
    panel = np.searchsorted(edges, centres).clip(1, len(edges) - 1)
    hidden = np.flatnonzero(edges[panel] - edges[panel - 1] > _WIDEST_PANEL * widths)
    if hidden.size:
        # A narrow group could slip between the nodes. It needs edges of its own, unless it is surely beaten.
        def can_win(group: int) -> bool:
            behind = line.profile(np.array([sign * centres[group]]))[1 if sign > 0 else 2]
            return bool(behind.sum() > np.log(TINY))

        hidden = hidden[np.argsort(centres[hidden])]
        hidden = hidden[bisect_left(hidden, True, key=can_win) :]
        _, apart = np.unique(np.round([centres / widths / 8, np.log2(widths)])[:, hidden], True, axis=1)
        edges = np.union1d(edges, centres[hidden[apart]])
    return np.sort(sign * edges)
