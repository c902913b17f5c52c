"""Quantities whose distribution is known if a sampler's draws are right, in wholly and partly conjugate models."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm

from conjugate.distributions import Elementwise
from conjugate.graph.expressions import Expressions
from conjugate.numerics import Array

from .analysis import Analysis, analyse


class Pivot(NamedTuple):
    """`values` (draws by labels) follow `distribution`, which broadcasts against them."""

    variable: str
    description: str
    labels: list[str]
    distribution: Elementwise
    values: Array


def pivots(model: pm.Model | Analysis, draws: Mapping[str, Array]) -> list[Pivot]:
    """Each conjugate variable against its exact conditional, given the other values of the same draw."""
    analysis = analyse(model)
    if (plan := analysis.plan) is None:
        return []
    point = {site: np.asarray(draws[site.name], site.value.dtype) for site in plan.sites if site.free}
    found = []
    for block in plan.candidates:
        with np.errstate(all="ignore"):
            conditional = block.given(Expressions(block.atoms, list(point)).flat(point))
            for site, description, distribution, values, elements in conditional.residuals(point):
                labels = analysis.frame.labels(site.name, site.shape)
                labels = labels if elements is None else [labels[i] for i in elements]
                found += [Pivot(site.name, description, labels, distribution, values)] if labels else []
    return found
