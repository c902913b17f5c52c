"""Rows that show themselves to be totals by their numbers alone.

Small numbers often add up by chance: 1, 2, 3. So a row that equals the sum of others is weighed by how unlikely
that is, roughly as the odds against it, and only long odds count. Arrays have a row for each row of the table.
"""

import numpy as np

from conjugate.numerics import Array, BoolArray, IntArray

LONG_ODDS = 40  # 5, 7, 9, 21 is beyond them and 10, 20, 30, 60 is not; docs/files.md has the rate of false stops

_FURTHER_COLUMN = 10  # the odds that a column adds by agreeing, or takes by disagreeing
_UNLABELLED = 100  # the odds that it adds if the row lacks the label that all others have
_SIGNED = 100  # a sum of both signs is no larger than its parts, so it matches one of them this much more often
_RUN = 3  # the odds that a run costs, since it could have ended elsewhere
_LARGE = 100  # the product of a suspect row's numbers, from which they are no sum of its neighbours by chance
_DECIMALS = 6
_ROUNDING = 1e-9

NONE: IntArray = np.empty(0, dtype=np.intp)


def agree(totals: Array, sums: Array) -> BoolArray:
    """Where totals are these sums, but for the rounding of floats."""
    return np.abs(totals - sums) <= _ROUNDING * np.abs(sums)


def grand_total(values: Array, unlabelled: tuple[bool, bool]) -> IntArray:
    """The last or the first row, if it sums the others. `unlabelled` says whether the first and last lack a label."""
    for at, parts, bare in ((len(values) - 1, values[:-1], unlabelled[1]), (0, values[1:], unlabelled[0])):
        if len(parts) < 2:
            break
        # A total of visitors is less than their sum over pages, but more than any page has.
        towers = (values[at] > parts.max(axis=0)).all() and (2 * values[at] >= parts.sum(axis=0)).all()
        odds = _odds(values[at], parts, may_be_ranked=at == 0) * _UNLABELLED**bare
        if (bare and towers and parts.min() >= 0) or odds >= LONG_ODDS:
            return np.array([at])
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


def sums_neighbours(values: Array, rows: IntArray) -> IntArray:
    """Those of these suspect rows that sum a run of rows right above or right below them, if most do."""
    if not len(rows) or values.min() < 0:
        return NONE
    above = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
    size, own = above.sum(axis=1), values[rows]
    fewest = 1 if values.shape[1] > 1 else 2  # one number often repeats the one before it
    for near, sign in ((rows, -1), (rows + 1, 1)):
        far = np.searchsorted(size, size[near] + sign * own.sum(axis=1) - _ROUNDING * size[-1]).clip(max=len(values))
        found = agree(own, sign * (above[far] - above[near])).all(axis=1) & (np.abs(far - near) >= fewest)
        if 2 * found.sum() > len(rows) and np.log1p(own[found]).sum() >= np.log(_LARGE):
            return np.compress(found, rows)
    return NONE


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


def _odds(total: Array, parts: Array, may_be_ranked: bool = False) -> float:
    """Against `total` being the sum of `parts` by chance: the greater, the more digits and the more parts it has.

    The parts count for nothing in a table that `may_be_ranked`, whose first row often rivals all the others.
    """
    terms = np.count_nonzero(parts, axis=0)
    agrees = agree(total, parts.sum(axis=0))
    patterns = {}
    for column in np.flatnonzero(agrees & (terms > 1) & (total != 0)):
        scaled = np.round(parts[:, column] * 10.0 ** min(_DECIMALS, 15 - np.log10(np.abs(parts[:, column]).max()) // 1))
        whole = scaled.astype(np.int64)
        steps = whole // max(1, np.gcd.reduce(whole))  # 10, 20 is no more telling than 1, 2; nor is 100, 200 beside it
        signed = steps.min() < 0 < steps.max()
        size = np.abs(steps).sum(dtype=float) * (1 if may_be_ranked else (terms[column] - 1.0) ** 2)
        patterns[steps.tobytes()] = np.abs(steps).max() / _SIGNED if signed else size
    if not patterns:
        return 0.0
    with np.errstate(over="ignore", divide="ignore"):
        further = len(patterns) - 1 - np.count_nonzero(~agrees)
        return float(np.exp(np.log(list(patterns.values())).sum() + further * np.log(_FURTHER_COLUMN)))
