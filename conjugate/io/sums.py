"""Rows that show themselves to be totals by their numbers alone.

Small numbers often add up by chance: 1, 2, 3. So a row that equals the sum of others is weighed by how unlikely
that is, roughly as the odds against it, and only long odds count. Arrays have a row for each row of the table.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from conjugate.numerics import Array, BoolArray, IntArray

LONG_ODDS = 40  # 5, 7, 9, 21 is beyond them and 10, 20, 30, 60 is not; docs/files.md has the rate of false stops

_FURTHER_COLUMN = 10  # the odds that a column adds by agreeing, or takes by disagreeing
_UNLABELLED = 100  # the odds that it adds if the row lacks the label that all others have
_SIGNED = 100  # a sum of both signs is no larger than its parts, so it matches one of them this much more often
_RUN = 3  # the odds that a run costs, since it could have ended elsewhere
_LARGE = 100  # the product of a suspect row's numbers, from which they are no sum of its neighbours by chance
_MIDDLE = 50  # the odds that each place in the middle of a table costs, where totals are rarer than at its ends
_RECURRING = 0.1  # a share of repeated values, as of prices, whose sums recur too however many digits they have
_DECIMALS = 6
_ROUNDING = 1e-9

NONE: IntArray = np.empty(0, dtype=np.intp)


def agree(totals: Array, sums: Array) -> BoolArray:
    """Where totals are these sums, but for the rounding of floats."""
    return np.abs(totals - sums) <= _ROUNDING * np.abs(sums)


def whole_steps(values: Array) -> NDArray[np.int64]:
    """Values in units of their greatest common divisor."""
    decimals = min(_DECIMALS, 15 - np.log10(np.abs(values).max(initial=1)) // 1)
    whole = np.round(values * 10.0**decimals).astype(np.int64)
    return whole // max(1, int(np.gcd.reduce(whole)))


def grand_total(values: Array, unlabelled: BoolArray, apart: BoolArray) -> IntArray:
    """The last or the first row, if it sums the others.

    The masks say which of the first and the last row lack a label, and which stand apart in some other way.
    """
    for end, parts in ((-1, values[:-1]), (0, values[1:])) if len(values) > 2 else ():
        # A total of visitors is less than their sum over pages, but more than any page has.
        towers = (values[end] > parts.max(axis=0)).all() and (2 * values[end] >= parts.sum(axis=0)).all()
        odds = _odds(values[end], parts, most_parts=len(parts) if end else 2) * _UNLABELLED ** (
            unlabelled[end] or apart[end]
        )
        if (unlabelled[end] and towers and parts.min() >= 0) or odds >= LONG_ODDS:
            return np.array([end % len(values)])
    return NONE


def subtotals(values: Array) -> IntArray:
    """The totals, if the whole table is runs of rows with the total below each, or above each as in a pivot table."""
    if len(values) < 5 or values.min() < 0 or (values == values[0]).all():
        return NONE
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        rows = values[order]
        for part in (slice(None), slice(None, -1), slice(1, None)):  # a grand total may stand at either end
            grand = np.delete(np.arange(len(rows)), part)
            if len(grand) and not agree(2 * rows[grand[0]], rows[part].sum(axis=0)).all():
                continue
            if len(ends := _run_ends(rows[part])):
                return np.sort(np.append(order[part][ends], order[grand]))
    return NONE


def sums_neighbours(values: Array, rows: IntArray, fewest: int) -> IntArray:
    """Those of these suspect rows that sum a run of `fewest` rows or more right above or below them, if most do."""
    if not len(rows) or values.min() < 0:
        return NONE
    for found, _, _ in _runs(values, rows, fewest):
        if 2 * len(found) > len(rows) and np.log1p(values[found]).sum() >= np.log(_LARGE):
            return found
    return NONE


def lone_subtotals(values: Array) -> IntArray:
    """The rows that nothing makes suspect, but that sum their neighbours to more digits than chance would give."""
    size = values.sum(axis=1)
    large = np.full(len(values), values.min() < 0)
    large[2:] |= size[2:] >= (size[1:-1] + size[:-2]) * (1 - _ROUNDING)
    large[:-2] |= size[:-2] >= (size[1:-1] + size[2:]) * (1 - _ROUNDING)
    _, first, which, counts = np.unique(size, return_index=True, return_inverse=True, return_counts=True)
    if values.shape[1] == 1 and (counts[size[first] != 0] - 1).sum() > _RECURRING * len(values):
        return NONE
    found = [
        row
        for runs in _runs(values, np.flatnonzero(large & (counts[which] == 1)), 2)
        for row, start, stop in zip(*runs, strict=True)
        if _odds(values[row], values[start:stop], most_parts=4) >= LONG_ODDS * _MIDDLE * large.sum()
    ]
    return np.unique(np.array(found, dtype=np.intp))


def _runs(values: Array, rows: IntArray, fewest: int) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Those of the rows that sum a run right above them, with its start and stop; then the same for runs below."""
    above = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    order = np.argsort(size := above.sum(axis=1), kind="stable")
    own = values[rows].sum(axis=1)
    for near, sign in ((rows, -1), (rows + 1, 1)):
        wanted = size[near] + sign * own - _ROUNDING * np.abs(own)
        far = order.take(np.searchsorted(size[order], wanted), mode="clip")
        found = agree(values[rows], sign * (above[far] - above[near])).all(axis=1) & (sign * (far - near) >= fewest)
        yield rows[found], np.minimum(near, far)[found], np.maximum(near, far)[found]


