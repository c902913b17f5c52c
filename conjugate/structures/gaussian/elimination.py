"""Sparse Cholesky factorisation of one pattern at many values at once, in NumPy or PyTensor.

Each round eliminates a set of unknowns that do not touch each other, such as all the group effects of
one level, in a few array operations. What is left is factorised densely. Unknown ONE is never
eliminated: it carries the right-hand side, and its last pivot is the least sum of squares.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from conjugate.graph.linear import ONE
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import Array, IntArray, cholesky_of_rows
from conjugate.structures.backends import NUMPY

_MOST_DENSE = 6000
_MOST_ENTRIES = 100_000_000


class Round(NamedTuple):
    pivots: IntArray
    diagonal: IntArray  # the entry of each pivot
    links: IntArray  # the entries that join a pivot to a later unknown, sorted by pivot
    owner: IntArray  # for each link, the position of its pivot
    other: IntArray  # and the later unknown
    by_pivot: csr_array  # sums the links of each pivot


class _Update(NamedTuple):
    """The next round's entries are `keep @ entries - sums @ (multiplier[left] * link[right])`."""

    keep: csr_array
    left: IntArray
    right: IntArray
    sums: csr_array


def summing(target: IntArray, size: int, source: IntArray | None = None, sources: int | None = None) -> csr_array:
    """The matrix that adds element `source[i]` (by default i) of a vector into element `target[i]`."""
    columns = np.arange(len(target)) if source is None else source
    return csr_array((np.ones(len(target)), (target, columns)), shape=(size, sources or len(target)))


class Elimination:
    """The schedule for a symmetric matrix with entries at (high, low), high >= low, its whole diagonal among them."""

    def __init__(self, high: IntArray, low: IntArray, size: int) -> None:
        self.size = size
        self.diagonal = _diagonal_entries(high, low, size)
        self.rounds: list[Round] = []
        self._updates: list[_Update] = []
        self.cost = float(len(high))  # roughly the elementwise operations of one factorisation
        left = np.arange(size) != ONE
        while True:
            chosen = _independent(high, low, left)
            left &= ~chosen
            round_ = _round(high, low, chosen)
            self.rounds.append(round_)
            count, rest = len(round_.pivots), left.sum() + 1.0
            degrees = np.bincount(round_.owner, minlength=count)
            sparse_cost = 1.5 * float(degrees @ (degrees + 1.0)) + len(high)
            dense_cost = 2 * count * rest + count * rest**2 / 16 + rest**3 / 24 + rest**2
            if sparse_cost * max(rest / max(count, 1), 2) >= dense_cost or sparse_cost > _MOST_ENTRIES:
                break
            self.cost += sparse_cost
            high, low = self._plan_update(high, low, chosen, round_, degrees)
        if rest > _MOST_DENSE or count * rest > _MOST_ENTRIES:
            raise Refusal(f"its Gaussian block leaves {rest:,.0f} densely coupled unknowns, too many to factorise")
        self.cost += dense_cost
        self._plan_top(high, low, left, round_)
        self.order = np.concatenate([*(round_.pivots for round_ in self.rounds), self.top[:-1]])

    def _plan_update(
        self, high: IntArray, low: IntArray, chosen: Any, round_: Round, degrees: IntArray
    ) -> tuple[IntArray, IntArray]:
        first_link = (np.cumsum(degrees) - degrees)[round_.owner]
        partners = np.arange(len(first_link)) - first_link + 1
        left = np.repeat(np.arange(len(partners)), partners)
        right = first_link[left] + np.arange(len(left)) - np.repeat(np.cumsum(partners) - partners, partners)
        kept = np.flatnonzero(~chosen[high] & ~chosen[low])
        ends = round_.other[left], round_.other[right]
        new_high, new_low = np.append(high[kept], np.maximum(*ends)), np.append(low[kept], np.minimum(*ends))
        codes, example = distinct(new_high, new_low)
        keep = summing(codes[: len(kept)], len(example), kept, len(high))
        self._updates.append(_Update(keep, left, right, summing(codes[len(kept) :], len(example))))
        return new_high[example], new_low[example]

    def _plan_top(self, high: IntArray, low: IntArray, left: Any, last: Round) -> None:
        """Lay out the dense remainder, with ONE last. Absent entries point at a zero appended to the rest."""
        self.top = np.append(np.flatnonzero(left), ONE)
        place = np.full(self.size, -1)
        place[self.top] = np.arange(len(self.top))
        inside = np.flatnonzero((place[high] >= 0) & (place[low] >= 0))
        self._top_entries = np.full((len(self.top), len(self.top)), len(high))
        self._top_entries[place[high[inside]], place[low[inside]]] = inside
        self._top_entries[place[low[inside]], place[high[inside]]] = inside
        self._coupling = np.full((len(self.top), len(last.pivots)), len(high))
        self._coupling[place[last.other], last.owner] = last.links

    def factorise(self, entries: Any, xp: Any = NUMPY) -> "Factor":
        """Entries may have leading batch axes."""
        original = entries[..., self.diagonal]
        pivots, links = [], []
        for round_, update in zip(self.rounds, [*self._updates, None], strict=True):
            pivots.append(entries[..., round_.diagonal])
            links.append(entries[..., round_.links])
            if update:
                products = (links[-1] / pivots[-1][..., round_.owner])[..., update.left] * links[-1][..., update.right]
                entries = xp.apply(update.keep, entries) - xp.apply(update.sums, products)
        padded = xp.concatenate([entries, 0 * entries[..., :1]], axis=-1)
        coupling = xp.gather(padded, self._coupling) / xp.sqrt(pivots[-1])[..., None, :]
        top = xp.gather(padded, self._top_entries) - coupling @ coupling.mT
        # A perfect fit has a last pivot of zero, so lift it for the factorisation.
        lift = 1e-9 * original[..., ONE] + 1e-100
        corner = np.diag(self.top == ONE) * 1.0
        cholesky = xp.cholesky(top + corner * lift[..., None, None])
        return Factor(self, original, pivots, links, cholesky, cholesky[..., -1, -1] ** 2 - lift)


