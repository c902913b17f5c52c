"""The laws that a decision is about: one quantity, in each of several groups."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugate.data import Labels, element_labels
from conjugate.data.labels import listed
from conjugate.distributions import Elementwise, Mixture
from conjugate.families import Family

if TYPE_CHECKING:
    import pandas as pd

type Groups = Family | Mapping[Hashable, Family]


def read_arms(posterior: Groups, variable: str | None) -> tuple[Labels, Elementwise]:
    """The labels of the groups, and the vector of their independent marginals of `variable`."""
    if isinstance(posterior, Family) and posterior.groups:
        return posterior.groups, _marginal(posterior, variable)
    if not (isinstance(posterior, Mapping) and posterior):
        raise ValueError(
            "`posterior` must have groups: pass `by=` to `update`, or give a mapping from label to posterior."
        )
    for label, arm in posterior.items():
        if not isinstance(arm, Family) or arm.groups is not None:
            raise ValueError(f"`posterior[{label!r}]` must be a prior or posterior without groups.")
    return tuple(posterior), _stacked([_marginal(arm, variable) for arm in posterior.values()])


def group_index(labels: Labels) -> "pd.Index":
    """The index of a table of groups, with a level for each of several `by` columns."""
    import pandas as pd

    return pd.Index(list(labels), name=None if isinstance(labels[0], tuple) else "group")


def _marginal(posterior: Family, variable: str | None) -> Elementwise:
    variable = next(iter(posterior.variables)) if variable is None else variable
    if posterior.variables.get(variable) == ():
        return posterior[variable]
    coords, known = posterior.coords, []
    for name, dims in posterior.variables.items():
        known += (labels := element_labels(name, [coords[dim] for dim in dims]))
        if variable in labels:
            at = np.unravel_index(labels.index(variable), [len(coords[dim]) for dim in dims])
            return posterior[name][..., *at]
    raise ValueError(f"`variable` must name one number in each group, out of {listed(known)}.")


def _stacked(laws: Sequence[Any]) -> Any:
    first = laws[0]
    sizes = {len(law.components) if isinstance(law, Mixture) else 1 for law in laws}
    if len(sizes) > 1 or any(type(law) is not type(first) for law in laws):
        raise ValueError("The members of `posterior` must be of one family.")
    if isinstance(first, Mixture):
        parts = zip(*(law.components for law in laws), strict=True)
        return Mixture(np.stack([law.log_weights for law in laws]), tuple(map(_stacked, parts)))
    return type(first)(**{name: np.stack([getattr(law, name) for law in laws]) for name in first.parameters()})
