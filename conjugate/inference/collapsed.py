"""The smaller PyMC model that is left when the conjugate variables are integrated out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import graph_replace

from conjugate.graph import ops
from conjugate.graph.ops import Variable
from conjugate.structures.backends import PYTENSOR

from .datatree import Frame
from .plan import Plan
from .recovery import complete


class Collapsed:
    """A model with its conjugate variables integrated out.

    Attributes
    ----------
    model : pm.Model
        The remaining variables, with the marginal likelihood as the Potential `collapsed_likelihood`.
        Its density integrates to the original's. It holds the data as they were when it was made.
    """

    def __init__(self, original: Any, plan: Plan) -> None:
        self._plan, self._frame = plan, Frame(original)
        self.model = _smaller_model(original, plan)

    def __repr__(self) -> str:
        kept = [site.name for site in self._plan.remaining]
        gone = [site.name for site in self._plan.snapshot.free if site.name not in kept]
        return f"Collapsed(kept={kept}, integrated_out={gone})"

    def recover(self, idata: xr.DataTree, random_seed: Any = None, var_names: Any = None) -> xr.DataTree:
        """A new DataTree for the original model: each draw of `.model` joined by exact draws of the rest."""
        if "posterior" not in getattr(idata, "children", ()):
            raise ValueError("idata: expected a DataTree with a posterior group, as pm.sample returns")
        posterior = idata["posterior"].to_dataset()
        chains, draws = posterior.sizes["chain"], posterior.sizes["chain"] * posterior.sizes["draw"]
        given = {}
        for site in self._plan.remaining:
            if site.name not in posterior:
                raise ValueError(f"idata: the posterior has no draws of {site.name}")
            values = self._frame.aligned(posterior[site.name])
            if values.shape[2:] != site.shape or not np.isfinite(values).all():
                raise ValueError(f"idata: expected finite draws of {site.name} with the shape {site.shape}")
            given[site] = values.reshape(draws, *site.shape)
        results = complete(self._plan, given, draws, ops.get_random_generator(random_seed), var_names)
        return self._frame.datatree(results, chains, {"method": "collapsed_mcmc"}, sampled=idata)


def _smaller_model(original: Any, plan: Plan) -> Any:
    variables: dict[Variable, Variable] = {}

    def rebuilt(*expressions: Variable) -> list[Variable]:
        return list(graph_replace(list(expressions), variables, strict=False)) if variables else list(expressions)

    with pm.Model(check_bounds=original.check_bounds, model=None) as model:
        for dim, labels in original.coords.items():
            model.add_coord(dim, labels, length=None if labels is not None else int(original.dim_lengths[dim].eval()))
        for site in plan.rest:
            if site.distribution is None:
                pm.Potential(site.name, rebuilt(site.value)[0].copy())
                continue
            node = site.distribution.owner
            copy = node.clone_with_new_inputs(rebuilt(*node.inputs), strict=False).outputs[site.distribution.index]
            dims = original.named_vars_to_dims.get(site.name)
            if not site.free:
                model.register_rv(copy, site.name, observed=site.value.data, dims=dims)
                continue
            start = original.rvs_to_initial_values[original[site.name]]
            start = None if isinstance(start, Variable) else start
            variables[site.value] = model.register_rv(
                copy, site.name, dims=dims, default_transform=site.transform, initval=start
            )
        if plan.blocks:
            atoms = list(dict.fromkeys(atom for block in plan.blocks for atom in block.atoms))
            values = {atom: new.ravel().astype("float64") for atom, new in zip(atoms, rebuilt(*atoms), strict=True)}
            terms = [b.log_marginal(values, PYTENSOR) if b.match.given else b.exact.log_normaliser for b in plan.blocks]
            pm.Potential("collapsed_likelihood", pt.as_tensor(sum(terms)))
    return model
