"""Multivariate Normal rows: with unknown mean and covariance, or with one of them known."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from conjugate import distributions
from conjugate.beliefs import Options
from conjugate.data import RowOptions, Rows, matrix_rows
from conjugate.data.parameters import (
    check_width,
    degrees_of_freedom,
    mean_and_matrix,
    positive_definite,
    scalar,
    size_or_labels,
)
from conjugate.distributions import Coefficients, InverseWishart, MultivariateNormal, MultivariateT
from conjugate.distributions.wishart import symmetric_root
from conjugate.numerics import Array, cholesky_of_rows, cholesky_of_sum, gram, solve_lower
from conjugate.statistics import Gaussian, Statistic

from .base import Family, Hyperparameter, with_labels
from .predictive import Predictive


class Vectors(Family):
    """Any prior for rows of several Normal measurements."""

    data_argument = "X"

    def update(self, X: Any, **options: Unpack[Options]) -> Self:
        """The posterior, given rows.

        Parameters
        ----------
        X : array_like or data frame
            Rows by columns. Labelled columns are matched by label.
        **options
            `weights`, `by`, `missing` and `data`, as in every family.
        """
        return self._update(X=X, **options)

    def read(self, X: Any, **options: Unpack[RowOptions]) -> Rows:
        return matrix_rows(X, self._width, self.labels, **options)

    def statistic(self, rows: Rows) -> Gaussian:
        return Gaussian.from_rows(rows["X"], rows.segments)

    def _summarise(self, chunk: Mapping[str, Any]) -> tuple[Rows, Statistic]:
        # A value that is not finite shows in the mean, so clean data need no pass of their own to check them.
        arguments = dict(chunk)
        rows = matrix_rows(arguments.pop("X"), self._width, self.labels, check=False, **arguments)
        with np.errstate(all="ignore"):
            statistic = self.statistic(rows)
        return (rows, statistic) if np.isfinite(statistic.mean).all() else super()._summarise(chunk)

    @property
    def _width(self) -> int:
        return int(self._distribution.cholesky.shape[-1])

    def _log_likelihood(self, statistic: Gaussian, *values: Array) -> Array:
        mu, cov = values
        cholesky = symmetric_root(cov, self._width)
        return np.where(np.isnan(cholesky).any((-2, -1)), -np.inf, statistic.log_likelihood(mu, cholesky))


class NormalInverseWishart(Vectors):
    """cov ~ InverseWishart(nu, psi) and mu ~ Normal(mu, cov / kappa); each row is Normal(mu, cov).

    Parameters
    ----------
    mu : array_like, or a mapping from label
        The prior mean of the d columns.
    kappa : float
        How many rows that mean is worth, above 0.
    nu : float
        Degrees of freedom, above d − 1.
    psi : array_like
        The scale matrix. A vector stands for its diagonal, and a number for a multiple of the identity.

    Examples
    --------
    >>> post = NormalInverseWishart([0, 0], kappa=1, nu=4, psi=1).update([[1, 2], [3, 2], [2, 8]])
    >>> post.mu, post.nu
    (array([1.5, 3. ]), 7.0)
    """

    _variables = {"mu": ("column",), "cov": ("column", "column_bis")}  # noqa: RUF012
    mu = Hyperparameter()
    kappa = Hyperparameter()
    nu = Hyperparameter()
    psi = Hyperparameter(lambda law: gram(law.cholesky))

    def __init__(self, mu: Any, kappa: float, nu: float, psi: Any) -> None:
        mu, psi, labels = mean_and_matrix(mu, psi, "psi")
        kappa, nu = scalar("kappa", kappa), degrees_of_freedom(nu, len(mu))
        law = distributions.NormalInverseWishart(mu, kappa, nu, np.linalg.cholesky(psi))
        self._begin(law, labels, mu=with_labels(mu, labels), kappa=kappa, nu=nu, psi=psi)

    @classmethod
    def reference(cls, columns: Any) -> Self:
        """The improper prior |cov|^(−(d + 1) / 2), for a number of `columns` or their labels."""
        d, labels = size_or_labels("columns", columns)
        check_width("columns", d)
        law = distributions.NormalInverseWishart(np.zeros(d), 0.0, -1.0, np.zeros((d, d)))
        return cls._improper_prior("reference", law, labels, columns=labels or d)

    def mle(self, unbiased: bool = False) -> dict[str, Any]:
        """The mean, and the scatter over n; over n − 1 if `unbiased`."""
        return self._estimate(ddof=int(unbiased))

    def predictive(self) -> Predictive:
        """A new row: a multivariate Student-t."""
        return Predictive(self.law.predictive(), self.labels)

    def _mle(self, statistic: Gaussian, ddof: int = 0) -> Any:
        return statistic.mle(ddof)


class MvNormalKnownCovariance(Vectors):
    """mu ~ Normal(mu, cov); each row is Normal(mu, noise_cov), with `noise_cov` known.

    Examples
    --------
    >>> MvNormalKnownCovariance([0, 0], cov=1, noise_cov=1).update([[2, 4]]).mu.round(6)
    array([1., 2.])
    """

    _variables = {"mu": ("column",)}  # noqa: RUF012
    mu = Hyperparameter()
    cov = Hyperparameter(lambda law: gram(law.covariance_factor()))

    def __init__(self, mu: Any, cov: Any, noise_cov: Any) -> None:
        mu, cov, labels = mean_and_matrix(mu, cov, "cov")
        noise_cov = positive_definite("noise_cov", noise_cov, len(mu), labels)
        law = Coefficients(mu, cholesky_of_rows(_whitener(cov)))
        self._begin(law, labels, mu=with_labels(mu, labels), cov=cov, noise_cov=noise_cov)

    @property
    def noise_cov(self) -> Array:
        """The known covariance of the rows."""
        return self.recipe[1]["noise_cov"]

    def predictive(self) -> Predictive:
        """A new row: a multivariate Normal."""
        cholesky = cholesky_of_sum(self.law.covariance_factor(), np.linalg.cholesky(self.noise_cov))
        return Predictive(MultivariateNormal(self.law.mu, cholesky), self.labels)

    def _as_regression(self, law: Coefficients, statistic: Gaussian) -> tuple[Coefficients, Array]:
        """The whitened mean of the rows is a regression on the identity, measured from the prior mean."""
        design = np.sqrt(statistic.weight)[..., None, None] * _whitener(self.noise_cov).T
        response = statistic.offset(law.mu)[..., None, :] @ design
        return Coefficients(0 * law.mu, law.cholesky), np.concatenate([design, response], axis=-2)

    def _posterior(self, law: Coefficients, statistic: Gaussian) -> Coefficients:
        centred, factor = self._as_regression(law, statistic)
        post, _ = centred.least_squares(factor)
        return Coefficients(law.mu + post.mu, post.cholesky)

    def _log_evidence(self, law: Coefficients, statistic: Gaussian) -> Array:
        centred, factor = self._as_regression(law, statistic)
        return self._log_likelihood(statistic, statistic.mean) + centred.log_marginal(factor)

    def _mle(self, statistic: Gaussian) -> Array:
        return statistic.best_mean()

    def _log_likelihood(self, statistic: Gaussian, *values: Array) -> Array:
        return super()._log_likelihood(statistic, *values, self.noise_cov)


class MvNormalKnownMean(Vectors):
    """cov ~ InverseWishart(nu, psi); each row is Normal(mu, cov), with `mu` known.

    Examples
    --------
    >>> MvNormalKnownMean(nu=4, psi=1, mu=[0, 0]).update([[1, 2]]).psi.round(6)
    array([[2., 2.],
           [2., 5.]])
    """

    _variables = {"cov": ("column", "column_bis")}  # noqa: RUF012
    nu = Hyperparameter()
    psi = Hyperparameter(lambda law: gram(law.cholesky))

    def __init__(self, nu: float, psi: Any, mu: Any = 0.0) -> None:
        mu, psi, labels = mean_and_matrix(mu, psi, "psi")
        nu = degrees_of_freedom(nu, len(mu))
        self._begin(InverseWishart(nu, np.linalg.cholesky(psi)), labels, nu=nu, psi=psi, mu=with_labels(mu, labels))

    @property
    def mu(self) -> Array:
        """The known mean of the rows."""
        mu = self.recipe[1]["mu"]
        return np.array(list(mu.values())) if isinstance(mu, dict) else mu

    def predictive(self) -> Predictive:
        """A new row: a multivariate Student-t."""
        nu = self.law.nu - self._width + 1
        return Predictive(MultivariateT(nu, self.mu, self.law.cholesky / np.sqrt(nu)[..., None, None]), self.labels)

    def _posterior(self, law: InverseWishart, statistic: Gaussian) -> InverseWishart:
        return law.update(statistic.weight, statistic.factor_about(self.mu))

    def _log_evidence(self, law: InverseWishart, statistic: Gaussian) -> Array:
        return law.log_evidence(statistic.weight, statistic.factor_about(self.mu))

    def _mle(self, statistic: Gaussian) -> Array:
        return statistic.about(self.mu).mle()[1]

    def _log_likelihood(self, statistic: Gaussian, *values: Array) -> Array:
        return super()._log_likelihood(statistic, self.mu, *values)


def _whitener(cov: Array) -> Array:
    """W with Wᵀ W = cov⁻¹."""
    return solve_lower(np.linalg.cholesky(cov), np.eye(len(cov)))
