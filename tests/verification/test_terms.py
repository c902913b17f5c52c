"""Stacking like variables leaves the density as PyMC compiles it."""

import numpy as np
import pymc as pm
import pytest

from conjugate.verification.scores.log_density import LogDensity
from conjugate.verification.scores.terms import log_terms


def looped() -> pm.Model:
    """Three generations of scalars, data of unequal lengths, and what cannot be stacked around them."""
    with pm.Model() as model:
        centre, effects = pm.Normal("centre"), []
        for group in range(8):
            scale = pm.Gamma(f"scale{group}", 3, 1.01 + group)
            effects.append(pm.Normal(f"effect{group}", centre, scale))
            pm.Weibull(f"y{group}", scale, effects[-1] ** 2, observed=2 + np.sin(np.arange(1 + group % 3) + group))
        pm.Uniform("bounded", effects[0] - 1, effects[0] + 2)
        pm.Potential("tie", -((effects[1] - model["scale2"]) ** 2))
    return model


def test_a_loop_of_scalars_has_few_terms_and_pymcs_density():
    model = looped()
    assert len(log_terms(model, {}, model.rvs_to_transforms, jacobian=True)) == 6
    density = LogDensity(model, {variable.name: np.ones(1) for variable in model.free_RVs})
    points = np.random.default_rng(0).normal(size=(3, density.dimensions))
    logp = model.compile_logp(sum=False, mode="FAST_COMPILE")
    values = [model.rvs_to_values[variable].name for variable in model.free_RVs]
    expected = [sum(map(np.sum, logp(dict(zip(values, point, strict=True))))) for point in points]
    assert density(points) == pytest.approx(expected, rel=1e-7)
