"""The same data under several priors: Bayes factors, and a table of sensitivity."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugate.data.chunks import is_chunked
from conjugate.families import Family, Reduced
from conjugate.families.selection import named_priors

from .same_data import same_data

if TYPE_CHECKING:
    import pandas as pd


def bayes_factor(a: Any, b: Any, log: bool = False) -> float:
    """How many times likelier the data are under `a` than under `b`.

    Parameters
    ----------
    a, b : posteriors, or results of `solve`
        Both from the same data, under proper priors. One may group the rows that the other pools, and two
        regressions may have different predictors.
    log : bool
        Whether to give the natural log, which does not overflow.

    Examples
    --------
    >>> from conjugate.families import BetaBernoulli, DiscreteBernoulli
    >>> any_coin, fair = (prior.update(9, trials=10) for prior in (BetaBernoulli(), DiscreteBernoulli([0.5])))
    >>> round(bayes_factor(any_coin, fair), 3)
    9.309
    """
    for name, side in (("a", a), ("b", b)):
        if not hasattr(type(side), "log_evidence"):
            raise ValueError(f"`{name}` must be a posterior or a solution; got {type(side).__name__}.")
    difference = float(a.log_evidence - b.log_evidence)
    if not same_data(a, b):
        raise ValueError(
            "`a` and `b` must have seen the same data, in the same form (rows or counts), and their statistics do "
            "not show that. The evidence of different data cannot be compared."
        )
    return difference if log else odds(difference)


def odds(log_odds: float) -> float:
    """exp, which is inf beyond float64."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_odds))


def sensitivity(
    priors: Mapping[Hashable, Family] | Sequence[Family],
    x: Any = None,
    /,
    ci_prob: float | None = None,
    **arguments: Any,
) -> "pd.DataFrame":
    """The summary and the evidence of the same data under each of several priors.

    Parameters
    ----------
    priors : mapping from name to prior, or a list
    x, **arguments
        As `update` takes them. Or `x` is a posterior, whose data are used again by priors of its family.
    ci_prob : float, optional
        As in `summary`.

    Returns
    -------
    pandas.DataFrame
        Indexed by prior and variable. `log_evidence` is NaN under an improper prior.

    Examples
    --------
    >>> from conjugate.families import BetaBernoulli
    >>> table = sensitivity({"flat": BetaBernoulli(1, 1), "firm": BetaBernoulli(45, 45)}, 8, trials=10)
    >>> table["mean"].round(2).to_dict()
    {('flat', 'theta'): 0.75, ('firm', 'theta'): 0.53}
    """
    import pandas as pd

    named, tables = named_priors("priors", priors), {}
    if is_chunked({"x": x, **arguments}):
        raise ValueError("Chunks can be read only once: update one prior with them, and pass that posterior.")
    for name, prior in named.items():
        post = prior.absorb(_data_of(x, prior, arguments) if isinstance(x, Family) else prior.reduce(x, **arguments))
        evidence = np.sum(post.log_evidence_by_group) if post.proper else np.nan
        tables[name] = post.summary(ci_prob).assign(log_evidence=evidence)
    return pd.concat(tables.values(), keys=pd.Index(list(tables), tupleize_cols=False), names=["prior", "variable"])


def _data_of(posterior: Family, prior: Family, arguments: Mapping[str, Any]) -> Reduced:
    if arguments or posterior.data is None or posterior.prior.data is not None:
        raise ValueError(
            "A posterior as `x` must come without further data, and have seen only pooled or only grouped rows."
        )
    widths = [
        [len(side.coords[dim]) for dims in side.variables.values() for dim in dims] for side in (posterior, prior)
    ]
    if prior.variables != posterior.variables or widths[0] != widths[1]:
        raise ValueError(f"`priors` must have the variables and sizes of the posterior; {prior!r} does not.")
    return posterior.data
