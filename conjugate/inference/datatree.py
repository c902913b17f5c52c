"""Put a model's labels on draws, as `pm.sample` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from conjugate import data
from conjugate.graph import ops


class Frame:
    """The dims, coords and data of a model as it is now."""

    def __init__(self, model: Any) -> None:
        self._coords, self._dims = ops.coords_and_dims_for_inferencedata(model)
        self._data = {
            "observed_data": ops.find_observations(model),
            "constant_data": ops.find_constants(model),
        }

    def labels(self, name: str, shape: tuple[int, ...]) -> list[str]:
        """ArviZ's label for each element, such as `theta[a]`."""
        dims = self._dims.get(name, [None] * len(shape))
        axes = [self._coords.get(dim, range(length)) for dim, length in zip(dims, shape, strict=True)]
        return data.element_labels(name, axes)

    def aligned(self, draws: xr.DataArray) -> Any:
        """Chains by draws by the variable's own axes, in the model's order of labels."""
        dims = [dim for dim in self._dims.get(str(draws.name), ()) if dim in draws.dims]
        for dim in dims:
            if dim in self._coords and dim in draws.coords and not np.array_equal(draws[dim], self._coords[dim]):
                draws = draws.reindex({dim: self._coords[dim]})
        return draws.transpose("chain", "draw", *(dims if len(dims) == draws.ndim - 2 else [...])).to_numpy()

    def datatree(
        self,
        draws: Mapping[str, Any],
        chains: int,
        attrs: Mapping[str, Any],
        sampled: xr.DataTree | None = None,
    ) -> xr.DataTree:
        """`draws` have the chains laid end to end. `sampled` is the MCMC run behind them, if there was one."""
        by_chain = {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in draws.items()}
        groups = {name: data.dataset(values, self._dims, self._coords, ()) for name, values in self._data.items()}
        if sampled is None:
            never = np.zeros(next(iter(by_chain.values())).shape[:2], bool)
            groups["sample_stats"] = data.dataset({"diverging": never}, {}, {})
            return data.datatree(by_chain, self._dims, self._coords, attrs, **groups)
        run = sampled["posterior"]
        if "sample_stats" in sampled.children:
            groups["sample_stats"] = sampled["sample_stats"].to_dataset()
        coords = self._coords | {dim: run[dim].values for dim in ("chain", "draw")}
        return data.datatree(
            by_chain,
            self._dims,
            coords,
            {str(key): value for key, value in run.attrs.items()} | dict(attrs),
            **groups,
        )
