"""The symbolic half of a sparse Cholesky factorisation: the order of elimination, and where each entry is stored.

Each round eliminates unknowns of low degree that do not touch each other, such as all the effects of one
grouping or every other step of a walk: multiple minimum degree (Liu 1985). A round is then a few array
operations, however many unknowns it has. What is left, the top, is factorised densely.

Unknown ONE is never eliminated. It stands for the number one, so its row carries the right-hand side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import BoolArray, IntArray
from .sparse import Terms, pairs_within

ONE = 0

_LARGEST_TOP = 6000  # its matrix takes 300 MB
_MOST_TERMS = 50_000_000  # of all the sparse updates, whose indices take 24 bytes each
_GOLDEN = 0.6180339887498949


class TooDense(Exception):
    """The factor would not fit in memory."""


@dataclass(frozen=True, eq=False)
class Round:
    """Unknowns that are eliminated together, and their links to those that come later."""

    pivots: IntArray
    diagonal: slice  # of the entries
    links: slice  # of the entries, sorted by pivot
    owner: IntArray  # for each link, the position of its pivot in the round
    other: IntArray  # and the later unknown

    @cached_property
    def backward(self) -> Terms:
        return Terms(self.pivots[self.owner], np.arange(len(self.owner)), self.other)

    @cached_property
    def forward(self) -> Terms:
        return Terms(self.other, np.arange(len(self.owner)), self.pivots[self.owner])

    @cached_property
    def inverse_diagonal(self) -> Terms:
        links = np.arange(len(self.owner))
        return Terms(self.diagonal.start + self.owner, links, self.links.start + links)


class Elimination:
    """The schedule for symmetric matrices of `size` rows with entries at (first, second) and on the diagonal.

    The entries of a matrix and of its factor are stored alike: the diagonal in the order of elimination, the
    links of each round, the rest of the top, and one zero.

    Attributes
    ----------
    order
        The unknowns as they are eliminated; it ends with `top`, which ends with ONE.
    updates
        For each round but the last, what it subtracts from later entries: products of two of its links.
        The last round updates the top by a dense product.
    cost
        Roughly the array elements that one factorisation touches.
    """

    def __init__(self, first: IntArray, second: IntArray, size: int) -> None:
        self.size = size
        steps, self.top, self.cost = _choose_rounds(first, second, size)
        self.order = np.concatenate([*(pivots for pivots, _, _ in steps), self.top])
        self._position = np.argsort(self.order)
        self.rounds: list[Round] = []
        keys, done, stored = [], 0, size
        for pivots, owner, other in steps:
            keys.append(np.sort((done + owner) * size + self._position[other]))
            diagonal, links = slice(done, done + len(pivots)), slice(stored, stored + len(owner))
            self.rounds.append(Round(pivots, diagonal, links, keys[-1] // size - done, self.order[keys[-1] % size]))
            done, stored = diagonal.stop, links.stop
        self._keys, self._eliminated, self._top_start = np.concatenate(keys), done, stored
        self.entries = stored + len(self.top) * (len(self.top) - 1) // 2 + 1
        self.updates = [self._update(round_) for round_ in self.rounds[:-1]]
        self.top_entries = self.entry(*np.meshgrid(self.top, self.top))
        last = self.rounds[-1]
        self.coupling = np.full((len(self.top), len(last.pivots)), self.entries - 1)
        self.coupling[self.place_in_top(last.other), last.owner] = np.arange(last.links.start, last.links.stop)

    def place_in_top(self, unknowns: IntArray) -> IntArray:
        return self._position[unknowns] - self._eliminated

    def entry(self, first: IntArray, second: IntArray) -> IntArray:
        """Where these elements of the pattern are stored."""
        a, b = self._position[first], self._position[second]
        early, late = np.minimum(a, b), np.maximum(a, b)
        row, column = late - self._eliminated, early - self._eliminated
        found = self._top_start + row * (row - 1) // 2 + column
        sparse = column < 0
        found[sparse] = self.size + np.searchsorted(self._keys, early[sparse] * self.size + late[sparse])
        return np.where(early == late, early, found)

    @cached_property
    def inverse_updates(self) -> list[Terms]:
        """The updates run backwards: a link's covariance, from the other links of its pivot and later covariances."""
        terms = []
        for round_, update in zip(self.rounds, self.updates, strict=False):
            twice = update.left != update.right
            link, partner = np.append(update.left, update.right[twice]), np.append(update.right, update.left[twice])
            terms.append(Terms(round_.links.start + link, partner, np.append(update.target, update.target[twice])))
        return terms

    def _update(self, round_: Round) -> Terms:
        left, right = pairs_within(np.bincount(round_.owner))
        return Terms(self.entry(round_.other[left], round_.other[right]), left, right)


