"""The errors that the tests were able to find.

An error in one parameter is taken to be a tilt of the posterior: by exp(δ z) for a shift of δ, and by exp(ε z²) for a
scale error of ε, where z is the standardised parameter. That leaves the others right given it, which is the hardest
case for a test without a reference. The mean of a statistic g then moves by δ Cov(g, z), or by ε Cov(g, z²).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from conjugate.numerics import Array

from .autocorrelation import degrees_of_freedom, margin
from .multiplicity import shares

POWER = 0.9
_CLIP = 4.0  # standard deviations; a heavy tail has no covariance to estimate
_NOISE = 3.0  # standard errors; a smaller covariance may be none at all


@dataclass(frozen=True)
class Detectable:
    """The smallest errors in any one parameter that a verification had a 90% chance of finding.

    They are those of the parameter that was tested least well, and infinite if one was not tested.

    Attributes
    ----------
    shift : float
        In posterior standard deviations.
    scale : float
        As a fraction of the posterior standard deviation.

    Examples
    --------
    >>> Detectable(shift=0.08, scale=0.06).shift
    0.08
    """

    shift: float
    scale: float

    def __str__(self) -> str:
        errors = [f"a shift of {self.shift:.2g} sd"] * bool(np.isfinite(self.shift))
        errors += [f"a scale error of {self.scale:.1%}"] * bool(np.isfinite(self.scale))
        if not errors:
            return "No size of error was sure to be found in every parameter; .table has each one's."
        found = " or ".join(errors).capitalize()
        return f"{found} in any one parameter would have been found with {POWER:.0%} probability."


def gains(first: Array, second: Array, values: Array) -> dict[str, Array]:
    """By how many of their own standard deviations the statistics of the mean and the spread move, per unit error.

    All are shaped (quantity, ...). NaN where `values` have no shift or scale to get wrong, as a constant has none.
    """
    first, second, values = (x.reshape(len(x), -1) for x in (first, second, values))
    with np.errstate(all="ignore"):
        z = _standardised(_standardised(values).clip(-_CLIP, _CLIP))
        low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
        graded = ((low < values) & (values < high)).any(axis=1)
        found = {}
        for test, statistic, tilt, defined in (
            ("mean", first, z, (low < high)[:, 0]),
            ("spread", second, z**2, graded),
        ):
            # A heavy tail's z² is mostly its outliers; a scale error tilts no more than a Gaussian's.
            correlation = np.abs((_standardised(statistic) * _standardised(tilt)).mean(axis=1))
            gain = correlation * np.minimum(tilt.std(axis=1), np.sqrt(2))
            found[f"gain_{test}"] = np.select([~defined, correlation > _NOISE / np.sqrt(z.shape[1])], [np.nan, gain])
    return found


def _standardised(rows: Array) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.sqrt((centred**2).mean(axis=1, keepdims=True)))


def detectable_error(tests: pd.DataFrame, test: str, alpha: float, draws: int) -> Array:
    """The error that the "mean" or "spread" test of each adjusted row finds with probability `POWER`."""
    ess = tests[f"ess_{test}"].to_numpy(float)
    level = alpha * shares(test, tests["kind"]) * tests["weight"].to_numpy(float)
    short = (tests["kind"] != "score").to_numpy() & (test == "spread")
    critical = -margin(ess, draws, short) * special.stdtrit(degrees_of_freedom(ess, draws), level / 2)
    error = np.sqrt(1 / ess + 1 / tests["reference_size"].to_numpy(float))
    with np.errstate(divide="ignore"):
        moved = (critical + special.ndtri(POWER)) * error + tests["tolerance"].to_numpy(float)
        size = moved / tests[f"gain_{test}"].to_numpy(float)
    # Draws that are too wide also give a noisier statistic.
    return np.asarray(size * (1 + size) if test == "spread" else size)
