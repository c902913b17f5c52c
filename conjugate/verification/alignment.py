"""Draws from anywhere, put into the model's own order of dimensions and labels."""

import os
from collections.abc import Hashable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

FEWEST_DRAWS = 4  # per chain: each half needs a variance
_SAMPLE_DIMS = ("chain", "draw")


def align(model: pm.Model, source: Any) -> xr.DataTree:
    """`source` with every free variable in its posterior group, shaped (chain, draw, *the model's dims)."""
    if isinstance(source, str | os.PathLike):
        source = _read(Path(source))
    given = _variables(source)
    if missing := [variable.name for variable in model.free_RVs if variable.name not in given]:
        raise ValueError(f"idata has no draws of {_some(missing)}; it holds {_some(list(given)) or 'nothing'}")

    shapes = model.eval_rv_shapes()
    arrays = {v.name: _aligned(model, v, given[v.name], tuple(map(int, shapes[v.name]))) for v in model.free_RVs}
    first, *others = arrays.values()
    for other in others:
        if other.shape[:2] != first.shape[:2]:
            raise ValueError(
                f"idata has (chains, draws) = {first.shape[:2]} for {first.name!r} but {other.shape[:2]} "
                f"for {other.name!r}; expected the same for every variable"
            )
    if first.shape[1] < FEWEST_DRAWS:
        raise ValueError(
            f"idata has {first.shape[0]} chains of {first.shape[1]} draws of {first.name!r}; expected at "
            f"least {FEWEST_DRAWS} draws per chain"
        )
    posterior = xr.Dataset(arrays, {dim: np.arange(first.sizes[dim]) for dim in _SAMPLE_DIMS})
    if not isinstance(source, xr.DataTree) or "posterior" not in source.children:
        return xr.DataTree.from_dict({"posterior": posterior})
    groups = {name: group.to_dataset() for name, group in source.children.items()}
    posterior.attrs = groups["posterior"].attrs
    return xr.DataTree.from_dict(groups | {"posterior": posterior})


def _read(path: Path) -> Any:
    if not path.is_file():
        raise ValueError(f"idata: no file {str(path)!r}; expected a netCDF or .npz file of draws")
    if path.suffix != ".npz" and not (find_spec("h5netcdf") or find_spec("netCDF4")):
        raise ValueError(
            "idata: reading netCDF needs an extra. In a clone of the project, run: pip install '.[netcdf]'"
        )
    try:
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                return dict(arrays)
        return xr.load_datatree(path)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise ValueError(f"idata: {str(path)!r} is not a readable netCDF or .npz file") from error


def _variables(source: Any) -> Mapping[Any, Any]:
    """The posterior group of `source` if it has one, else `source` itself."""
    if isinstance(source, xr.DataTree):
        if "posterior" not in source.children and not source.data_vars:
            raise ValueError(f"idata has no posterior group, only {_some(list(source.children)) or 'none'}")
        source = source.children.get("posterior", source).to_dataset()
    if not isinstance(source, Mapping):
        raise ValueError(
            f"idata is a {type(source).__name__}; expected a DataTree, a Dataset, a dict of arrays, or the "
            "path of a netCDF or .npz file"
        )
    if isinstance(source, xr.Dataset):
        return source.data_vars
    return _variables(source["posterior"]) if isinstance(source.get("posterior"), Mapping) else source


def _aligned(model: pm.Model, variable: Any, given: Any, shape: tuple[int, ...]) -> xr.DataArray:
    name = variable.name
    named = model.named_vars_to_dims.get(name) or [None] * len(shape)
    dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
    array = _with_sample_dims(name, given, shape)

    # Dimensions go by name where the names are the model's, and by position otherwise.
    foreign = iter([dim for dim in array.dims[2:] if dim not in dims])
    if array.ndim == 2 + len(dims) == 2 + len(set(dims)):
        array = array.transpose(*_SAMPLE_DIMS, *[dim if dim in array.dims else next(foreign) for dim in dims])
    if array.shape[2:] != shape:
        raise ValueError(f"idata: a draw of {name!r} has shape {array.shape[2:]}; expected {shape}")

    values, coords = _numbers(name, array, discrete=variable.dtype in pm.vartypes.discrete_types), {}
    for axis, dim in enumerate(dims, start=2):
        labels = model.coords.get(dim)
        if labels is not None:
            coords[dim] = pd.Index(labels, tupleize_cols=False)
        if (order := _order(name, array, array.dims[axis], dim, coords.get(dim))) is not None:
            values = values.take(order, axis=axis)
    # xarray cannot hold one dimension twice, as a covariance with dims (x, x) would need.
    unique = [dim if dim not in dims[:axis] else f"{dim}_{axis}" for axis, dim in enumerate(dims)]
    return xr.DataArray(values, coords, (*_SAMPLE_DIMS, *unique), name)


