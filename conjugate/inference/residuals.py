"""Quantities whose law is known if a sampler's draws are right, in wholly and partly conjugate models."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conjugate.distributions import Elementwise
from conjugate.graph.snapshot import Refusal, Snapshot
from conjugate.numerics import Array

from .batches import Expressions
from .datatree import Frame
from .plan import make_plan


class Pivot(NamedTuple):
    """`values` (draws by labels) follow `law`, which broadcasts against them."""

    variable: str
    description: str
    labels: list[str]
    law: Elementwise
    values: Array


def pivots(model: Any, draws: Mapping[str, Array]) -> list[Pivot]:
    """Each conjugate variable against its exact conditional, given the other values of the same draw."""
    try:
        plan = make_plan(Snapshot(model))
    except Refusal:
        return []
    frame = Frame(model)
    point = {site: np.asarray(draws[site.name], site.value.dtype) for site in plan.sites if site.free}
    found = []
    for block in plan.candidates:
        with np.errstate(all="ignore"):
            conditional = block.given(Expressions(block.atoms, list(point)).flat(point))
            for site, description, law, values, elements in conditional.residuals(point):
                labels = frame.labels(site.name, site.shape)
                labels = labels if elements is None else [labels[i] for i in elements]
                found += [Pivot(site.name, description, labels, law, values)] if labels else []
    return found
