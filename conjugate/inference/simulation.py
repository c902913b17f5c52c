"""Rough draws from a prior, as places from which to search for mass. No result rests on their being exact."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort

from conjugate.graph import ops
from conjugate.graph.evaluation import perform, value_of
from conjugate.graph.expressions import Point
from conjugate.graph.ops import Variable
from conjugate.graph.snapshot import Site
from conjugate.numerics import Array

_PARENT_VALUES = 4  # a site with parents is drawn given this many of their values


def draw_prior(site: Site, parents: Point, count: int, rng: np.random.Generator) -> Array | None:
    """`count` values of a site given some of its parents' values, or None if it cannot be drawn from."""
    if not site.parents <= parents.keys():
        return None
    groups = min(_PARENT_VALUES, count) if site.parents else 1
    try:
        many = ops.distributions.shape_utils.change_dist_size(site.distribution, (-(-count // groups),), expand=True)
        draws = [_run([many], {p.value: parents[p][i] for p in site.parents}, rng)[0] for i in range(groups)]
        return np.concatenate(draws, dtype=float)[:count].reshape(count, *site.shape)
    except Exception:  # flat priors, loops, users' own functions and extreme parents all fail in their own ways
        return None


def _run(outputs: Sequence[Variable], values: dict[Variable, Any], rng: np.random.Generator) -> list[Any]:
    for node in toposort(outputs, blockers=values):
        op, arguments = node.op, [values[v] if v in values else value_of(v) for v in node.inputs]
        if isinstance(op, ops.RandomVariable):
            _, size, *parameters = arguments
            results = [None, np.asarray(op.rng_fn(rng, *parameters, None if size is None else tuple(size)))]
        elif isinstance(op, ops.OpFromGraph):
            results = _run(op.inner_outputs, dict(zip(op.inner_inputs, arguments, strict=True)), rng)
        elif isinstance(op, ops.HasInnerGraph):
            raise NotImplementedError("a loop would have to be compiled")
        else:
            results = perform(node, arguments)
        values.update(zip(node.outputs, results, strict=True))
    return [values[v] if v in values else value_of(v) for v in outputs]
