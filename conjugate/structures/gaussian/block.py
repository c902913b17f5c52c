"""Gaussian blocks: with known spreads, with spreads that depend on other variables, or under a shared scale."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from conjugate.distributions import Elementwise, Normal, StudentT
from conjugate.distributions import InverseGamma as Variances
from conjugate.errors import ImproperPosteriorError, NoUniqueModeError
from conjugate.graph import ops
from conjugate.graph.evaluation import Values
from conjugate.graph.expressions import Point
from conjugate.graph.linear import ONE, Linear, Weights
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Refusal
from conjugate.numerics import LOG_2PI, Array, solve_lower
from conjugate.structures.backends import NUMPY, Backend
from conjugate.structures.base import Block, Conditional, Posterior, Residuals

from .elimination import Factor
from .least_squares import Singular, WeightedProblem, solve_once
from .match import GaussianMatch, Latent

_EPSILON = float(np.finfo(float).eps)


class GaussianBlock(Block[GaussianMatch]):
    def __init__(self, match: GaussianMatch) -> None:
        super().__init__(match)
        self.unknowns = Unknowns(match)
        _check_flat_priors(match)
        self._problem = WeightedProblem(match.rows, match.slots, match.plain)
        self.cost = self._problem.cost
        self._needs(*self._problem.weights.atoms, *self.unknowns.atoms, *(atom for atom, _, _ in match.log_terms))

    def _log_marginal(self, values: Values, xp: Backend) -> Array:
        factor = self._problem.factorise(values, xp)
        total = _log_volume(self.match, factor, xp) - factor.least_squares / 2
        for atom, index, counts in self.match.log_terms:
            total = total + xp.sum(xp.log(values[atom][..., index]) * counts, axis=-1)
        rounding = _EPSILON * (xp.sum(factor.cancellation(xp), axis=-1) + factor.diagonal[..., ONE])
        return xp.where(rounding < 1e-3 + 1e-9 * factor.least_squares, total, np.nan)

    def given(self, values: Values) -> Conditional:
        return _Conditional(self.unknowns, self._problem, values)


def _log_volume(match: GaussianMatch, factor: Factor, xp: Backend = NUMPY) -> Array:
    """The log integral over the unknowns, but for the least sum of squares."""
    return match.log_constant + (match.size * LOG_2PI - xp.sum(xp.log(factor.all_pivots(xp)), axis=-1)) / 2


def _undetermined(match: GaussianMatch) -> Exception:
    flat = ", ".join(site.name for site in match.latents if isinstance(site.op, ops.FlatRV))
    if not flat:
        return Refusal("its Gaussian block is too ill-conditioned to solve accurately; narrow the priors")
    return ImproperPosteriorError(f"the posterior is improper: the data do not determine all that is flat ({flat})")


def _check_flat_priors(match: GaussianMatch) -> None:
    """The data must determine the flat unknowns; if they do at one arbitrary value of the weights, at almost all."""
    flat = [part.columns.ravel() for part in match.parts if isinstance(part.site.op, ops.FlatRV)]
    if flat:
        rows, columns = match.rows, np.concatenate([[ONE], *flat])
        slots = np.append(1, np.random.default_rng(0).uniform(0.5, 1.5, match.slots.size - 1))
        weighted = csr_array(rows.matrix * slots[rows.features[:, 1:]].prod(axis=1))
        try:
            solve_once(Linear(rows.shape, weighted, rows.features).design(1 + match.size)[:, columns])
        except Singular:
            raise _undetermined(match) from None


class Unknowns:
    """Converts between a block's latents and its unknowns (points by columns)."""

    def __init__(self, match: GaussianMatch) -> None:
        self.match = match
        self._weights = {part.site: Weights(match.slots, part.form.features[:, 1:]) for part in match.parts}
        self._mean_weights = {part.site: Weights(match.slots, part.mean.features[:, 1:]) for part in match.parts}
        self.atoms = [
            atom
            for part in match.parts
            for holder in (self._weights[part.site], self._mean_weights[part.site], part.sd, part.cholesky)
            if holder
            for atom in holder.atoms
        ]

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((1 + self.match.size, count)).T  # sparse products want points last in memory

    def to_latents(self, x: Array, values: Values) -> Point:
        return {part.site: _value(part.form, self._weights[part.site], x, values) for part in self.match.parts}

    def of_latents(self, point: Point, values: Values) -> Array:
        x = np.ones((len(next(iter(point.values()))), 1 + self.match.size), order="F")
        for part in self.match.parts:
            mean = _value(part.mean, self._mean_weights[part.site], x, values)
            own = point[part.site] - _aligned(mean, part.mean.shape, len(part.site.shape))
            own = own / _aligned(part.sd.value(values), part.sd.shape, len(part.site.shape))
            if part.cholesky:
                cholesky = _aligned(part.cholesky.value(values), part.cholesky.shape, len(part.site.shape) + 1)
                own = solve_lower(cholesky, own[..., None])[..., 0]
            x[:, part.columns.ravel()] = own.reshape(len(x), -1)
        return x

    def residuals(self, whitened: Array) -> Iterator[Residuals]:
        for part in self.match.parts:
            yield Residuals(part.site, "given other variables", Normal(0, 1), whitened[:, part.columns.ravel()])


