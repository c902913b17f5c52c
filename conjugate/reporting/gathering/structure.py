"""What a PyMC model's graph says: its definitions, its labels, and which variables go by group."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from conjugate.graph import evaluate, ops
from conjugate.graph.snapshot import Site, Snapshot
from conjugate.numerics import Array

type Draws = dict[str, Array]  # the first axis is the draw

# PyMC holds these by other parameters than users give, so a bare number would mislead.
_PARAMETERS = {
    "Gamma": ("shape", "scale"),
    "InverseGamma": ("shape", "scale"),
    "Exponential": ("scale",),
    "Normal": ("mu", "sigma"),
    "HalfNormal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "MultivariateNormal": ("mu", "cov"),
    "NegativeBinomial": ("n", "p"),
    "Bernoulli": ("p",),
}
_MOST_VALUES = 6


def observed_sites(snapshot: Snapshot) -> list[Site]:
    return [site for site in snapshot.sites if site.op is not None and not site.free and site.size]


def at(snapshot: Snapshot, draws: Draws, which: Any = slice(None)) -> dict[Any, Array]:
    """Some of the draws, as inputs of the snapshot's graph."""
    return {site.value: draws[site.name][which].astype(site.value.dtype, copy=False) for site in snapshot.free}


def axes(model: Any, name: str, shape: tuple[int, ...]) -> list[Sequence[Any]]:
    """The labels along each axis of a variable."""
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    found = [model.coords.get(dim) for dim in dims]
    return [
        labels if labels is not None and len(labels) == length else range(length)
        for labels, length in zip(found, shape, strict=True)
    ]


def definitions(snapshot: Snapshot) -> pd.DataFrame:
    """A row for each random variable, Deterministic and Potential."""
    names: dict[Any, str] = {value: name for name, value in snapshot.deterministics.items()}
    names |= {site.value: site.name for site in snapshot.free}

    def spelled(variable: Any) -> str:
        while isinstance(ops.operation(variable), ops.DimShuffle) and variable not in names:
            variable = variable.owner.inputs[0]
        if variable in names:
            return names[variable]
        return _constant(variable.data) if isinstance(variable, ops.Constant) else function_of(variable)

    def function_of(variable: Any) -> str:
        return f"f({', '.join(sorted(site.name for site in snapshot.sources(variable))) or '…'})"

    def law(site: Site) -> str:
        if not hasattr(site.op, "dist_params") or getattr(site.op, "ndims_params", None) is None:
            return f"{site.kind}({', '.join(sorted(parent.name for parent in site.parents)) or '…'})"
        parts = [spelled(parameter) for parameter in site.parameters]
        if len(keywords := _PARAMETERS.get(site.kind, ())) == len(parts):
            parts = [f"{keyword}={part}" for keyword, part in zip(keywords, parts, strict=True)]
        return f"{site.kind}({', '.join(parts)})"

    rows = {}
    for site in [*snapshot.free, *(site for site in snapshot.sites if not site.free)]:
        if site.op is None:
            rows[site.name] = ("potential", function_of(site.value), "")
        else:
            rows[site.name] = ("free" if site.free else "observed", law(site), _shape(site.shape))
    for name, value in snapshot.deterministics.items():
        rows[name] = ("derived", function_of(value), _shape(snapshot.shape(value)))
    return pd.DataFrame(list(rows.values()), list(rows), ["role", "definition", "shape"])


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" for length in shape) or "1"


def _constant(data: Any) -> str:
    values = np.squeeze(data)
    if values.ndim == 0:
        return f"{values:.6g}"
    if values.ndim == 1 and len(values) <= _MOST_VALUES:
        return f"[{', '.join(f'{value:.6g}' for value in values)}]"
    if values.size and (values == values.flat[0]).all():
        return f"⟨all {values.flat[0]:.6g}⟩"
    return f"⟨{_shape(values.shape)} numbers⟩"


def group_variables(snapshot: Snapshot, draws: Draws) -> list[str]:
    """The vectors with an element for each group: no observation depends on two of their elements.

    Two elements differ in some bit of their positions. So for each bit, moving the elements where it is set,
    and moving the others, must change the densities of different rows.
    """
    sites = observed_sites(snapshot)
    if not sites or any(site.op.ndim_supp for site in sites):
        return []
    densities = [pm.logp(site.distribution, site.value) for site in sites]
    expressions: Mapping[str, Any] = {site.name: site.value for site in snapshot.free} | snapshot.deterministics
    found = []
    for name, values in draws.items():
        if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind != "f":
            continue
        bits = np.arange(values.shape[1]) >> np.arange((values.shape[1] - 1).bit_length())[:, None] & 1
        moved = np.vstack([0 * bits[:1], bits, 1 - bits])
        points = at(snapshot, draws, np.zeros(len(moved), int))
        points[expressions[name]] = np.where(moved, values.max(0), values.min(0))
        logs = np.hstack([density.reshape(len(moved), -1) for density in evaluate(densities, points)])
        ones, zeros = np.split(logs[1:] != logs[0], 2)
        if np.isfinite(logs).all() and ones.any() and zeros.any() and not (ones & zeros).any():
            found.append(name)
    return found
