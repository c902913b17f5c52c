"""What is compared with the exact posterior: marginals, conditional residuals and joint quantities."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from conjugate.distributions import InverseWishartEntries, WishartEntries
from conjugate.inference import Analysis, pivots

from .autocorrelation import Floats
from .scores import Precision, exact_scores, is_coarse, simulated_scores
from .sources import FEWEST_DRAWS

type Draws = dict[str, NDArray[Any]]
type Kind = Literal["marginal", "conditional", "joint"]

JOINT_DENSITY = "joint log density"
LEVELS = np.linspace(0.01, 0.99, 34)  # of the quantiles that outline a simulated density
_REFERENCE_RATIO = 10
_REFERENCE_CELLS = 10_000_000  # beyond this the draws are thinned, so that the ratio holds in little memory
_FEWEST_THINNED = 400
_MOST_PAIRED = 1000  # columns among which every pair is searched


@dataclass(frozen=True)
class Quantities:
    """Scalar functions of a draw, with scores shaped (quantity, chain, draw)."""

    kind: Kind
    variable: str
    labels: list[str]
    scores: Floats
    reference_size: float = np.inf
    description: str = ""
    distribution: Any = None  # a marginal's exact distribution, or
    quantiles: Floats | None = None  # its simulated quantiles at LEVELS


class Comparison:
    """Scores everything about `draws`, shaped (chain, draw, ...), that has an exact answer.

    Attributes
    ----------
    quantities : list of Quantities
    reference : dict or None
        Independent draws from the exact posterior, where there is a way to get them.
    gaps : list of str
        Sentences on what had to be left out.
    """

    def __init__(
        self,
        analysis: Analysis,
        solution: Any,
        draws: Draws,
        labels: dict[str, list[str]],
        rng: np.random.Generator,
    ) -> None:
        self._solution, self._labels, self._rng = solution, labels, rng
        self._chains, length = next(iter(draws.values())).shape[:2]
        self._precision = _precision(draws)
        self._draws = _pooled(draws, 1)

        cells = _REFERENCE_RATIO * sum(values.size for values in draws.values())
        widest = length // max(ceil(_FEWEST_THINNED / self._chains), FEWEST_DRAWS)
        self._thinned = _pooled(draws, max(min(ceil(cells / _REFERENCE_CELLS), widest), 1))
        self._size = _REFERENCE_RATIO * max(len(next(iter(self._thinned.values()))), _FEWEST_THINNED)
        drawn = analysis.reference(self._size, rng, starts=self._thinned)
        self.reference: Draws | None = None if drawn is None else {name: drawn[name].to_numpy()[0] for name in draws}
        self.gaps: list[str] = []
        self.quantities = [found for name in draws for found in self._marginals(name)]
        self.quantities += self._conditionals(analysis)
        if self.reference is not None and sum(map(len, labels.values())) > 1:
            self.quantities += [*self._joint_density(self.reference), *self._worst_pair(self.reference)]

    def _marginals(self, name: str) -> Iterator[Quantities]:
        if not self._labels[name]:
            return
        solved = self._solution is not None and name in self._solution.variables
        distribution = self._solution[name] if solved else None
        # The cdf of an off-diagonal entry is an integral: too slow for every draw.
        if solved and not isinstance(distribution, WishartEntries | InverseWishartEntries):
            scores = exact_scores(self._draws[name], distribution, self._precision, self._rng)
            if not np.isnan(scores).any():
                yield Quantities(
                    "marginal", name, self._labels[name], self._by_chain(scores), distribution=distribution
                )
                return
        if self.reference is not None:
            reference = _columns(self.reference[name])
            scores = self._ranked(_columns(self._thinned[name]), reference)
            quantiles = None if solved else np.quantile(reference[:20_000].astype(float), LEVELS, axis=0).T
            yield Quantities("marginal", name, self._labels[name], scores, self._size, "", distribution, quantiles)

    def _conditionals(self, analysis: Analysis) -> list[Quantities]:
        found = []
        with np.errstate(all="ignore"):  # wrong draws may lie outside the support
            for pivot in pivots(analysis, self._draws):
                if not pivot.labels or self._repeats_marginal(pivot):
                    continue
                scores = exact_scores(np.asarray(pivot.values), pivot.distribution, self._precision, self._rng)
                # A ratio of two values that both underflowed says nothing either way.
                undefined = np.isnan(scores)
                scores[undefined] = self._rng.standard_normal(undefined.sum())
                kept = undefined.mean(axis=0) < 0.5
                if not kept.all():
                    self.gaps.append(f"{(~kept).sum()} residuals of {pivot.variable}: undefined in most draws.")
                if labels := [label for label, keep in zip(pivot.labels, kept, strict=True) if keep]:
                    scores = self._by_chain(scores[:, kept])
                    found.append(Quantities("conditional", pivot.variable, labels, scores, np.inf, pivot.description))
        return found

    def _repeats_marginal(self, pivot: Any) -> bool:
        """A variable that depends on no other is its own pivot, and its cdf is the slowest step."""
        distribution = next((q.distribution for q in self.quantities if q.variable == pivot.variable), None)
        return (
            distribution is not None
            and np.array_equal(pivot.values, _columns(self._draws[pivot.variable]))
            and bool(np.all(pivot.distribution.mean() == np.ravel(distribution.mean())))
            and bool(np.all(pivot.distribution.std() == np.ravel(distribution.std())))
        )

    def _joint_density(self, reference: Draws) -> Iterator[Quantities]:
        if self._solution is None:
            return
        reference = {name: reference[name] for name in self._labels}
        continuous = [values for values in reference.values() if values.dtype.kind == "f" and values.size]
        if any(is_coarse(values[:4000], self._precision) for values in continuous):
            self.gaps.append("The joint log density of the draws: they are rounded too coarsely for it.")
            return
        points = {name: _onto_simplex(values, reference[name]) for name, values in self._thinned.items()}
        with np.errstate(all="ignore"):
            simulated, drawn = (np.asarray(self._solution.logpdf(**at)) for at in (reference, points))
            # The last digits are noise, and all that a flat density would have to show.
            simulated, drawn = (np.where(np.isnan(v), -np.inf, v.round(7))[:, None] for v in (simulated, drawn))
        if np.isfinite(simulated).all():
            yield Quantities("joint", "", [JOINT_DENSITY], self._ranked(drawn, simulated), self._size)

    def _worst_pair(self, reference: Draws) -> Iterator[Quantities]:
        """One test for all pairs: half of the draws choose the worst correlation, the rest test it."""
        names = np.array([label for labels in self._labels.values() for label in labels], dtype=object)
        step = ceil(len(names) / _MOST_PAIRED)
        drawn, simulated = (
            np.concatenate([_columns(at[name]) for name in self._labels], axis=1)[:, ::step]
            for at in (self._thinned, reference)
        )
        low, centre, high = np.quantile(simulated[:200].astype(float), [0.1, 0.5, 0.9], axis=0)
        width = np.where(high > low, high - low, 1.0)
        drawn, simulated = (((v - centre) / width).clip(-1, 1).astype(np.float32) for v in (drawn, simulated))
        by_chain = drawn.reshape(self._chains, -1, drawn.shape[1])
        if by_chain.shape[1] < 2 * FEWEST_DRAWS:
            return
        early, late = (half.reshape(-1, drawn.shape[1]) for half in np.array_split(by_chain, 2, axis=1))
        choosing, testing = np.array_split(simulated, 2)
        gap = np.abs(_fisher_z(early) - _fisher_z(choosing))
        i, j = np.unravel_index(np.triu(gap + 1, 1).argmax(), gap.shape)
        seen, exact = (_correlations(values[:, [i, j]])[0, 1] for values in (drawn, simulated))
        late, testing = ((v[:, [i]] * v[:, [j]]).astype(float) for v in (late, testing))
        yield Quantities(
            "joint",
            "",
            [f"correlation of {names[i * step]} and {names[j * step]}"],
            self._ranked(late, testing),
            len(testing),
            f"{seen:.2f} in the draws, {exact:.2f} in the exact posterior",
        )

    def _ranked(self, values: NDArray[Any], reference: NDArray[Any]) -> Floats:
        return self._by_chain(simulated_scores(values, reference, self._precision, self._rng))

    def _by_chain(self, scores: Floats) -> Floats:
        columns = np.ascontiguousarray(_columns(scores).T)
        return columns.reshape(len(columns), self._chains, -1)


def _precision(draws: Draws) -> Precision:
    """Single if any variable was stored so, even if it has since been widened."""
    for values in draws.values():
        if values.dtype.kind == "f" and len(np.unique(head := values[0, :100])) > 10:
            with np.errstate(over="ignore"):
                if np.array_equal(head, head.astype(np.float32)):
                    return np.float32
    return np.float32 if any(v.dtype == np.float32 for v in draws.values()) else np.float64


def _onto_simplex(values: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Shares that went through a text file sum to one only in their first digits."""
    if values.ndim < 2 or values.dtype.kind != "f" or not np.allclose(reference[:100].sum(axis=-1), 1, 1e-12, 0):
        return values
    total = values.sum(axis=-1, keepdims=True)
    return np.asarray(values / np.where(np.abs(total - 1) < 1e-4, total, 1.0))


def _pooled(draws: Draws, stride: int) -> Draws:
    kept = {name: values[:, ::stride] for name, values in draws.items()}
    return {
        name: v.reshape(v.shape[0] * v.shape[1], *v.shape[2:]).astype(float if v.dtype.kind == "f" else int, copy=False)
        for name, v in kept.items()
    }


def _columns(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), values[0].size)


def _correlations(columns: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):  # a constant column is correlated with nothing
        return np.nan_to_num(np.corrcoef(columns, rowvar=False, dtype=np.float32))


def _fisher_z(columns: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.arctanh(_correlations(columns).clip(-0.999, 0.999)))
