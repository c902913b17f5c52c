"""The log likelihood of each distinct row of the linear predictors, from PyMC's own logp."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from scipy.sparse import csr_array

from conjugate.graph.evaluation.lowering import lower
from conjugate.graph.evaluation.moves import reshape
from conjugate.graph.evaluation.schedule import Schedule
from conjugate.graph.evaluation.terms import placeholder
from conjugate.graph.expressions import Point
from conjugate.graph.linear import Linear
from conjugate.graph.ops import Variable, random
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal, Site
from conjugate.numerics import Array, IntArray, Real
from conjugate.numerics.sparse import apply, summing

from ..rows import Selection, distinct_rows
from .reading import LatentBlock, row_terms

_WORTH_MERGING = 0.85  # the share of distinct rows below which merging repays its extra passes


class Likelihood:
    """ℓᵢ(ηᵢ, u), where η is `predictor` at the unknowns. Rows with the same predictor count as one.

    Raises
    ------
    Refusal
        If, at the hyperparameters of `example`, a term of the log likelihood moves with several rows.
    """

    def __init__(self, block: LatentBlock, example: Point) -> None:
        self._children = [_Child(block, site, example) for site in block.predictors]
        self.predictor = Linear.stack([child.form for child in self._children])
        self.terms = sum(child.terms for child in self._children)
        self.is_gaussian = all(_is_normal_mean(block, site) for site in block.predictors)  # so each ℓᵢ is quadratic
        self._edges = np.cumsum([0, *(child.rows for child in self._children)])

    def __call__(self, eta: Array, point: Point) -> Array:
        spans = zip(self._children, self._edges, self._edges[1:], strict=False)
        parts = [child(eta[:, low:high], point) for child, low, high in spans]
        return parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T


class _Child:
    """One observed variable or Potential. Equal terms are computed once, and counted."""

    def __init__(self, block: LatentBlock, site: Site, example: Point) -> None:
        form = block.prior.linear(block.predictors[site])
        codes, examples = _distinct_rows(form)
        if len(examples) > _WORTH_MERGING * len(codes):
            codes = examples = np.arange(len(codes))
        self.form, self.rows = form.take(examples), len(examples)
        eta = placeholder((self.rows,), float)
        inputs = {other.value: placeholder(other.shape, other.value.dtype) for other in example}
        predictor = pt.tensor(dtype="float64", shape=form.shape)
        spread = Selection()(eta, codes.reshape(form.shape)) if self.rows < len(codes) else reshape(eta, form.shape)
        [term] = lower([log_density_at(site, block.predictors[site], predictor)], {predictor: spread, **inputs})
        kinds, counts = distinct_rows(term)
        if len(kinds) > _WORTH_MERGING * term.size:
            term, counts = reshape(term, (term.size,)), np.ones(term.size)
        else:
            term = Selection()(term, kinds)
        self._sites, self._schedule = list(example), Schedule([term], [eta, *inputs.values()])
        self.terms = term.size
        probe = 0.3 + 0.1 * np.cos(np.arange(self.rows))  # fit for a probability or a rate too
        # A wrong owner would make the proposal worse, but not the weights wrong.
        owners = find_owners(lambda at: self._terms(at, example), probe, 0.2, site.name).clip(0)
        one_each = np.array_equal(owners, np.arange(self.rows)) and (counts == 1).all()
        self._sum = None if one_each else csr_array(summing(owners, self.rows) * counts)

    def __call__(self, eta: Array, point: Point) -> Array:
        terms = self._terms(eta, point)
        return terms if self._sum is None else apply(self._sum, terms)

    def _terms(self, eta: Array, point: Point) -> Array:
        return self._schedule(eta, *(point[site] for site in self._sites))[0]


def _is_normal_mean(block: LatentBlock, site: Site) -> bool:
    if type(site.op) is not random.NormalRV:
        return False
    mean, sd = site.parameters
    return mean is block.predictors[site] and not block.prior.linears.inside(sd)


def find_owners(terms: Callable[[Array], Array], eta: Array, step: Real, name: str) -> IntArray:
    """The element of `eta` on which each term depends, found one binary digit at a time; -1 where none shows."""
    rows, [base] = np.arange(len(eta)), terms(eta[None])
    owners, moved = np.zeros(len(base), np.intp), np.full(len(base), len(eta) == 1)
    for digit in range(max(len(eta) - 1, 0).bit_length()):
        ones = rows >> digit & 1
        shifted = terms(eta + step * np.array([ones, 1 - ones]))
        with_ones, with_zeros = ~np.isclose(shifted, base, rtol=1e-12, atol=0, equal_nan=True)
        if (with_ones & with_zeros).any():
            raise Refusal(f"a row of {name} depends on several linear predictors")
        owners += with_ones << digit
        moved |= with_ones | with_zeros
    # A term that is flat at this point, as a censored one may be, shows nothing.
    return rows if len(rows) == len(owners) and (owners == rows)[moved].all() else np.where(moved, owners, -1)


def log_density_at(site: Site, predictor: Variable, value: Variable) -> Variable:
    if site.distribution is None:
        terms = row_terms(site)
        return value if terms is predictor else graph_replace(terms, {predictor: value})
    return pm.logp(graph_replace(site.distribution, {predictor: value}), site.value)


def _distinct_rows(form: Linear) -> tuple[IntArray, IntArray]:
    """Rows are equal if two arbitrary projections of them are, to the last bit."""
    matrix = form.matrix.sorted_indices()
    projections = matrix @ np.random.default_rng(0).uniform(1, 2, (matrix.shape[1], 2))
    return distinct(*(np.unique(column, return_inverse=True)[1] for column in projections.T))