def _run_ends(values: Array) -> IntArray:
    """The rows that close runs, each with the sum of its run, if there is such a division and it is no accident."""
    above = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    size, largest = above.sum(axis=1), values.sum(axis=1).max()
    start_of, starts = {0: 0}, [0]
    while starts and len(values) not in start_of:
        start = starts.pop()
        stop = min(len(values), int(np.searchsorted(size, (size[start] + largest) * (1 + _ROUNDING), side="right")))
        closes = agree(values[start + 1 : stop] + above[start], above[start + 1 : stop]).all(axis=1)
        for following in (np.flatnonzero(closes) + start + 2).tolist():
            if following not in start_of:
                start_of[following] = start
                starts.append(following)
    ends, following, log_odds = [], len(values), 0.0
    while start_of.get(following, following) != following:
        start = start_of[following]
        odds = _odds(values[following - 1], values[start : following - 1])
        log_odds += np.log(odds / _RUN) if odds else 0
        ends.append(following - 1)
        following = start
    return np.array(ends) if len(ends) > 1 and log_odds >= np.log(LONG_ODDS) else NONE


def _odds(total: Array, parts: Array, most_parts: float = np.inf) -> float:
    """Against `total` being the sum of `parts` by chance: the greater, the more digits and the more parts it has.

    No more than `most_parts` count: one row often rivals all those below it in a ranking, or a long run of them in
    data with a heavy tail.
    """
    terms = np.count_nonzero(parts, axis=0)
    agrees = agree(total, parts.sum(axis=0))
    patterns = {}
    for column in np.flatnonzero(agrees & (terms > 1) & (total != 0)):
        steps = whole_steps(parts[:, column])  # 10, 20 is no more telling than 1, 2; nor is 100, 200 beside it
        signed = steps.min() < 0 < steps.max()
        size = np.abs(steps).sum(dtype=float) * (min(terms[column], most_parts) - 1.0) ** 2
        patterns[steps.tobytes()] = np.abs(steps).max() / _SIGNED if signed else size
    if not patterns:
        return 0.0
    with np.errstate(over="ignore", divide="ignore"):
        further = len(patterns) - 1 - np.count_nonzero(~agrees)
        return float(np.exp(np.log(list(patterns.values())).sum() + further * np.log(_FURTHER_COLUMN)))