def _choose_rounds(
    first: IntArray, second: IntArray, size: int
) -> tuple[list[tuple[IntArray, IntArray, IntArray]], IntArray, float]:
    """Each round's pivots and links (the position of the pivot, the other unknown); the top; the cost."""
    high, low = _edges(first, second, size)
    waiting = np.arange(size) != ONE
    steps, terms, cost = [], 0.0, float(len(high) + size)
    while True:
        chosen = _independent(high, low, waiting)
        waiting &= ~chosen
        linked = chosen[high] | chosen[low]
        pivot = np.where(chosen[high], high, low)[linked]
        by_pivot = np.argsort(pivot, kind="stable")
        owner, other = (np.cumsum(chosen) - 1)[pivot[by_pivot]], ((high + low)[linked] - pivot)[by_pivot]
        steps.append((np.flatnonzero(chosen), owner, other))

        count, rest, degrees = int(chosen.sum()), float(waiting.sum() + 1), np.bincount(owner)
        pairs = float(degrees @ (degrees + 1.0)) / 2
        sparse_cost = 3 * (pairs + len(owner))
        coupling_cost = 2 * count * rest + count * rest**2 / 16
        top_cost = rest**3 / 24 + rest**2
        saving = top_cost * min(3 * count / rest, 1) / 2  # were the next round half as large
        if not waiting.any() or sparse_cost >= coupling_cost + saving or (terms := terms + pairs) > _MOST_TERMS:
            break
        cost += sparse_cost
        left, right = pairs_within(degrees)
        high, low = _edges(np.append(high[~linked], other[left]), np.append(low[~linked], other[right]), size)
    if rest > _LARGEST_TOP or count * rest > _LARGEST_TOP**2:
        raise TooDense(f"leaves {rest + count:,.0f} densely coupled unknowns, too many to factorise")
    return steps, np.append(np.flatnonzero(waiting), ONE), cost + coupling_cost + top_cost


def _edges(first: IntArray, second: IntArray, size: int) -> tuple[IntArray, IntArray]:
    """The distinct pairs off the diagonal, the higher unknown first."""
    keys = np.sort((np.maximum(first, second) * size + np.minimum(first, second))[first != second])
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], size)


def _independent(high: IntArray, low: IntArray, candidates: BoolArray) -> BoolArray:
    """A maximal set of candidates no two of which are linked, preferring those with few links (Luby 1986)."""
    size = len(candidates)
    inside = candidates[high] & candidates[low]
    a, b = high[inside], low[inside]
    # Scrambled ties thin a chain by a constant share each round; ties in order would take one end at a time.
    rank = np.bincount(np.append(a, b), minlength=size) + np.arange(size) * _GOLDEN % 1
    chosen, open_ = np.zeros(size, bool), candidates.copy()
    while open_.any():
        winners = open_.copy()
        winners[np.where(rank[a] < rank[b], b, a)] = False
        chosen |= winners
        open_ &= ~winners
        open_[b[winners[a]]] = open_[a[winners[b]]] = False
        a, b = a[both := open_[a] & open_[b]], b[both]
    return chosen
