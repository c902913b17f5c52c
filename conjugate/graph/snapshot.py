"""A private copy of a model in which only random values are left symbolic.

Data are read once, whatever can be computed from them is a constant, and each free variable is an
input of the graph. So one variable depends on another exactly when it uses its value.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort

from . import ops
from .evaluation import value_of
from .evaluation.calls import plain
from .evaluation.lowering import fixed, lower
from .evaluation.terms import Term, placeholder
from .ops import Apply, Variable, scalar
from .refusal import Refusal

__all__ = ["Refusal", "Site", "Snapshot"]


@dataclass(eq=False)
class Site:
    """One random variable, or a Potential."""

    name: str
    value: Variable  # an input if free, a constant if observed, the expression of a Potential
    shape: tuple[int, ...]
    distribution: Variable | None = None  # its parameters are expressions of other sites' values
    transform: Any = None
    parents: frozenset["Site"] = frozenset()
    children: list["Site"] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.name

    @property
    def op(self) -> Any:
        return None if self.distribution is None else self.distribution.owner.op

    @property
    def parameters(self) -> list[Variable]:
        assert self.distribution is not None
        return list(self.op.dist_params(self.distribution.owner))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def free(self) -> bool:
        return self.distribution is not None and not isinstance(self.value, ops.Constant)

    @property
    def kind(self) -> str:
        """The name of its distribution."""
        if self.op is None:
            return "Potential"
        name = getattr(self.op, "_print_name", ("Unknown",))[0]
        return type(self.op).__name__.strip("_").removesuffix("RV") if name == "Unknown" else str(name)

    def log_density(self) -> Variable:
        """PyMC's own, term by term, without any Jacobian."""
        return self.value if self.distribution is None else pm.logp(self.distribution, self.value)

    @cached_property
    def keeps_its_prior(self) -> bool:
        """Whether the transform leaves the support alone; `ordered`, for one, does not."""
        if self.transform is None:
            return True
        default = ops._default_transform(self.op, self.distribution)
        if default is None and isinstance(self.transform, ops.WhiteningTransform):
            return True
        if isinstance(default, ops.LogTransform) and isinstance(self.transform, ops.LogExpM1):
            return True
        if isinstance(default, ops.IntervalTransform):  # same type, but bounds of the user's own
            bounds = getattr(self.transform, "args_fn", None)
            return getattr(bounds, "__code__", None) is default.args_fn.__code__
        return type(self.transform) is type(default)


