"""The marginals of the groups, for `conjugate fit`."""

from conjugate.data import Labels
from conjugate.distributions import Elementwise
from conjugate.families import Family

from .reading import read_quantity


def read_arms(posterior: Family, variable: str | None) -> tuple[Labels, Elementwise]:
    quantity = read_quantity(posterior, variable)
    assert quantity.marginals is not None
    return quantity.labels, quantity.marginals
