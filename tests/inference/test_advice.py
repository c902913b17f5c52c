"""Every prior that `explain` suggests is conjugate when it is put in, and it suggests the obvious ones."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import conjugate as cj

rng = np.random.default_rng(0)
flips, counts, y, waits = rng.integers(0, 2, 8), rng.poisson(3, 8), rng.normal(size=8), rng.gamma(2, 1, 8)
pair = np.arange(8) % 2

# How t is used, and the advice for a Kumaraswamy prior on it.
USES = {
    "probability": (lambda t: pm.Bernoulli("y", t, observed=flips), "Beta prior on t"),
    "rate": (lambda t: pm.Poisson("y", t * waits, observed=counts), "Gamma prior on t"),
    "scale": (lambda t: pm.Exponential("y", scale=t, observed=waits), "InverseGamma prior on t"),
    "precision": (lambda t: pm.Normal("y", 0, tau=t, observed=y), "Gamma prior on t"),
    "standard deviation": (lambda t: pm.Normal("y", 0, t, observed=y), "InverseGamma prior on t ** 2"),
    "shared spread": (
        lambda t: pm.Normal("y", pm.Normal("m", 0, 3 * t), t, observed=y),
        "InverseGamma prior on t ** 2",
    ),
    "mean": (lambda t: pm.Normal("y", t * waits, 1, observed=y), "Normal prior on t"),
    "upper end": (lambda t: pm.Uniform("y", 0, t, observed=waits / 99), "Pareto prior on t"),
    "hurdle": (lambda t: pm.HurdleGamma("y", t, 2, 1, observed=flips * waits), "Beta prior on t"),
    "group scale under a logit": (
        lambda t: pm.Bernoulli("y", logit_p=t * pm.Normal("z", shape=2)[pair], observed=flips),
        None,
    ),
    "group scale under a log": (
        lambda t: pm.Poisson("y", pt.exp(t * pm.Normal("z", shape=2))[pair], observed=counts),
        None,
    ),
    "group scale": (lambda t: pm.Normal("y", pm.Normal("m", 0, t, shape=2)[pair], 1, observed=y), None),
    "spread beside a mean": (lambda t: pm.Normal("y", pm.Normal("m"), t, observed=y), None),
    "background rate": (lambda t: pm.Poisson("y", t + 1, observed=counts), None),
    "half a probability": (lambda t: pm.Bernoulli("y", t / 2, observed=flips), None),
    "a second use": (lambda t: (pm.Poisson("y", t, observed=counts), pm.Laplace("z", t, 1, observed=y)), None),
    "a potential": (lambda t: (pm.Bernoulli("y", t, observed=flips), pm.Potential("tilt", -t)), None),
}


@pytest.mark.parametrize("name", USES)
def test_advice_holds_when_followed(name):
    use, expected = USES[name]
    with pm.Model():
        use(pm.Kumaraswamy("t", 2, 2))
        reasons = " ".join(finding.reason for finding in cj.explain().values())
    advice = re.findall(r"; an? (.*?) would be conjugate", reasons)
    assert advice == ([expected] if expected else [])
    if expected:
        with pm.Model():
            prior = getattr(pm, expected.split()[0])("t", 3, 0.5)
            use(pt.sqrt(prior) if "** 2" in expected else prior)
            assert cj.explain()["t"].status == "exact"
