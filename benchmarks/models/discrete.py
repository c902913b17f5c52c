"""Models with discrete unknowns. Each function returns a new `pm.Model`."""

import warnings

import numpy as np
import pymc as pm
from pymc.exceptions import ImputationWarning

# Explosions in British coal mines that killed ten or more, for each year from 1851 to 1961: Jarrett (1979), A note on
# the intervals between coal-mining disasters, Biometrika 66, 191-193, as tabulated in PyMC's introductory example.
# That example leaves out two years, marked "." here. A group of digits is a decade.
_DISASTERS = """
    4540143406 3340263354 5314415534 252234213. 2111130010 1100310322
    0111010100 0210001102 331.211112 4200140001 0000010010 1
"""


def coal_mining() -> pm.Model:
    """A Poisson rate that changes once, in an unknown year."""
    counts = np.array([np.nan if digit == "." else float(digit) for digit in "".join(_DISASTERS.split())])
    year = 1851 + np.arange(len(counts))
    with pm.Model() as model, warnings.catch_warnings(action="ignore", category=ImputationWarning):
        switchpoint = pm.DiscreteUniform("switchpoint", year[0], year[-1])
        early, late = pm.Exponential("early_rate", 1), pm.Exponential("late_rate", 1)
        with np.errstate(invalid="ignore"):  # PyMC casts the missing counts
            pm.Poisson("disasters", pm.math.switch(year <= switchpoint, early, late), observed=counts)
    return model


def two_switchpoints(rows: int = 365) -> pm.Model:
    """Simulated daily counts with two changes of rate."""
    day = np.arange(rows)
    counts = np.random.default_rng(0).poisson(np.array([4.0, 6.0, 5.0])[3 * day // rows])
    with pm.Model() as model:
        first = pm.DiscreteUniform("first", 0, rows - 1)
        second = pm.DiscreteUniform("second", first, rows - 1)
        rate = pm.Gamma("rate", 2, 0.5, shape=3)
        pm.Poisson("y", rate[1 * (day >= first) + 1 * (day >= second)], observed=counts)
    return model


def shifting_mean(rows: int = 200) -> pm.Model:
    """Simulated measurements whose mean shifts once, with an unknown spread."""
    step = np.arange(rows)
    y = np.random.default_rng(0).normal(np.where(step < 0.4 * rows, 10.0, 11.0), 1.5)
    with pm.Model() as model:
        switchpoint, mean = pm.DiscreteUniform("switchpoint", 0, rows), pm.Normal("mean", 10, 5, shape=2)
        pm.Normal("y", pm.math.switch(step < switchpoint, mean[0], mean[1]), pm.HalfNormal("sd", 3), observed=y)
    return model


def outliers(rows: int = 100) -> pm.Model:
    """A simulated straight line, of whose rows about a tenth have ten times the noise; each row has its flag."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = rng.normal(1 + 2 * x, np.where(rng.random(rows) < 0.1, 5.0, 0.5))
    with pm.Model() as model:
        line, sd = pm.Normal("line", 0, 5, shape=2), pm.HalfNormal("sd", 2)
        is_outlier = pm.Bernoulli("is_outlier", pm.Beta("share", 1, 9), shape=rows)
        pm.Normal("y", line[0] + line[1] * x, pm.math.switch(is_outlier, 10 * sd, sd), observed=y)
    return model


def occupancy(places: int = 150, visits: int = 4) -> pm.Model:
    """Simulated sightings of a species that is present at some places, and seen on some visits if it is."""
    rng = np.random.default_rng(0)
    seen = (rng.random((places, 1)) < 0.6) & (rng.random((places, visits)) < 0.35)
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Beta("occupancy", 1, 1), shape=places)
        pm.Bernoulli("seen", present[:, None] * pm.Beta("detection", 1, 1), observed=seen)
    return model


DISCRETE = (coal_mining, two_switchpoints, shifting_mean, outliers, occupancy)
