"""Priors to choose among: reading the user's, and finding one that can read the data."""

import math
from collections.abc import Hashable, Mapping
from itertools import product
from typing import Any

import numpy as np

from conjugate.data.chunks import is_chunked, with_columns
from conjugate.data.columns import read_column
from conjugate.data.labels import factorize
from conjugate.data.parameters import labelled
from conjugate.errors import InputError

from ..base import Family
from ..beta import BetaPrior
from ..dirichlet import DirichletMultinomial
from ..gamma import GammaPrior
from ..multivariate import NormalInverseWishart
from ..normal import NormalInverseGamma, NormalNormal
from ..regression import Linear, LinearRegression

MOST_CANDIDATES = 10_000
_SCALAR_PRIORS = {BetaPrior: (1, 1), GammaPrior: (1, 1), NormalNormal: (0, 1), NormalInverseGamma: (0, 1, 1, 1)}


def named_priors(argument: str, priors: Any) -> dict[Hashable, Family]:
    """A mapping from name to prior, or a list of priors, which are then named by their text."""
    if not isinstance(priors, Mapping | list | tuple) or not priors:
        raise InputError(f"`{argument}` must be a list of priors, or a mapping from name to prior.")
    named = dict(priors) if isinstance(priors, Mapping) else dict(enumerate(priors))
    for name, prior in named.items():
        if not isinstance(prior, Family) or prior.data is not None:
            raise InputError(f"`{argument}[{name!r}]` must be a prior, without data; got {prior!r}.")
    texts = [repr(prior) for prior in named.values()]
    if isinstance(priors, Mapping) or len(set(texts)) < len(texts):
        return named
    return dict(zip(texts, named.values(), strict=True))


def read_candidates(family: Any, candidates: Any) -> dict[Hashable, Family]:
    """Priors, or a grid: a list of values for each argument of the constructor."""
    if isinstance(candidates, Mapping) and candidates and not isinstance(next(iter(candidates.values())), Family):
        axes: list[Any] = [
            values if np.iterable(values) and not isinstance(values, Mapping) else [values]
            for values in candidates.values()
        ]
        if math.prod(map(len, axes)) > MOST_CANDIDATES:
            raise InputError(f"The grid of `candidates` is beyond the limit of {MOST_CANDIDATES:,} priors.")
        try:
            candidates = [family(**dict(zip(candidates, point, strict=True))) for point in product(*axes)]
        except TypeError as error:
            raise InputError(f"`candidates` must list values for the arguments of {family.__name__}: {error}") from None
    named = named_priors("candidates", candidates)
    first = next(iter(named.values()))
    for name, prior in named.items():
        if not isinstance(prior, family) or prior.coords != first.coords:
            raise InputError(f"`candidates` must be {family.__name__} priors of the same labels; {name!r} is not.")
    return named


def reader(family: Any, arguments: Mapping[str, Any]) -> Family:
    """Any prior of the family that can read these data."""
    for kind, hyperparameters in _SCALAR_PRIORS.items():
        if issubclass(family, kind):
            return family(*hyperparameters)  # type: ignore[no-any-return]
    if not issubclass(family, DirichletMultinomial | NormalInverseWishart | Linear):
        raise InputError(f"`candidates` is needed: the data cannot tell the known parts of a {family.__name__}.")
    if is_chunked(arguments):
        raise InputError("`candidates` is needed with chunks, since the first may not show every label.")
    columns = with_columns(arguments)
    if family is DirichletMultinomial and columns.get("counts") is None:
        _, labels = factorize(read_column("x", columns["x"], labels=True))
        return DirichletMultinomial.uniform(len(labels) if labels == tuple(range(len(labels))) else labels)
    name = "counts" if family is DirichletMultinomial else "X"
    if columns.get(name) is None:
        raise InputError(f"`{name}` is needed.")
    matrix = labelled(name, columns[name]).values
    if family is DirichletMultinomial:
        return DirichletMultinomial.uniform(matrix.shape[-1])
    width = matrix.shape[1] if matrix.ndim > 1 else 1
    rest = (1, width, 1) if family is NormalInverseWishart else (1, 1, 1) if family is LinearRegression else (1,)
    return family(np.zeros(width), *rest)  # type: ignore[no-any-return]
