"""Gaussian effects under a link: those that only one fold uses are integrated out of its predictive numerically.

Given all others, such private unknowns xⱼ have a Gaussian prior with precisions Qⱼⱼ. They move a single row's linear
predictor only along dⱼ = aⱼ / Qⱼⱼ, where a are its weights, so one integral along that line takes them all out. For a
group a is the sum over its rows, which takes out a random intercept, and leaves other directions to the weights.
"""

import numpy as np
from scipy.sparse import csr_array

from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.linear import ONE, Linear
from conjugate.graph.selection import distinct
from conjugate.graph.snapshot import Refusal, Site
from conjugate.inference.latent.likelihood import _Child
from conjugate.inference.latent.reading import find_latent_block
from conjugate.inference.plan import Plan
from conjugate.numerics import Array, IntArray
from conjugate.numerics.sparse import apply, summing, take
from conjugate.structures.backends import NUMPY

from .folds import Folds, Totals
from .predictive import Plain, Predictive
from .quadrature import log_normal_mean

_TEMPORARIES = 8  # arrays of the folds that the integral keeps in use
_TRIALS = 64  # of the check that folds do not move each other; each finds a fault with probability 1/4


class LinkedPredictive(Predictive):
    """`example` is one draw. `share` is that of the folds that have private unknowns."""

    def __init__(self, plan: Plan, site: Site, folds: Folds, example: Point) -> None:
        block = find_latent_block(plan)
        if site not in block.predictors:
            raise Refusal(f"{site.name} has no linear predictor")
        self._prior, self._plain = block.prior, Plain(plan.snapshot, site, folds)
        self._others = [other for other in plan.sites if other.free and other not in block.prior.latents]
        hyperparameters = {other: example[other] for other in self._others}
        self._likelihood = _Child(block, site, hyperparameters)
        owners = self._likelihood._owners(hyperparameters)
        forms = {child: block.prior.linear(predictor) for child, predictor in block.predictors.items()}
        form = forms.pop(site)
        elsewhere = np.concatenate([[ONE], *(other.compact().columns for other in forms.values())])
        fold = self._private(form.take(owners), folds.of_row, elsewhere)
        self._unknowns = np.flatnonzero(fold >= 0)
        if not len(self._unknowns):
            raise Refusal("no effect belongs to one fold alone")
        self._of_unknowns, self._of_rows = summing(fold[self._unknowns], len(folds)), Totals(folds.of_row, len(folds))
        self._fold = np.zeros(form.matrix.shape[0], np.intp)  # of each element of the predictor
        self._fold[owners] = folds.of_row
        self._is_identity = np.array_equal(self._fold, np.arange(len(folds)))
        self._predictor, self._whitened = block.prior.predictor(form), block.prior.predictor(block.prior.rows)
        self._atoms = Expressions([*block.prior.atoms, *self._predictor.atoms], self._others)

        # The prior's entries in the private unknowns' columns, each as a sum of weighted features.
        entries = self._whitened.form.matrix.tocoo()
        cell, first = distinct(entries.row, columns := self._whitened.form.columns[entries.col])
        self._entries = csr_array((entries.data, (cell, entries.col)), (len(first), entries.shape[1]))
        self._by_column = summing(columns[first], 1 + block.prior.size)[self._unknowns]

        self.given, self.share = (
            [*self._others, *block.prior.latents],
            len(np.unique(fold[self._unknowns])) / len(folds),
        )
        self.integrated = {part.site for part in block.prior.parts if (fold[part.columns] >= 0).any()}
        self.width = _TEMPORARIES * max(site.size, block.prior.size)
        self._check_apart(example)

    def _private(self, rows: Linear, fold_of_row: IntArray, elsewhere: IntArray) -> IntArray:
        """For each unknown its one fold, or -1. Of those that the prior ties to each other, a fold keeps one."""
        rows, prior = rows.compact(), self._prior.rows.compact()
        columns, fold = rows.columns[rows.entry_features], np.full(1 + self._prior.size, -1)
        fold[columns] = folds = fold_of_row[rows.rows]
        fold[columns[fold[columns] != folds]] = fold[elsewhere] = -1
        fold[np.setdiff1d(np.arange(len(fold)), prior.columns)] = -1  # flat
        columns = prior.columns[prior.entry_features]
        together, one_of = distinct(prior.rows, fold[columns] + 1)
        fold[columns[columns != columns[one_of][together]]] = -1
        return fold

    def left_out(self, point: Point) -> Array:
        eta, direction, start = self._line(point)
        return log_normal_mean(lambda z: self._along(eta, direction, z, point), start)

    def kept(self, point: Point) -> Array:
        return self._plain.kept(point)

    def _line(self, point: Point) -> tuple[Array, Array, Array]:
        """The predictor is `eta + z * direction`, with z standard normal under the prior; and the draw's own z."""
        values = self._atoms.flat({site: point[site] for site in self._others})
        x = self._prior.of_latents(point, values)
        design, whitened = self._predictor.at(values), self._whitened.at(values)
        eta = design(x)
        precision = apply(self._by_column, apply(self._entries, self._whitened.weights.value(values, NUMPY)) ** 2)
        own = take(design.transpose(np.ones_like(eta)), self._unknowns) / precision
        moved = np.zeros_like(x)
        moved[:, self._unknowns] = own
        length = np.sqrt(apply(self._of_unknowns, own**2 * precision))
        length[length == 0] = 1
        start = apply(self._of_unknowns, own * take(whitened.transpose(whitened(x)), self._unknowns)) / length
        direction = design(moved) / self._spread(length)
        return eta - self._spread(start) * direction, direction, start

    def _along(self, eta: Array, direction: Array, z: Array, point: Point) -> Array:
        hyperparameters = {site: point[site] for site in self._others}
        return self._of_rows(self._likelihood._terms(eta + self._spread(z) * direction, hyperparameters))

    def _spread(self, of_folds: Array) -> Array:
        return of_folds if self._is_identity else take(of_folds, self._fold)

    def _check_apart(self, example: Point) -> None:
        """Which element of the predictor a row reads was found at an arbitrary point, where the row may be flat."""
        eta, direction, start = self._line(example)
        moved = np.random.default_rng(0).random((_TRIALS, start.shape[1])) < 0.5
        before, after = (self._along(eta, direction, z, example) for z in (start, start + moved))
        if not (moved | np.isclose(before, after, rtol=1e-10, atol=0)).all():
            raise Refusal("a row depends on the effects of another fold")