@dataclass(frozen=True, eq=False)
class Factor:
    """A factorised matrix: the precision of the unknowns, given that unknown ONE is one."""

    plan: Elimination
    diagonal: Any  # of the matrix itself
    pivots: list[Any]
    links: list[Any]
    cholesky: Any  # the lower Cholesky factor of the dense remainder
    least_squares: Any

    def all_pivots(self, xp: Any = NUMPY) -> Any:
        top = np.arange(len(self.plan.top) - 1)
        return xp.concatenate([*self.pivots, self.cholesky[..., top, top] ** 2], axis=-1)

    def cancellation(self, xp: Any = NUMPY) -> Any:
        """By what factor each pivot is smaller than the terms it was computed from."""
        return self.diagonal[..., self.plan.order] / self.all_pivots(xp)

    def refined(self, rows: csr_array) -> "Factor":
        """With the dense remainder from a QR of the `rows` themselves, which loses half as many digits."""
        top = self.plan.top
        directions = np.zeros((len(top), self.plan.size), order="F")
        directions[np.arange(len(top)), top] = 1
        upper = upper_root(rows, self._substitute(directions, None).T)
        return replace(self, cholesky=upper.T, least_squares=upper[-1, -1] ** 2)

    @cached_property
    def _multipliers(self) -> list[csr_array]:
        """Of an unbatched factor: for each round, its pivots by all unknowns."""
        return [
            csr_array((links / pivots[r.owner], r.other, r.by_pivot.indptr), shape=(len(pivots), self.plan.size))
            for r, pivots, links in zip(self.plan.rounds, self.pivots, self.links, strict=True)
        ]

    def _pull(self, number: int, x: Array) -> Any:
        """How far the later unknowns move the mean of each pivot of a round, negated."""
        if self.cholesky.ndim == 2:
            return NUMPY.apply(self._multipliers[number], x)
        round_ = self.plan.rounds[number]
        return NUMPY.apply(round_.by_pivot, self.links[number] * x[..., round_.other]) / self.pivots[number]

    def _substitute(self, x: Array, noise: Array | None) -> Array:
        for number, round_ in reversed(list(enumerate(self.plan.rounds))):
            own = 0 if noise is None else noise[..., round_.pivots] / np.sqrt(self.pivots[number])
            x[..., round_.pivots] = own - self._pull(number, x)
        return x

    def unwhiten(self, noise: Array, one: float = 1.0) -> Array:
        """Turn standard normal noise (points by unknowns) into posterior draws, in place.

        Zeros give the mean, and `one=0` gives deviations from it.
        """
        top, cholesky = self.plan.top[:-1], self.cholesky
        x = noise[..., top] - one * cholesky[..., -1, :-1]
        if cholesky.ndim == 2 and len(top):
            x = solve_triangular(cholesky[:-1, :-1], x.T, lower=True, trans="T", check_finite=False).T
        else:
            for k in reversed(range(len(top))):
                x[..., k] = (x[..., k] - np.vecdot(cholesky[..., k + 1 : -1, k], x[..., k + 1 :])) / cholesky[..., k, k]
        noise[..., top], noise[..., ONE] = x, one
        return self._substitute(noise, noise)

    def whiten(self, x: Array) -> Array:
        """The inverse of `colour`: each unknown's standardised residual, given those eliminated after it."""
        noise = np.zeros_like(x)
        noise[..., self.plan.top[:-1]] = (x[..., None, self.plan.top] @ self.cholesky[..., :-1])[..., 0, :]
        for number, round_ in enumerate(self.plan.rounds):
            noise[..., round_.pivots] = (x[..., round_.pivots] + self._pull(number, x)) * np.sqrt(self.pivots[number])
        return noise

    def variances(self, forms: csr_array) -> Array:
        """The posterior variance of each row of `forms @ unknowns`, for an unbatched factor."""
        total = np.zeros(forms.shape[0])
        for round_, pivots, multipliers in zip(self.plan.rounds, self.pivots, self._multipliers, strict=True):
            own = forms[:, round_.pivots]
            total += own.multiply(own) @ (1 / pivots)
            forms = forms - own @ multipliers
        top = self.plan.top[:-1]
        step = max(2_000_000 // max(len(top), 1), 1)
        for start in range(0, len(total) if len(top) else 0, step):
            dense = forms[start : start + step][:, top].toarray()
            solved = solve_triangular(self.cholesky[:-1, :-1], dense.T, lower=True, check_finite=False)
            total[start : start + step] += (solved**2).sum(axis=0)
        return total


def upper_root(rows: csr_array, directions: Any) -> Array:
    """R of the QR of `rows @ directions`, with a diagonal that is not negative, a slab of rows at a time."""
    width = directions.shape[1]
    upper, step = np.zeros((width, width)), max(200_000 // width, 4 * width)
    for start in range(0, rows.shape[0], step):
        slab = rows if step >= rows.shape[0] else rows[start : start + step]
        upper = cholesky_of_rows(np.vstack([upper, slab @ directions])).T
    return upper


def _diagonal_entries(high: IntArray, low: IntArray, size: int) -> IntArray:
    entries = np.zeros(size, np.intp)
    entries[high[high == low]] = np.flatnonzero(high == low)
    return entries


def _independent(high: IntArray, low: IntArray, candidates: Array) -> Array:
    """A maximal set of candidates no two of which are linked, preferring those with few links."""
    size = len(candidates)
    edges = (high != low) & candidates[high] & candidates[low]
    a, b = high[edges], low[edges]
    # Scrambled ties thin a chain by a constant share each round; ties in order would take one end at a time.
    rank = np.bincount(np.append(a, b), minlength=size) + np.arange(size) * 0.6180339887498949 % 1
    chosen, open_ = np.zeros(size, bool), candidates.copy()
    while open_.any():
        winners = open_.copy()
        winners[np.where(rank[a] < rank[b], b, a)] = False
        chosen |= winners
        open_ &= ~winners
        open_[b[winners[a]]] = open_[a[winners[b]]] = False
        a, b = a[both := open_[a] & open_[b]], b[both]
    return chosen


def _round(high: IntArray, low: IntArray, chosen: Array) -> Round:
    pivots = np.flatnonzero(chosen)
    links = np.flatnonzero(chosen[high] != chosen[low])
    pivot = np.where(chosen[high[links]], high[links], low[links])
    order = np.argsort(pivot, kind="stable")
    links, pivot = links[order], pivot[order]
    owner = (np.cumsum(chosen) - 1)[pivot]
    diagonal = _diagonal_entries(high, low, len(chosen))[pivots]
    return Round(pivots, diagonal, links, owner, high[links] + low[links] - pivot, summing(owner, len(pivots)))
