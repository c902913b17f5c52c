"""What is known of the total mass of a model's priors."""

from collections.abc import Iterable

from conjugate.graph import ops
from conjugate.graph.snapshot import Site


def is_proper(sites: Iterable[Site]) -> bool:
    """A flat prior, a Potential or a transform such as `ordered` leaves the prior's total mass unknown."""
    return all(not site.parents if site.op is None else site.keeps_its_prior and not is_flat(site) for site in sites)


def is_flat(site: Site) -> bool:
    return isinstance(site.op, ops.FlatRV | ops.HalfFlatRV)
