"""Complete draws of the remaining variables: the integrated ones, those without data, and the Deterministics."""

from collections.abc import Collection
from typing import Any

import numpy as np

from conjugate.distributions import check_draws
from conjugate.graph.expressions import Expressions, Point
from conjugate.graph.snapshot import Site
from conjugate.numerics.batches import batches, in_parallel

from .plan import Plan


def complete(
    plan: Plan,
    given: Point,
    draws: int,
    rng: np.random.Generator,
    wanted: Collection[str] | None = None,
    cores: int | None = None,
) -> dict[str, Any]:
    """Every wanted variable by name, with `draws` along the first axis. `given` holds the remaining ones."""
    snapshot = plan.snapshot
    free = [site for site in snapshot.free if wanted is None or site.name in wanted]
    derived = {name: v for name, v in snapshot.deterministics.items() if wanted is None or name in wanted}
    layout = {site.name: (site.shape, site.value.dtype) for site in free}
    layout |= {name: (snapshot.shape(variable), variable.dtype) for name, variable in derived.items()}
    width = sum(int(np.prod(shape)) for shape, _ in layout.values())
    check_draws(draws, width)
    results = {name: np.empty((draws, *shape), dtype) for name, (shape, dtype) in layout.items()}

    atoms = Expressions([atom for block in plan.blocks for atom in block.atoms], list(given))
    parameters = {site: Expressions(site.parameters, list(site.parents)) for site in plan.forward}
    deterministics = Expressions(list(derived.values()), snapshot.free)

    def fill(part: slice, rng: np.random.Generator) -> None:
        count = part.stop - part.start
        point = {site: values[part] for site, values in given.items()}
        values = atoms.flat(point)
        for block in plan.blocks:
            point |= block.given(values).draw(count, rng)
        for site in plan.forward:
            point[site] = _draw_forward(site, parameters[site](point), count, rng)
        for site in free:
            results[site.name][part] = point[site]
        computed = deterministics(point)
        for name, variable in derived.items():
            results[name][part] = computed[variable]

    cost = sum(block.cost if block.match.given else block.match.size for block in plan.blocks)
    parts = batches(draws, max(width, cost))
    # Not rng.spawn, which ignores how far the generator has advanced.
    streams = np.random.default_rng(rng.integers(2**63, size=2)).spawn(len(parts))
    in_parallel(fill, list(zip(parts, streams, strict=True)), cores)
    return results


def _draw_forward(site: Site, values: dict[Any, Any], count: int, rng: np.random.Generator) -> Any:
    op = site.op
    size = (count, *site.shape[: len(site.shape) - op.ndim_supp])
    parameters = [
        np.expand_dims(value := values[parameter], tuple(range(1, 1 + len(size) + core - value.ndim)))
        for parameter, core in zip(site.parameters, op.ndims_params, strict=True)
    ]
    return np.asarray(op.rng_fn(rng, *parameters, size), site.value.dtype)
