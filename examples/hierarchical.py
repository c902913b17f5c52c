"""Two hierarchical models, written by hand. Run: conjugate explain examples/hierarchical.py

Their group-level variables are conjugate given the hyperparameters, so they can be integrated out, and
`conjugate verify examples/hierarchical.py` checks NUTS against what is left.
"""

import numpy as np
import pymc as pm

# Failures of ten power-plant pumps, and thousands of hours in service. Data and model are from the
# BUGS examples, volume 1, after George, Makov and Smith (1993).
failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])

with pm.Model(coords={"pump": range(1, 11)}) as pumps:
    alpha = pm.Exponential("alpha", 1)
    beta = pm.Gamma("beta", 0.1, 1)
    rate = pm.Gamma("rate", alpha, beta, dims="pump")
    pm.Poisson("y", rate * hours, observed=failures, dims="pump")

# Simulated sales at twelve shops whose true conversion rates differ.
rng = np.random.default_rng(1)
visits = rng.integers(40, 400, size=12)
sales = rng.binomial(visits, rng.beta(4, 16, size=12))

with pm.Model(coords={"shop": list("ABCDEFGHIJKL")}) as shops:
    mean = pm.Beta("mean", 1, 1)
    strength = pm.LogNormal("strength", 3, 1)
    theta = pm.Beta("theta", mean * strength, (1 - mean) * strength, dims="shop")
    pm.Binomial("y", visits, theta, observed=sales, dims="shop")
