"""From laws to the tables of a report, whether the laws are closed forms or draws."""

import numpy as np
import pandas as pd

from conjugate.decisions.gaps import gap_of
from conjugate.decisions.quadrature import compare_independent
from conjugate.decisions.quantity import Quantity
from conjugate.distributions import Elementwise
from conjugate.numerics import Array, IntArray
from conjugate.reporting.results import LEVELS, PROB, Comparison, Variable

_MOST_SHOWN = 12


def flattened(law: Elementwise, positions: IntArray, shape: tuple[int, ...]) -> Elementwise:
    """The elements at these flat positions of a law that broadcasts to `shape`."""
    return law.map(lambda parameter: parameter, shape)[np.unravel_index(positions, shape) if shape else None]


def distinct(shape: tuple[int, ...], symmetric: bool) -> IntArray:
    """The flat positions of all elements; of symmetric matrices, those of one triangle."""
    everything = np.ones(shape, bool)
    return np.flatnonzero(np.triu(everything) if symmetric else everything)


def describe(
    name: str,
    labels: list[str],
    elements: list[str],
    posterior: Elementwise,
    prior: Elementwise | None,
    closed_form: bool,
    by_group: bool,
    symmetric: bool,
) -> Variable:
    """Summarise flat laws. Of a long variable, tables show the highest and the lowest elements."""
    with np.errstate(all="ignore"):
        columns = {"mean": posterior.mean(), "sd": posterior.std(), "median": posterior.median()}
        columns["low"], columns["high"] = posterior.interval(PROB)
        if prior is not None:
            columns["prior_low"], columns["prior_high"] = prior.interval(PROB)
    shown = np.arange(len(labels))
    if len(labels) > _MOST_SHOWN:
        shown = np.argsort(-columns["median"], kind="stable")[np.r_[:5, -5:0]]
    table = pd.DataFrame(columns, labels).assign(closed_form=closed_form)
    return Variable(name, elements, table, shown, posterior, prior, closed_form, by_group, symmetric)


def compare_groups(variable: Variable, lower_is_better: bool, draws: Array | None = None) -> Comparison:
    """Compare independent elements by quadrature, or dependent ones by their joint `draws`."""
    if draws is None:
        prob_best, loss = compare_independent(variable.posterior, lower_is_better)
    else:
        merit = -draws if lower_is_better else draws
        prob_best = np.bincount(merit.argmax(1), minlength=merit.shape[1]) / len(merit)
        loss = merit.max(1).mean() - merit.mean(0)
    table = variable.table[["median", "low", "high"]].assign(prob_best=prob_best, expected_loss=loss)
    order = np.lexsort([loss, -prob_best])
    if draws is None:
        lead = gap_of(Quantity.of_independent((0, 1), variable.posterior[order[:2]]), False).ppf(LEVELS)
    else:
        lead = np.quantile(draws[:, order[0]] - draws[:, order[1]], LEVELS)
    count = None if draws is None else len(draws)
    return Comparison(variable.name, table.set_axis(variable.elements).iloc[order], lower_is_better, count, lead)
