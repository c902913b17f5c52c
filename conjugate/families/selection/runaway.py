"""The refusal when no prior of finite strength is best."""

from typing import Any

from conjugate.errors import ConjugateError

_MEANINGS = {
    "infinite": "the {0} keeps rising as the prior grows firmer, so the data vary no more than chance would make "
    "them. Pool any groups, by `update` without `by`, or choose a prior yourself",
    "zero": "the {0} keeps rising as the prior grows weaker. Choose a weak prior yourself",
}


class RunawayPriorError(ConjugateError):
    """The best prior lies at infinite or at zero concentration, so there is none to return.

    Attributes
    ----------
    limit : {"infinite", "zero"}
    scores : pandas.DataFrame or None
        The table of scores, if candidates were scored.
    """

    limit: str
    scores: Any = None


def runaway(limit: str, of: str = "", score: str = "evidence", scores: Any = None) -> RunawayPriorError:
    """The error for one limit; `of` says which concentration, where there are several."""
    error = RunawayPriorError(f"The optimum runs off to {limit} concentration{of}: {_MEANINGS[limit].format(score)}.")
    error.limit, error.scores = limit, scores
    return error