class Snapshot:
    """The sites and Deterministics of a model as it is now; parents come before their children.

    Raises
    ------
    Refusal
        If the model as a whole is of a kind that cannot be read.
    """

    def __init__(self, model: Any) -> None:
        self.sites: list[Site] = []
        self._model = model
        self._copies: dict[Variable, Variable] = {}
        self._site_of: dict[Variable, Site] = {}
        self._sources: dict[Variable, frozenset[Site]] = {}
        self._terms: dict[Variable, Term] = {}

        for variable in model.named_vars.values():
            if not isinstance(variable.type, ops.TensorType):
                raise Refusal(f"{variable.name} is a pymc.dims variable, and those are not read")
        self._random = set(model.basic_RVs)
        try:
            self._copy(model.basic_RVs)
            potentials, deterministics = self._copy(model.potentials), self._copy(model.deterministics)
        except NotImplementedError as error:
            raise Refusal(f"the model holds an operation that NumPy cannot evaluate: {error}") from None
        if _has_draws(*potentials, *deterministics):
            raise Refusal("a Potential or Deterministic holds a random draw that is not a variable of the model")
        for potential, value in zip(model.potentials, potentials, strict=True):
            self._add(Site(potential.name, value, self.shape(value), parents=self.sources(value)))
        self.deterministics = {v.name: copy for v, copy in zip(model.deterministics, deterministics, strict=True)}
        self.free = [self._site_of[value] for value in self._copy(model.free_RVs)]

    def site_of(self, variable: Variable) -> Site | None:
        return self._site_of.get(variable)

    def sources(self, *variables: Variable) -> frozenset[Site]:
        """The free variables on whose values these expressions depend."""
        for node in toposort(variables, blockers=self._sources):
            found = frozenset().union(*(self._sources.get(v, ()) for v in node.inputs))
            self._sources.update(dict.fromkeys(node.outputs, found))
        return frozenset().union(*(self._sources.get(v, ()) for v in variables))

    def shape(self, variable: Variable) -> tuple[int, ...]:
        static: tuple[Any, ...] = variable.type.shape
        if None not in static:
            return static
        return lower([variable], self._terms)[0].shape

    def _copy(self, outputs: Iterable[Variable], copies: dict[Variable, Variable] | None = None) -> list[Variable]:
        known = self._copies if copies is None else copies

        def copy_of(variable: Variable) -> Variable:
            if variable not in known:
                is_data = isinstance(variable, ops.SharedVariable) and isinstance(variable.type, ops.TensorType)
                known[variable] = _constant(value_of(variable), variable) if is_data else variable
            return known[variable]

        for node in toposort(outputs, blockers=known):
            results = self._copy_node(node, [copy_of(variable) for variable in node.inputs])
            for original, copy in zip(node.outputs, results, strict=True):
                known[original] = self._read_site(original, copy) if original in self._random else copy
        return [copy_of(variable) for variable in outputs]

    def _copy_node(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        op, output = node.op, node.outputs[0]
        if isinstance(op, ops.MinibatchOp | ops.MinibatchRandomVariable):
            raise Refusal("the model uses minibatches or total_size, so its likelihood is only an estimate")
        if isinstance(op, ops.PartialObservedRV):
            raise Refusal(f"{output.name} is a multivariate observation with missing entries")
        if isinstance(op, ops.RNGConsumerOp):
            return list(node.clone_with_new_inputs(inputs, strict=False).outputs)
        if isinstance(op, ops.ViewOp):
            return inputs
        if isinstance(op, ops.Einsum):
            return self._copy(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        if isinstance(op, ops.Shape | ops.Shape_i):
            shape = np.array(self.shape(inputs[0]), "int64")
            return [_constant(shape if isinstance(op, ops.Shape) else shape[op.i], output)]
        if isinstance(ops.operation(output), scalar.Second):  # its first input only lends a shape
            inputs[0] = _constant(np.zeros(self.shape(inputs[0]), inputs[0].dtype), inputs[0])
        if all(isinstance(variable, ops.Constant) for variable in inputs):
            results = map(
                plain, lower(node.outputs, {v: fixed(c.data) for v, c in zip(node.inputs, inputs, strict=True)})
            )
            return [_constant(result, like) for result, like in zip(results, node.outputs, strict=True)]
        outputs = list(op.make_node(*inputs).outputs)
        # As in x[x > 0] or x[:k]. Shapes are read off at one point, so they must be the same at all.
        deciding = (
            inputs if isinstance(op, ops.OF_VARYING_SHAPE) else inputs[1:] if isinstance(op, ops.SELECTIONS) else []
        )
        if (sites := self.sources(*deciding)) and None in outputs[0].type.shape:
            raise Refusal(f"the shape of an expression depends on the value of {min(site.name for site in sites)}")
        return outputs

    def _read_site(self, original: Variable, distribution: Variable) -> Variable:
        parents = self.sources(distribution)
        if not isinstance(distribution.owner.op, ops.OpFromGraph) and _has_draws(*distribution.owner.inputs):
            raise Refusal(f"a parameter of {original.name} holds a random draw that is not in the model")
        given = self._model.rvs_to_values[original]
        if given.owner or isinstance(given, ops.Constant | ops.SharedVariable):
            [value] = self._copy([given])
            if not isinstance(value, ops.Constant):
                raise Refusal(f"the observed value of {original.name} is not fixed")
            shape = np.broadcast_shapes(value.data.shape, self.shape(distribution))
            return self._add(Site(original.name, value, shape, distribution, parents=parents)).value
        shape = self.shape(distribution)
        value = pt.tensor(name=original.name, dtype=original.dtype, shape=shape)
        site = Site(original.name, value, shape, distribution, self._model.rvs_to_transforms[original], parents)
        self._site_of[value] = site
        self._sources[value] = frozenset([site])
        self._terms[value] = placeholder(shape, value.dtype)
        return self._add(site).value

    def _add(self, site: Site) -> Site:
        self.sites.append(site)
        for parent in site.parents:
            parent.children.append(site)
        return site


def _has_draws(*variables: Variable) -> bool:
    return any(isinstance(node.op, ops.RNGConsumerOp) for node in toposort(variables))


def _constant(value: Any, like: Variable) -> Variable:
    if isinstance(like.type, ops.TensorType):
        return pt.constant(np.require(value, like.dtype, "W"))
    return like.type.make_constant(value)