def _with_sample_dims(name: str, given: Any, shape: tuple[int, ...]) -> xr.DataArray:
    if isinstance(given, xr.DataArray):
        if "sample" in given.dims:
            stacked = isinstance(given.indexes.get("sample"), pd.MultiIndex)
            given = given.unstack("sample") if stacked else given.rename(sample="draw")
        if "draw" not in given.dims:
            raise ValueError(f"idata: {name!r} has dimensions {given.dims}; expected 'chain' and 'draw'")
        labelled: xr.DataArray = given if "chain" in given.dims else given.expand_dims("chain")
        return labelled.transpose(*_SAMPLE_DIMS, ...)

    values = np.ma.filled(given.astype(float), np.nan) if np.ma.isMaskedArray(given) else np.asarray(given)
    full = values[None] if values.ndim == len(shape) + 1 else values
    # More chains than draws is what swapped axes look like, and those would hide the autocorrelation.
    if full.ndim < 2 or full.shape[2:] != shape or full.shape[0] > max(full.shape[1], FEWEST_DRAWS):
        core = "".join(f", {length}" for length in shape)
        raise ValueError(
            f"idata: {name!r} has shape {values.shape}; expected (chains, draws{core}) with no more chains "
            f"than draws, or (draws{core or ','})"
        )
    return xr.DataArray(full, dims=(*_SAMPLE_DIMS, *[f"axis_{axis}" for axis in range(len(shape))]))


def _numbers(name: str, array: xr.DataArray, discrete: bool) -> np.ndarray:
    values = array.to_numpy()
    if values.dtype.kind not in "biuf":
        raise ValueError(f"idata: {name!r} has dtype {values.dtype}; expected real numbers")
    bad = ~np.isfinite(values)
    if discrete and values.dtype.kind == "f":
        bad |= values != np.round(values)
    if bad.any():
        chain, draw, *_ = where = np.unravel_index(bad.argmax(), bad.shape)
        shown = "NaN" if np.isnan(values[where]) else values[where]
        raise ValueError(
            f"idata: {name!r} is {shown} at chain {chain}, draw {draw}; expected "
            f"{'whole' if discrete else 'finite'} numbers"
        )
    if discrete:
        return values.astype(np.int64)
    return values if values.dtype.kind == "f" else values.astype(float)


def _order(name: str, array: xr.DataArray, theirs: Hashable, ours: str, labels: pd.Index | None) -> Any:
    """Where each of the model's labels stands in the draws; None if they are to be taken as they come."""
    if theirs not in array.indexes:
        return None
    found = array.indexes[theirs].to_flat_index()
    counts = found.dtype.kind in "iu" and found.is_unique and np.ptp(found) == len(found) - 1
    counts = counts and found.min() in (0, 1)
    by_count = np.argsort(found) if counts and not found.is_monotonic_increasing else None
    if labels is None or (counts and theirs != ours):
        return by_count
    # Files do not keep the types of labels, so their text is compared as well.
    for have, want in ((found, labels), (found.astype(str), labels.astype(str))):
        if have.equals(want):
            return None
        if have.is_unique and want.is_unique and (order := have.get_indexer(want)).min() >= 0:
            return order
    if counts:
        return by_count
    raise ValueError(
        f"idata: {name!r} has the labels {_some(list(found))} along {theirs!r}; expected the model's: "
        f"{_some(list(labels))}"
    )


def _some(items: list[Any]) -> str:
    return ", ".join(repr(str(item)) for item in items[:8]) + (", ..." if len(items) > 8 else "")
