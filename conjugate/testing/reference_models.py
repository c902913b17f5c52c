"""Models on which to try a sampler, from easy to hard. The data are fixed."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np
import pymc as pm

from conjugate.models import normal_inverse_wishart


def coin() -> pm.Model:
    """One bounded parameter and little data: a dropped Jacobian shows."""
    with pm.Model() as model:
        pm.Binomial("y", n=9, p=pm.Beta("theta", 1, 1), observed=6)
    return model


def rates() -> pm.Model:
    """Three positive, skewed parameters."""
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1, shape=3)
        pm.Poisson("y", rate * np.array([0.5, 2.0, 10.0]), observed=[0, 3, 41])
    return model


def die() -> pm.Model:
    """A simplex with one face that was never seen."""
    with pm.Model() as model:
        pm.Multinomial("y", n=20, p=pm.Dirichlet("theta", np.ones(6)), observed=[5, 0, 2, 7, 1, 5])
    return model


def mean_and_variance() -> pm.Model:
    """A mean whose spread depends on the variance."""
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        mu = pm.Normal("mu", 0, pm.math.sqrt(variance))
        pm.Normal("y", mu, pm.math.sqrt(variance), observed=[1.2, -0.4, 2.1, 0.7, 1.5])
    return model


def many_groups() -> pm.Model:
    """A hundred independent rates."""
    trials = 5 + np.arange(100) % 40
    with pm.Model() as model:
        theta = pm.Beta("theta", 2, 2, shape=100)
        pm.Binomial("y", n=trials, p=theta, observed=7 * np.arange(100) % (trials + 1))
    return model


def rare_event() -> pm.Model:
    """No event in 200 trials: the density is infinite at zero."""
    with pm.Model() as model:
        pm.Binomial("y", n=200, p=pm.Beta("theta", 0.5, 0.5), observed=0)
    return model


def mixed_scales() -> pm.Model:
    """Seven Gaussians with standard deviations from 0.001 to 1,000."""
    scales = np.logspace(-3, 3, 7)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10 * scales), scales, observed=scales)
    return model


def ridge() -> pm.Model:
    """An intercept and a slope with a correlation of -0.98: mean-field methods are far too narrow."""
    x = np.linspace(4, 8, 12)
    with pm.Model() as model:
        coef = pm.Normal("coef", 0, 10, shape=2)
        pm.Normal("y", coef[0] + coef[1] * x, 1.0, observed=1 + x / 2 + np.sin(5 * x))
    return model


def covariance() -> pm.Model:
    """A mean and a 3 × 3 covariance from six rows, with fractional degrees of freedom."""
    rows = [[0.3, 1.1, -2], [1.4, 2.0, -1], [-0.8, 0.2, 1], [0.9, 0.7, -3], [2.2, 2.9, 0], [-0.1, -0.5, 2]]
    model: pm.Model = normal_inverse_wishart(np.array(rows), mu=np.zeros(3), kappa=1, nu=4.5, psi=np.eye(3))
    return model


def heavy_tails() -> pm.Model:
    """One observation: the mean is Student-t with three degrees of freedom, at the mouth of a funnel."""
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1, 1)
        mu = pm.Normal("mu", 0, pm.math.sqrt(variance))
        pm.Normal("y", mu, pm.math.sqrt(variance), observed=0.5)
    return model


def funnel() -> pm.Model:
    """The eight schools of Rubin (1981), centred: NUTS misses the neck. The answer is by quadrature."""
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
        pm.Normal("y", effect, errors, observed=[28.0, 8, -3, 7, -1, 1, 18, 12])
    return model


def logistic() -> pm.Model:
    """Three coefficients and 30 binary outcomes: skewed, with nothing conjugate."""
    row = np.arange(30)
    x = np.column_stack([np.ones(30), np.linspace(-1, 3, 30), np.cos(2 * row)])
    with pm.Model() as model:
        coef = pm.Normal("coef", 0, 2.5, shape=3)
        pm.Bernoulli("y", logit_p=x @ coef, observed=x @ [-0.5, 1, 0.7] + 2.5 * np.sin(row**2) > 0)
    return model


def robust() -> pm.Model:
    """A line through outliers, with Student-t errors of unknown degrees of freedom."""
    x = np.linspace(0, 4, 25)
    with pm.Model() as model:
        coef = pm.Normal("coef", 0, 10, shape=2)
        nu, sigma = pm.Gamma("nu", 2, 0.2), pm.HalfNormal("sigma", 2)
        pm.StudentT("y", nu, mu=coef[0] + coef[1] * x, sigma=sigma, observed=1 + x + 0.4 * np.tan(np.arange(25) ** 2))
    return model


def multilevel() -> pm.Model:
    """Twenty rates with centred logit-normal effects: a mild funnel."""
    successes = np.round(30 / (1 + np.exp(0.5 - 1.3 * np.sin(np.arange(20) ** 2))))
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 1), shape=20)
        pm.Binomial("y", n=30, logit_p=effect, observed=successes)
    return model


def item_response() -> pm.Model:
    """Thirty people answer eight questions: abilities times discriminations, so the predictor is bilinear."""
    noise = 2.5 * np.sin(np.arange(240) ** 2).reshape(30, 8)
    correct = np.linspace(-2, 2, 30)[:, None] - np.linspace(-1, 1, 8) + noise > 0
    with pm.Model() as model:
        ability, difficulty = pm.Normal("ability", shape=30), pm.Normal("difficulty", 0, 2, shape=8)
        discrimination = pm.LogNormal("discrimination", 0, 0.5, shape=8)
        pm.Bernoulli("y", logit_p=discrimination * (ability[:, None] - difficulty), observed=correct)
    return model


_EASY = (coin, rates, die, mean_and_variance, many_groups)
_HARD = (rare_event, mixed_scales, ridge, covariance, heavy_tails)
_NOT_CONJUGATE = (logistic, robust, multilevel, item_response)

#: By name, easiest first. Each builds a new `pm.Model`, and its docstring says what makes it hard.
REFERENCE_MODELS: Mapping[str, Callable[[], pm.Model]] = MappingProxyType(
    {build.__name__: build for build in (*_EASY, *_HARD, *_NOT_CONJUGATE, funnel)}
)
