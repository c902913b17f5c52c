"""Whether two categorical columns are independent, by an exact Bayes factor."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special

from conjugate.data import Labels
from conjugate.data.chunks import with_columns
from conjugate.data.columns import read_column
from conjugate.data.labels import factorize
from conjugate.data.parameters import scalar
from conjugate.data.table import Table
from conjugate.numerics import Array, IntArray, Segments, log_rising

from .arms import group_index
from .evidence import odds

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Independence:
    """The result of `independence`.

    Attributes
    ----------
    log_bayes_factor : float
        log p(data | dependent) − log p(data | independent): above 0 favours dependence.
    table : pandas.DataFrame
        The `count` and the `log_bayes_factor` of each stratum of `given`, which add up to the whole.
    """

    log_bayes_factor: float
    table: "pd.DataFrame" = field(repr=False)

    @property
    def bayes_factor(self) -> float:
        """How many times likelier the data are if the columns are dependent."""
        return odds(self.log_bayes_factor)

    @property
    def prob_dependent(self) -> float:
        """The posterior probability of dependence, from even odds."""
        return float(special.expit(self.log_bayes_factor))


def independence(
    x: Any,
    y: Any,
    given: Any = None,
    weights: Any = None,
    *,
    alpha: float = 1.0,
    missing: Literal["raise", "drop"] = "raise",
    data: Any = None,
) -> Independence:
    """The exact Bayes factor for dependence of two categorical columns, perhaps given others.

    Under dependence the table of each stratum has a Dirichlet prior with `alpha` in every cell. Under independence
    each margin has the prior that this implies for it, so the hypotheses differ in nothing else.

    Parameters
    ----------
    x, y : array_like
        A label for each row.
    given : array_like, or several
        The columns to condition on.
    weights : array_like, optional
        How many times each row counts: the counts of a table in long form.
    alpha : float
        The prior count of each cell.
    missing, data
        As in `update`.

    Examples
    --------
    >>> round(independence([0, 0, 1, 1], ["a", "b", "a", "b"], weights=[9, 1, 2, 8]).bayes_factor, 1)
    45.5
    """
    import pandas as pd

    alpha = scalar("alpha", alpha)
    named = with_columns({"x": x, "y": y, "given": given, "weights": weights, "data": data})
    (x, width), (y, height), segments, strata = _read(named, missing)
    stratum: IntArray = segments.index

    def rise(codes: IntArray, size: int, prior: float) -> Array:
        """Σ log Γ(prior + count) / Γ(prior) in each stratum, over the cells that occur: the others add nothing."""
        cells, of_row = np.unique(stratum * size + codes, return_inverse=True)
        terms = log_rising(prior, np.bincount(of_row, segments.weights))
        return np.bincount(cells // size, terms, segments.size)

    pairs, joint = np.unique(x * height + y, return_inverse=True)
    counts = segments.total(len(x))
    dependent = rise(joint, max(len(pairs), 1), alpha) + log_rising(alpha * width * height, counts)
    each = dependent - rise(x, width, alpha * height) - rise(y, height, alpha * width)
    table = pd.DataFrame({"count": counts, "log_bayes_factor": each}, index=group_index(strata or ("all",)))
    return Independence(float(each.sum()), table)


type _Coded = tuple[IntArray, int]


def _read(named: dict[str, Any], missing: str) -> tuple[_Coded, _Coded, Segments, Labels | None]:
    columns = {name: read_column(name, named[name], labels=True) for name in "xy"}
    try:
        table = Table(columns, named["weights"], named["given"], missing)
        for name in columns:
            codes, _ = factorize(table.column(name))
            table.refuse(name, codes < 0, "a label", codes < 0)
            table.keep(name, codes)
        rows = table.rows()
    except ValueError as error:  # the strata are read as groups
        if "`by`" in str(error):
            raise ValueError(str(error).replace("`by`", "`given`")) from None
        raise

    def compact(name: str) -> _Coded:
        """The categories are those of a categorical type, or else those of the rows that are left."""
        if columns[name].declared:
            return rows[name].astype(np.int64), max(len(columns[name].levels or ()), 1)
        codes, labels = factorize(read_column(name, rows[name]))
        return codes, max(len(labels), 1)

    index = np.zeros(len(rows), dtype=np.int64) if rows.groups is None else rows.segments.index
    return compact("x"), compact("y"), Segments(index, max(rows.segments.size, 1), rows.segments.weights), rows.groups
