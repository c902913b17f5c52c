"""`fit_prior`: reads the arguments, scores the candidates and returns the best."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from conjugate.beliefs import Reduced
from conjugate.data import Rows
from conjugate.data.chunks import is_chunked, with_columns
from conjugate.data.parameters import scalar
from conjugate.data.rules import INNER_PROBABILITY, Rule
from conjugate.errors import ImproperError, InputError, NoClosedFormError, NoUniqueModeError
from conjugate.numerics import Array, Seed, Segments

from ..base import Family
from .candidates import read_candidates, reader
from .evidence import maximiser
from .folds import MOST_FOLDS, Split, given_splits, random_splits
from .ladders import ladder, strengths
from .runaway import runaway

if TYPE_CHECKING:
    import pandas as pd

type Priors = Mapping[Hashable, Family]

_FACTORS = (0.01, 0.1, 0.5, 1.0, 2.0, 10.0, 100.0)
_FOLDS = Rule(f"a whole number from 2 to {MOST_FOLDS}, or a label for each row", 2, MOST_FOLDS, whole=True)


def fit_prior(
    family: type[Family],
    x: Any = None,
    /,
    *,
    method: Literal["evidence", "cv"] = "evidence",
    candidates: Any = None,
    folds: Any = None,
    holdout: Any = None,
    score: Literal["predictive", "map"] = "predictive",
    random_seed: Seed = 0,
    **arguments: Any,
) -> Any:
    """The prior of a family that the data choose, with the table of scores as its `scores`.

    Parameters
    ----------
    x, **arguments
        As `update` takes them. When the evidence is maximised without `by`, each row is a group.
    method : {"evidence", "cv"}
        The highest evidence, summed over groups; or the highest probability of held-out data.
    candidates : list or mapping of priors, or a grid, optional
        A grid lists values for each argument of the constructor. Without candidates the evidence of a Beta,
        Dirichlet, Gamma or scalar Normal prior is maximised exactly; otherwise a ladder of strengths is scored.
    folds : int or array_like, optional
        The number of random folds, 5 by default; or the fold of each row.
    holdout : float or array_like, optional
        Instead of folds: the share to hold out, or True for each held-out row.
    score : {"predictive", "map"}
        Whether held-out data are scored by the exact predictive, or with the MAP plugged in.
    random_seed : int
        For the folds.

    Raises
    ------
    RunawayPriorError
        If the optimum lies at infinite or zero concentration.

    Examples
    --------
    >>> from conjugate.families import BetaBernoulli
    >>> prior = BetaBernoulli.fit_prior([1, 9, 4, 14, 6], trials=20, by=list("abcde"))
    >>> round(prior.alpha, 1), round(prior.beta, 1)
    (1.6, 3.2)
    """
    if method not in ("evidence", "cv"):
        raise InputError(f'`method` must be "evidence" or "cv"; got {method!r}.')
    if score not in ("predictive", "map"):
        raise InputError(f'`score` must be "predictive" or "map"; got {score!r}.')
    if method == "evidence" and (folds is not None or holdout is not None or score != "predictive"):
        raise InputError('`folds`, `holdout` and `score` need method="cv".')
    if folds is not None and holdout is not None:
        raise InputError("Give `folds` or `holdout`, not both.")
    given = None if candidates is None else read_candidates(family, candidates)
    first = None if given is None else next(iter(given.values()))
    arguments = {(first or family).data_argument: x, **arguments}
    first = first or reader(family, arguments)
    if method == "evidence" and given is not None:
        return _best(given, "log_evidence", _evidence(given, first._reduce(arguments)))
    if method == "evidence" and (fit := maximiser(family)) is not None:
        data = _groups(first, arguments)
        scaled = fit(data)
        nearby: Priors = {factor: family(**scaled(factor)) for factor in _FACTORS}
        return _with_scores(nearby[1.0], partial(_profile_table, nearby, data))
    if is_chunked(arguments):
        raise InputError("This choice needs all rows at once, not chunks.")
    columns = with_columns({**arguments, "folds": folds, "holdout": holdout})
    folds, holdout = columns.pop("folds"), columns.pop("holdout")
    rows = first.read(**columns)
    steps = strengths(rows, first.statistic(rows))

    def priors_from(seen: Rows) -> Priors:
        return given or dict(zip(steps, map(ladder(first, seen, score == "map"), steps), strict=True))

    priors = priors_from(rows)
    if method == "evidence":
        return _best(priors, "log_evidence", _evidence(priors, _reduced(first, rows)), on_ladder=True)
    splits = _splits(first, columns, rows, folds, holdout, np.random.default_rng(random_seed))
    scores = _held_out(first, priors_from, splits, score)
    return _best(priors, f"log_{score}", scores, on_ladder=given is None)


def _groups(prior: Family, arguments: Mapping[str, Any]) -> Reduced:
    """The statistic of each group; without `by`, each row is a group."""
    if arguments.get("by") is not None:
        return prior._reduce(arguments)
    if is_chunked(arguments) or arguments.get("weights") is not None:
        raise InputError("`by` is needed with `weights` or with chunks: the evidence compares groups.")
    rows = prior.read(**with_columns(arguments))
    each = replace(rows, segments=Segments(np.arange(len(rows)), len(rows)), groups=tuple(range(len(rows))))
    return _reduced(prior, each)


def _reduced(prior: Family, rows: Rows) -> Reduced:
    return Reduced(prior.statistic(rows), rows.groups, rows.labels, rows.count)


def _splits(
    prior: Family, columns: dict[str, Any], rows: Rows, folds: Any, holdout: Any, rng: np.random.Generator
) -> Iterator[Split]:
    name, marks = ("folds", 5 if folds is None else folds) if holdout is None else ("holdout", holdout)
    if np.isscalar(marks):
        if holdout is not None:
            return random_splits(rows, np.array([scalar(name, marks, INNER_PROBABILITY)]), rng)
        count = int(scalar(name, marks, _FOLDS))
        return random_splits(rows, np.full(count, 1 / count), rng)
    try:  # read as groups, the marks are lined up with the rows, and dropped with them
        marked = prior.read(**columns | {"by": marks})
    except ValueError as error:
        raise InputError(str(error).replace("`by`", f"`{name}`")) from None
    labels = marked.groups or ()
    if len(marked) != len(rows):
        raise InputError(f"`{name}` and `by` must have no missing labels.")
    if holdout is not None and labels != (False, True):
        raise InputError("`holdout` must be a share, or True for some rows and False for the others.")
    scalar(name, len(labels), _FOLDS)
    return given_splits(rows, marked.segments.index, range(len(labels)) if holdout is None else [1])


def _evidence(priors: Priors, data: Reduced) -> Array:
    return np.array([prior.absorb(data).log_evidence for prior in priors.values()])


def _held_out(first: Family, priors_from: Callable[[Rows], Priors], splits: Iterator[Split], score: str) -> Array:
    """The log probability of each held-out part given the rest, summed. No prior has seen the held-out rows."""
    totals: Array = 0.0
    held_any = False
    for train, test in splits:
        seen, unseen = _reduced(first, train), first.statistic(test)
        held_any |= len(test) > 0
        totals += np.array([_log_score(prior, seen, unseen, score) for prior in priors_from(train).values()])
    if not held_any:
        raise InputError("There are too few rows to hold any out.")
    return totals


def _log_score(prior: Family, seen: Reduced, unseen: Any, score: str) -> float:
    try:
        post = prior.absorb(seen)
        with np.errstate(divide="ignore", invalid="ignore"):
            if score == "map":
                return float(np.sum(post._log_likelihood(unseen, *map(np.asarray, post.map().values()))))
            return float(np.sum(post._log_evidence(post.law, unseen)))
    except (NoUniqueModeError, ImproperError):
        return np.nan
    except ValueError as error:
        if isinstance(error, NoClosedFormError) or "impossible" not in str(error):
            raise
        return -np.inf


def _best(priors: Priors, column: str, scores: Array, on_ladder: bool = False) -> Family:
    if not np.isfinite(scores).any():
        raise InputError(
            "No candidate gives the held-out rows a probability above 0: each rules some out, or has no unique MAP "
            "or no proper posterior on some fold."
        )
    table = partial(_table, priors, "strength" if on_ladder else "candidate", column, scores)
    best = int(np.nanargmax(scores))
    if on_ladder:
        level = scores >= scores[best] - 1e-11 * (1 + abs(scores[best]))
        if level.all():
            raise InputError("Every strength scores the same: the data are too few to choose a prior.")
        if level[0] or level[-1]:
            raise runaway("zero" if level[0] else "infinite", score="score", scores=table())
    return _with_scores(list(priors.values())[best], table)


def _with_scores(prior: Family, table: Callable[[], "pd.DataFrame"]) -> Family:
    chosen = copy(prior)
    vars(chosen)["_scores"] = table
    return chosen


def _profile_table(priors: Priors, data: Reduced) -> "pd.DataFrame":
    return _table(priors, "times_best_strength", "log_evidence", _evidence(priors, data))


def _table(priors: Priors, index: str, column: str, scores: Array) -> "pd.DataFrame":
    import pandas as pd

    names = pd.Index(list(priors), name=index, tupleize_cols=False)
    table = pd.DataFrame([prior.hyperparameters for prior in priors.values()], index=names)
    return table.assign(**{column: scores}, chosen=np.arange(len(scores)) == np.nanargmax(scores))
