"""League tables, with the uncertainty of each place."""

from typing import TYPE_CHECKING

import numpy as np

from conjugate.data import summary_table
from conjugate.distributions import DEFAULT_PROB, Elementwise, check_draws
from conjugate.numerics import IntArray, Seed

from .arms import Groups, group_index, read_arms

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_CELLS = 1 << 18


def rank(
    posterior: Groups,
    lower_is_better: bool = False,
    variable: str | None = None,
    ci_prob: float = DEFAULT_PROB,
    draws: int = 2000,
    random_seed: Seed = 0,
) -> "pd.DataFrame":
    """The groups from best to worst, with an interval for each one's value and for its true rank.

    Parameters
    ----------
    posterior, lower_is_better, variable
        As in `compare`.
    ci_prob : float
        The mass of both intervals.
    draws, random_seed
        True ranks are simulated. With 2,000 draws the mass in each tail is right to about 0.005.

    Returns
    -------
    pandas.DataFrame
        `rank`, the place of the posterior mean from 1; the exact `mean`, `sd` and interval; and the mean and
        interval of the true rank: `expected_rank`, `rank_lb` and `rank_ub`.

    Examples
    --------
    >>> from conjugate.families import GammaPoisson
    >>> post = GammaPoisson(2, 1).update([10, 90, 40], by=["a", "b", "c"])
    >>> rank(post)["rank_ub"].to_dict()
    {'b': 1, 'c': 2, 'a': 3}
    """
    labels, law = read_arms(posterior, variable)
    check_draws(draws, len(labels))
    sign = 1 if lower_is_better else -1
    table = summary_table({"": law}, {"": [""] * len(labels)}, ci_prob).set_axis(group_index(labels))
    places = _places(law, sign, draws, np.random.default_rng(random_seed))
    table["expected_rank"] = places.mean(1)
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    ends = np.quantile(places, tails, axis=1, method="inverted_cdf", overwrite_input=True)
    table["rank_lb"], table["rank_ub"] = ends.astype(int)
    order = sign * table["mean"] if np.isfinite(table["mean"]).all() else table["expected_rank"]
    table.insert(0, "rank", order.rank(method="min").astype(int))
    return table.sort_values("rank", kind="stable")


def _places(law: Elementwise, sign: int, draws: int, rng: np.random.Generator) -> IntArray:
    """The rank of each group (first axis) in each draw."""
    (count,) = law.shape
    places = np.empty((count, draws), dtype=np.min_scalar_type(count))
    step = max(1, _BLOCK_CELLS // count)
    for start in range(0, draws, step):
        values = sign * law.sample(min(step, draws - start), rng)
        order = np.argsort(values)
        ordered = np.take_along_axis(values, order, 1)
        if (ordered[:, 1:] == ordered[:, :-1]).any():
            order = np.lexsort((rng.random(values.shape), values))  # a tie must not favour the earlier label
        np.put_along_axis(places[:, start : start + step].T, order, np.arange(1, count + 1), 1)
    return places
