"""Gaussian blocks: with known spreads, with spreads that depend on other variables, or under a shared scale."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from conjugate.distributions import Elementwise, Normal, StudentT
from conjugate.distributions import InverseGamma as Variances
from conjugate.errors import ImproperPosteriorError, NoUniqueModeError
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.linear import ONE, Linear
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import LOG_2PI, Array
from conjugate.numerics.sparse_cholesky import Factor
from conjugate.structures.backends import NUMPY, Backend
from conjugate.structures.base import Block, Conditional, Posterior, Residuals

from .least_squares import Singular, WeightedProblem, solve_once
from .match import GaussianMatch
from .prior import GaussianPrior

_EPSILON = float(np.finfo(float).eps)


class GaussianBlock(Block[GaussianMatch]):
    def __init__(self, match: GaussianMatch) -> None:
        super().__init__(match)
        self.unknowns = match.prior
        _check_flat_priors(match)
        self._problem = WeightedProblem(match.rows, match.slots, match.prior.size)
        self.cost = self._problem.cost
        self._needs(*self._problem.weights.atoms, *self.unknowns.atoms, *match.data.atoms)

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        factor = self._problem.factorise(values, xp)
        total = _log_volume(self.match, factor, values, xp) - factor.minimum / 2
        rounding = _EPSILON * (xp.sum(factor.cancellation, axis=-1) + factor.diagonal[..., -1])
        return xp.where(rounding < 1e-3 + 1e-9 * factor.minimum, total, np.nan)

    def given(self, values: Values) -> Conditional:
        return _Conditional(self.unknowns, self._problem, values)


def _log_volume(match: GaussianMatch, factor: Factor, values: Values, xp: Backend) -> Array:
    """The log integral over the unknowns, but for the least sum of squares."""
    normalisers = match.data.log_normaliser(values, xp) + match.prior.density.log_normaliser(values, xp)
    return (match.prior.size * LOG_2PI - xp.sum(xp.log(factor.pivots), axis=-1)) / 2 + normalisers


def _undetermined(match: GaussianMatch) -> Exception:
    flat = ", ".join(part.site.name for part in match.prior.parts if part.flat)
    if not flat:
        return Refusal("its Gaussian block is too ill-conditioned to solve accurately; narrow the priors")
    return ImproperPosteriorError(f"the posterior is improper: the data do not determine all that is flat ({flat})")


def _check_flat_priors(match: GaussianMatch) -> None:
    """The data must determine the flat unknowns; if they do at one arbitrary value of the weights, at almost all."""
    flat = [part.columns.ravel() for part in match.prior.parts if part.flat]
    if flat:
        rows, columns = match.rows, np.concatenate([[ONE], *flat])
        slots = np.append(1, np.random.default_rng(0).uniform(0.5, 1.5, match.slots.size - 1))
        weighted = csr_array(rows.matrix * slots[rows.features[:, 1:]].prod(axis=1))
        try:
            solve_once(Linear(rows.shape, weighted, rows.features).design(1 + match.prior.size)[:, columns])
        except Singular:
            raise _undetermined(match) from None


class Solved:
    """A block without random weights, solved with any shared scale taken as one."""

    def __init__(self, match: GaussianMatch) -> None:
        self.match, self.unknowns = match, match.prior
        self._design = match.rows.design(1 + match.prior.size)
        try:
            self.factor = solve_once(self._design)
        except Singular:
            raise _undetermined(match) from None
        self.mean = self.factor.mean
        self.errors = self._design @ self.mean[0]
        self.log_volume = _log_volume(match, self.factor, {}, NUMPY).item()

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        return self.factor.unwhiten(self.unknowns.noise(count, rng))

    def at(self, deviations: Array) -> Point:
        deviations += self.mean
        return self.unknowns.to_latents(deviations, {})

    def deviations_of(self, point: Point) -> Array:
        return self.unknowns.of_latents(point, {}) - self.mean

    def mode(self) -> Point:
        return {site: value[0] for site, value in self.unknowns.to_latents(self.mean, {}).items()}

    def least_squares(self) -> tuple[Point, Array]:
        """The values that fit the data best without the priors, and the errors of the data's rows there."""
        design = self._design[: self.match.data_rows]
        try:
            best = solve_once(design).mean
        except Refusal:
            names = ", ".join(site.name for site in self.match.latents)
            raise NoUniqueModeError(f"The data alone do not determine {names}: many values fit equally well.") from None
        return {site: value[0] for site, value in self.unknowns.to_latents(best, {}).items()}, design @ best[0]

    def logpdf(self, point: Point, deviations: Array) -> Array:
        """Of the deviations of a point, in units of any shared scale."""
        whitened = self.factor.whiten(deviations)
        log_det = self.factor.log_det / 2 - self.match.prior.log_jacobian
        total = log_det - (self.match.prior.size * LOG_2PI + np.vecdot(whitened, whitened)) / 2
        return np.where(self.unknowns.meets_constraints(point), total, -np.inf)

    def marginal(self, expression: Variable, variances: Variances | None = None) -> Elementwise | None:
        """Of a linear expression. `variances` is the distribution of the shared variance of each unknown."""
        linears = self.match.prior.linears
        if not linears.snapshot.sources(expression) <= set(self.match.latents):
            return None
        try:
            form = linears(expression)
        except Refusal:
            return None
        design = form.design(1 + self.match.prior.size)
        mean, sd = (a.reshape(form.shape) for a in (design @ self.mean[0], np.sqrt(self.factor.variances(design))))
        if variances is None:
            return Normal(mean, sd) if (sd > 0).all() else None
        if linears.snapshot.site_of(expression) is None and self.match.scale_size > 1:
            return None  # a sum of Student-t variables is one only if they share their variance
        # Each element has the variance of any of its unknowns.
        own = variances[design[:, 1:].astype(bool).argmax(axis=1).reshape(form.shape) + 1]
        return StudentT(2 * own.alpha, mean, sd * np.sqrt(own.beta / own.alpha)) if (sd > 0).all() else None


class KnownSpread(Posterior):
    def __init__(self, match: GaussianMatch) -> None:
        self._solved = Solved(match)

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        return self._solved.at(self._solved.deviations(count, rng))

    def residuals(self, point: Point) -> Iterator[Residuals]:
        return self._solved.unknowns.residuals(self._solved.factor.whiten(self._solved.deviations_of(point)))

    @property
    def log_normaliser(self) -> float:
        return self._solved.log_volume - float(self._solved.errors @ self._solved.errors) / 2

    def marginal(self, expression: Variable) -> Elementwise | None:
        return self._solved.marginal(expression)

    def logpdf(self, point: Point) -> Array:
        return self._solved.logpdf(point, self._solved.deviations_of(point))

    def mode(self) -> Point:
        return self._solved.mode()

    def mle(self) -> Point:
        return self._solved.least_squares()[0]


class _Conditional(Conditional):
    def __init__(self, unknowns: GaussianPrior, problem: WeightedProblem, values: Values) -> None:
        self._unknowns, self._problem, self._values = unknowns, problem, values
        self._factor = problem.factorise(values, NUMPY)

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        x = self._problem.change_basis(self._factor.mean + self._factor.unwhiten(self._unknowns.noise(count, rng)))
        return self._unknowns.to_latents(x, self._values)

    def residuals(self, point: Point) -> Iterator[Residuals]:
        x = self._problem.change_basis(self._unknowns.of_latents(point, self._values), back=True)
        return self._unknowns.residuals(self._factor.whiten(x - self._factor.mean))