def _value(form: Linear, weights: Weights, x: Array, values: Values) -> Array:
    features = x[:, form.columns]
    if weights.atoms:
        features *= weights.value(values, NUMPY)
    return NUMPY.apply(form.matrix, features).reshape(len(x), *form.shape)


def _aligned(value: Array, shape: tuple[int, ...], ndim: int) -> Array:
    """A value of this shape, with or without a batch axis, as one that broadcasts against points by `ndim` axes."""
    return np.reshape(value, (-1, *[1] * (ndim - len(shape)), *shape))


class Solved:
    """A block without random weights, solved with any shared scale taken as one."""

    def __init__(self, match: GaussianMatch) -> None:
        self.match, self.unknowns = match, Unknowns(match)
        self._design = match.rows.design(1 + match.size)
        try:
            self.factor = solve_once(self._design)
        except Singular:
            raise _undetermined(match) from None
        self.mean = self.factor.unwhiten(np.zeros((1, 1 + match.size)))
        self.errors = self._design @ self.mean[0]
        self.log_volume = float(_log_volume(match, self.factor))

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        return self.factor.unwhiten(self.unknowns.noise(count, rng), one=0)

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
            best = solve_once(design).unwhiten(np.zeros_like(self.mean))
        except Refusal:
            names = ", ".join(site.name for site in self.match.latents)
            raise NoUniqueModeError(f"The data alone do not determine {names}: many values fit equally well.") from None
        return {site: value[0] for site, value in self.unknowns.to_latents(best, {}).items()}, design @ best[0]

    def logpdf(self, deviations: Array) -> Array:
        whitened = self.factor.whiten(deviations)
        log_det = np.log(self.factor.all_pivots()).sum() / 2 - sum(map(_log_spread, self.match.parts))
        return log_det - (self.match.size * LOG_2PI + np.vecdot(whitened, whitened)) / 2

    def marginal(self, expression: Variable, variances: Variances | None = None) -> Elementwise | None:
        """Of a linear expression. `variances` is the law of the shared variance of each unknown."""
        linears = self.match.linears
        if not linears.snapshot.sources(expression) <= set(self.match.latents):
            return None
        try:
            form = linears(expression)
        except Refusal:
            return None
        design = form.design(1 + self.match.size)
        mean, sd = (a.reshape(form.shape) for a in (design @ self.mean[0], np.sqrt(self.factor.variances(design))))
        if variances is None:
            return Normal(mean, sd) if (sd > 0).all() else None
        latent = next((part for part in self.match.parts if part.site.value is expression), None)
        if latent is None and self.match.scale_size > 1:
            return None  # a sum of Student-t variables is one only if they share their variance
        own = variances[latent.columns if latent else -1]
        return StudentT(2 * own.alpha, mean, sd * np.sqrt(own.beta / own.alpha)) if (sd > 0).all() else None


def _log_spread(part: Latent) -> float:
    """The log Jacobian from a latent's unknowns to the latent."""
    spreads = [
        part.sd.coefficient,
        *([np.diagonal(part.cholesky.coefficient, axis1=-2, axis2=-1)] if part.cholesky else []),
    ]
    return float(sum(np.log(spread).mean() * part.site.size for spread in spreads))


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
        return self._solved.logpdf(self._solved.deviations_of(point))

    def mode(self) -> Point:
        return self._solved.mode()

    def mle(self) -> Point:
        return self._solved.least_squares()[0]


class _Conditional(Conditional):
    def __init__(self, unknowns: Unknowns, problem: WeightedProblem, values: Values) -> None:
        self._unknowns, self._problem, self._values = unknowns, problem, values
        self._factor = problem.factorise(values, NUMPY)

    def draw(self, count: int, rng: np.random.Generator) -> Point:
        x = self._problem.change_basis(self._factor.unwhiten(self._unknowns.noise(count, rng)))
        return self._unknowns.to_latents(x, self._values)

    def residuals(self, point: Point) -> Iterator[Residuals]:
        x = self._problem.change_basis(self._unknowns.of_latents(point, self._values), back=True)
        return self._unknowns.residuals(self._factor.whiten(x))
