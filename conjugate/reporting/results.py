"""All that a report says, as data. Gathering fills these in; rendering only reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from conjugate.distributions import DEFAULT_PROB, Elementwise
from conjugate.numerics import Array, IntArray

if TYPE_CHECKING:
    from conjugate.verification import Verification

PROB = DEFAULT_PROB  # the mass of every interval in a report
LEVELS = 0.5 + np.array([-PROB, 0, PROB]) / 2


@dataclass(frozen=True)
class Omitted:
    """Stands in for a result that could not be had, with the reason in a sentence."""

    reason: str


@dataclass(frozen=True)
class Variable:
    """The elements of one variable along a single axis.

    `table` has a row for each, with the columns mean, sd, median, low, high and closed_form, and of prior_low,
    prior_high, mle, map, find_map, mcmc_mean and mcmc_sd those that are known.
    """

    name: str
    elements: list[str]  # each one's label without the variable's name
    table: pd.DataFrame
    shown: IntArray  # the rows that tables have room for
    posterior: Elementwise
    prior: Elementwise | None
    closed_form: bool  # both laws are; otherwise both are draws
    by_group: bool
    symmetric: bool  # entries of a matrix such as a covariance


@dataclass(frozen=True)
class Replication:
    """Observed data beside data simulated from the posterior."""

    name: str
    axis: str  # what the picture's values are
    places: Array | Sequence[str]  # edges of bins, or names of rows
    observed: Array
    quantiles: Array  # (low, median, high) for each place
    statistics: pd.DataFrame  # observed, low, high, tail and surprising, for each statistic
    replicates: int


@dataclass(frozen=True)
class Sensitivity:
    """What a prior of twice the weight does to each quantity: `shift` in posterior sds, `narrowing` as a share.

    Exact refits add the posterior means under each prior. An estimate from draws adds `error`.
    """

    table: pd.DataFrame
    priors: list[str]  # the variables whose priors were scaled


@dataclass(frozen=True)
class Comparison:
    """prob_best, expected_loss, median, low and high for each group, the likeliest winner first."""

    name: str
    table: pd.DataFrame
    lower_is_better: bool
    draws: int | None  # None if by quadrature
    lead: Array  # (low, median, high) of the first group's value less the second's


@dataclass(frozen=True)
class Evidence:
    log_value: float
    error: float | None = None  # None if in closed form


@dataclass(frozen=True)
class Analysis:
    """The results for one model."""

    name: str
    subject: Any  # the PyMC model or the closed-form posterior
    method: Literal["exact", "quadrature", "draws"]  # where the estimates come from
    structure: pd.DataFrame
    data: pd.DataFrame
    explanation: pd.DataFrame
    variables: list[Variable]
    verification: "Verification | None"  # None for a closed-form posterior, which has no sampler
    replications: list[Replication] | Omitted
    sensitivity: Sensitivity | Omitted
    evidence: Evidence | Omitted
    comparisons: list[Comparison] | Omitted  # empty without groups
    sampled_here: bool = False


@dataclass(frozen=True)
class Results:
    analyses: list[Analysis]
    seed: int
    versions: dict[str, str]
    date: str
