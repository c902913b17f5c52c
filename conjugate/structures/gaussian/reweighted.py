"""A Gaussian prior times one Gaussian pseudo-observation for each row of a predictor: the step of Newton's method.

With predictor η = A x, weights w and weighted targets b (weight times target), the function

    prior(x) · exp(Σ b η − w η² / 2)

is Gaussian in x, with precision Q + Aᵀ diag(w) A. In these terms a weight may be zero.
"""

import numpy as np
from scipy.sparse import csr_array

from conjugate.graph.evaluation import Values
from conjugate.graph.linear import ONE, Linear
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import LOG_2PI, Array
from conjugate.numerics.sparse import apply, pairs_within, summing, take
from conjugate.numerics.sparse_cholesky import Factor, factorise
from conjugate.structures.backends import NUMPY

from .least_squares import Gram, plan_elimination
from .prior import GaussianPrior

_MOST_PAIRS = 50_000_000  # of entries that share a row; each takes about 50 bytes while it is laid out


class ReweightedProblem:
    """Least squares whose rows have their own weight and target at each point.

    Attributes
    ----------
    predictor
        `predictor.at(values)` maps unknowns to rows, and its `transpose` maps gradients back.
    atoms
        All that `values` must hold, the prior's included.
    cost, solve_cost
        Roughly the array elements that a point takes in `factorise`, and in one triangular solve.
    """

    def __init__(self, prior: GaussianPrior, predictor: Linear) -> None:
        self.prior, self.predictor = prior, prior.predictor(predictor)
        self.atoms = list(dict.fromkeys([*prior.atoms, *self.predictor.atoms]))
        form = self.predictor.form
        matrix, lengths = form.matrix, np.diff(form.matrix.indptr).astype(np.intp)
        if lengths @ lengths > 2 * _MOST_PAIRS:
            raise Refusal("its Gaussian block is too densely coupled")
        left, right = pairs_within(lengths)
        ends = matrix.indices[left].astype(np.intp), matrix.indices[right].astype(np.intp)
        higher, lower = np.maximum(*ends), np.minimum(*ends)
        pair, example = distinct(higher, lower)
        row = np.repeat(np.arange(len(lengths)), lengths)[left]
        self._pairs = csr_array((matrix.data[left] * matrix.data[right], (pair, row)), (len(example), len(lengths)))
        self._features = higher[example], lower[example]
        first, second = (form.columns[features] for features in self._features)

        self._prior = Gram(prior.rows, prior.linears.slots)
        every, ones = np.arange(1 + prior.size), np.full(1 + prior.size, ONE)
        self.plan = plan_elimination(
            np.concatenate([first, self._prior.first, every]),
            np.concatenate([second, self._prior.second, ones]),
            1 + prior.size,
        )
        self._prior_assembly = self._prior.assembly(self.plan)
        self._entry, self._right_side = self.plan.entry(first, second), self.plan.entry(every, ones)
        # A pair of different features counts twice in a row's square, and so in a diagonal entry.
        self._in_square = 2.0 - np.equal(*self._features)
        self._assembly = csr_array(
            summing(self._entry, self.plan.entries) * np.where(first == second, self._in_square, 1)
        )
        self.cost = self.plan.cost + self._pairs.nnz + 4 * len(example) + matrix.nnz
        self.solve_cost = 3.0 * self.plan.entries

    def factorise(self, values: Values, weights: Array, weighted_targets: Array) -> Factor:
        """Both arrays are points by rows. The factor holds NaN where negative weights make it indefinite."""
        entries = apply(self._assembly, self._by_pair(apply(self._pairs, weights), values))
        entries += apply(self._prior_assembly, self._prior.weights.value(values, NUMPY))
        pull = self.predictor.at(values).transpose(weighted_targets)
        pull[:, ONE] *= 2
        entries.T[self._right_side] -= pull.T
        return factorise(self.plan, entries)

    def log_integral(self, factor: Factor, values: Values) -> Array:
        """The log of the integral over the unknowns of the prior times the pseudo-observations."""
        return self.prior.log_normaliser(values) + (self.prior.size * LOG_2PI - factor.log_det - factor.minimum) / 2

    def variances(self, factor: Factor, values: Values) -> Array:
        """Of each row of the predictor."""
        covariances = take(factor.selected_inverse(), self._entry) * self._in_square
        return np.asarray(self._pairs.T @ self._by_pair(covariances, values).T).T

    def _by_pair(self, array: Array, values: Values) -> Array:
        """Times the random weights of both features of each pair, in place."""
        if self.predictor.atoms:
            weights = self.predictor.weights.value(values, NUMPY)
            for features in self._features:
                array *= take(weights, features)
        return array
