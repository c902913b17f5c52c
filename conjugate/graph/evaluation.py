"""Evaluate a PyTensor graph at many points with NumPy. Compiling would take longer than all the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, lru_cache, reduce
from math import prod
from threading import RLock
from typing import Any

import numpy as np
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import tensor

from conjugate.numerics import cholesky_or_nan, solve_lower

from . import ops
from .ops import Apply, Variable, scalar

type Values = Mapping[Variable, Any]

_ONE_THREAD = RLock()  # ops that loop keep state between steps, which threads cannot share


class Program:
    """The steps from `inputs` to `outputs`, each of which carries one leading batch axis.

    As in a compiled PyMC function, a failed parameter check gives -inf rather than an error.
    """

    def __init__(
        self, outputs: Sequence[Variable], inputs: Sequence[Variable], constants: Values | None = None
    ) -> None:
        self._outputs = list(outputs)
        self._constants = dict(constants or {})
        self._steps: list[tuple[Apply, Callable[..., list[Any]]]] = []
        self._batched = set(inputs)
        for node in toposort(outputs, blockers=inputs):
            known = {i: self._constant(v) for i, v in enumerate(node.inputs) if v not in self._batched}
            if len(known) < len(node.inputs):
                self._steps.append((node, _batched_step(node, known)))
                self._batched.update(node.outputs)
            else:
                self._constants.update(zip(node.outputs, perform(node, list(known.values())), strict=True))

    def _constant(self, variable: Variable) -> Any:
        return self._constants[variable] if variable in self._constants else value_of(variable)

    def __call__(self, inputs: Values) -> list[Any]:
        """The outputs; one that depends on no input has a batch axis of length one."""
        values = dict(inputs)
        with np.errstate(all="ignore"):
            for node, step in self._steps:
                arguments = [values[v] if v in self._batched else self._constant(v) for v in node.inputs]
                values.update(zip(node.outputs, step(*arguments), strict=True))
        return [values[v] if v in self._batched else np.asarray(self._constant(v))[None] for v in self._outputs]


def evaluate(outputs: Sequence[Variable], inputs: Values) -> list[Any]:
    """The value of each output at every point of `inputs`, whose arrays share a leading batch axis."""
    points = max(map(len, inputs.values()), default=1)
    results = Program(outputs, list(inputs))(inputs)
    return [r if len(r) == points else np.repeat(r, points, axis=0) for r in results]


def value_of(variable: Variable) -> Any:
    """What a constant or a shared variable holds now."""
    if isinstance(variable, ops.Constant):
        return variable.data
    if isinstance(variable, ops.SharedVariable):
        return variable.get_value(borrow=True)
    raise NotImplementedError(f"{variable} has no value")


def perform(node: Apply, arguments: Sequence[Any]) -> list[Any]:
    """One operation on plain arrays."""
    op = node.op
    if isinstance(op, ops.RNGConsumerOp):
        raise NotImplementedError(f"{node.default_output()} is random and has no value")
    if isinstance(op, ops.OpFromGraph):
        inner = dict(zip(op.inner_inputs, arguments, strict=True))
        return _run(toposort(op.inner_outputs), inner, op.inner_outputs)
    if isinstance(op, ops.Elemwise) and len(node.outputs) == 1:
        with np.errstate(all="ignore"):
            return [_elementwise(node, arguments)]
    if isinstance(op, ops.CheckParameterValue):
        return [np.where(all(arguments[1:]), arguments[0], -np.inf)]
    if isinstance(op, ops.AllocEmpty):
        return [np.zeros([int(length) for length in arguments], op.dtype)]
    if isinstance(op, ops.Blockwise):
        if (result := _triangular(op.core_op, arguments)) is not None:
            return [result.astype(node.outputs[0].dtype, copy=False)]
        node = _uncompiled(op, *(variable.type for variable in node.inputs))
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with _ONE_THREAD if isinstance(op, ops.Blockwise | ops.HasInnerGraph) else nullcontext():
        op.perform(node, list(arguments), storage)
    return [cell[0] for cell in storage]


@lru_cache(maxsize=256)
def _uncompiled(op: Any, *types: Any) -> Apply:
    """A Blockwise node that loops in Python; left to itself, it would compile C."""
    node = op.make_node(*(type_() for type_ in types))
    op.prepare_node(node, None, None, impl="py")
    return node


def carried_inputs(node: Apply) -> list[int]:
    """If `node` only moves elements about, as indexing, broadcasting and stacking do: the inputs it takes them from."""
    operation = ops.operation(node.outputs[0])
    if node.outputs[0].type.__class__ is not ops.TensorType or node.outputs[0].dtype != "float64":
        return []
    if isinstance(node.op, ops.SELECTIONS) or isinstance(operation, scalar.Identity | scalar.Cast):
        return [0]
    if isinstance(node.op, ops.ASSIGNMENTS) and node.op.set_instead_of_inc:
        return [0, 1]
    if isinstance(node.op, ops.Join | ops.MakeVector):
        return list(range(len(node.inputs)))
    return list(range(1, len(node.inputs))) if isinstance(operation, scalar.Switch | scalar.Second) else []


def selected_positions(node: Apply, known: Mapping[int, Any], shapes: Mapping[int, tuple[int, ...]]) -> list[Any]:
    """Where each element of each output lies in the carried inputs, which have these shapes, laid end to end."""
    # The op itself shows what it does, on arrays that hold their own positions.
    arguments, start = dict(known), 0
    for i, shape in shapes.items():
        arguments[i] = np.arange(start, start := start + prod(shape), dtype=float).reshape(shape)
    return [np.asarray(result).astype(np.intp) for result in perform(node, [arguments[i] for i in sorted(arguments)])]


def _triangular(op: Any, arguments: Sequence[Any]) -> Any:
    """The factorisations and solves of multivariate densities, for which PyTensor would loop in Python."""
    if isinstance(op, ops.Cholesky) and op.lower:
        return cholesky_or_nan(np.asarray(arguments[0], float))
    if isinstance(op, ops.SolveTriangular) and op.lower and not op.unit_diagonal:
        root, right = arguments
        return solve_lower(root, right) if op.b_ndim == 2 else solve_lower(root, right[..., None])[..., 0]
    return None


def _run(nodes: Iterable[Apply], values: dict[Variable, Any], outputs: Sequence[Variable]) -> list[Any]:
    for node in nodes:
        arguments = [values[v] if v in values else value_of(v) for v in node.inputs]
        values.update(zip(node.outputs, perform(node, arguments), strict=True))
    return [values[v] if v in values else value_of(v) for v in outputs]


def _elementwise(node: Apply, arguments: Sequence[Any]) -> Any:
    dtype = np.dtype(node.outputs[0].dtype)
    if dtype.kind == "f" and not isinstance(node.op.scalar_op, scalar.Switch):
        arguments = [np.asarray(argument, dtype) for argument in arguments]  # or 1 / 3 would be 0
    return np.asarray(_numpy_function(node.op.scalar_op)(*arguments), dtype)


@cache
def _numpy_function(op: Any) -> Callable[..., Any]:
    match op:
        case scalar.Identity() | scalar.Cast():
            return np.asarray
        case scalar.Second():
            return lambda like, value: np.broadcast_arrays(like, value)[1]
        case scalar.Softplus():
            return lambda x: np.logaddexp(0, x)
        case scalar.Clip():
            return np.clip
    if getattr(op, "nfunc_spec", None):
        function: Callable[..., Any] = ops.import_func_from_string(op.nfunc_spec[0])
        if isinstance(op, scalar.Add | scalar.Mul):
            return lambda *terms: reduce(function, terms)
        return function
    return lambda *arguments: np.frompyfunc(op.impl, len(arguments), 1)(*arguments)


def _batched_step(node: Apply, known: dict[int, Any]) -> Callable[..., list[Any]]:
    """`node` over a batch. The common ops are direct, since PyTensor takes milliseconds to vectorise one."""
    op = node.op
    if isinstance(op, ops.Elemwise) and len(node.outputs) == 1:
        return lambda *arguments: [_elementwise(node, arguments)]
    if isinstance(op, ops.ViewOp | ops.ScalarFromTensor | ops.TensorFromScalar):
        return lambda value: [value]
    if isinstance(op, ops.MakeVector):
        return lambda *items: [np.stack(np.broadcast_arrays(*items), axis=-1).astype(op.dtype)]
    if isinstance(op, ops.DimShuffle):
        order = [0, *(axis + 1 for axis in (*op.shuffle, *op.drop))]
        new_axes = tuple(axis + 1 for axis in op.augment)
        kept = len(op.shuffle) + 1
        return lambda value: [np.expand_dims((v := value.transpose(order)).reshape(v.shape[:kept]), new_axes)]
    if isinstance(op, ops.CAReduce) and isinstance(ufunc := _reduction(op), np.ufunc):
        axes = tuple(axis + 1 for axis in (range(node.inputs[0].ndim) if op.axis is None else op.axis))
        return lambda value: [ufunc.reduce(value, axis=axes, dtype=node.outputs[0].dtype)]
    if isinstance(op, ops.CheckAndRaise):
        failed = -np.inf if isinstance(op, ops.CheckParameterValue) else np.nan
        spread = (..., *[None] * node.outputs[0].ndim)
        return lambda value, *checks: [_checked(value, np.asarray(reduce(np.logical_and, checks))[spread], failed)]
    if (carried := carried_inputs(node)) and {*carried, *known} == set(range(len(node.inputs))):
        return _selection_step(node, known, carried)
    if isinstance(op, ops.OpFromGraph) and not isinstance(op, ops.RNGConsumerOp):
        varying = {i: v for i, v in enumerate(op.inner_inputs) if i not in known}
        inner = Program(op.inner_outputs, list(varying.values()), {op.inner_inputs[i]: known[i] for i in known})
        return lambda *arguments: inner({v: arguments[i] for i, v in varying.items()})
    return _vectorised_step(node, [i not in known for i in range(len(node.inputs))])


def _selection_step(node: Apply, known: dict[int, Any], carried: list[int]) -> Callable[..., list[Any]]:
    @cache
    def where(*shapes: tuple[int, ...]) -> list[Any]:
        return selected_positions(node, known, dict(zip(carried, shapes, strict=True)))

    def step(*arguments: Any) -> list[Any]:
        sources = [np.asarray(arguments[i])[None] if i in known else arguments[i] for i in carried]
        points = max(map(len, sources))
        flat = [np.broadcast_to(s.reshape(len(s), -1), (points, s[0].size)) for s in sources]
        joined = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)
        return [joined.take(index, axis=1) for index in where(*(source.shape[1:] for source in sources))]

    return step


def _reduction(op: Any) -> Any:
    spec = getattr(op.scalar_op, "nfunc_spec", None)
    return spec and ops.import_func_from_string(spec[0])


def _checked(value: Any, passed: Any, failed: float) -> Any:
    if passed.all():
        return np.broadcast_arrays(value, passed)[0]
    return np.where(passed, value, failed)


def _vectorised_step(node: Apply, batched: list[bool]) -> Callable[..., list[Any]]:
    inputs = [
        v if isinstance(v, ops.Constant) and not b else v.type() for v, b in zip(node.inputs, batched, strict=True)
    ]
    wide = {
        v: tensor(dtype=v.dtype, shape=(None, *getattr(v.type, "shape", ())))
        for v, b in zip(inputs, batched, strict=True)
        if b
    }
    outputs = vectorize_graph(node.op.make_node(*inputs).outputs, wide)
    nodes = list(toposort(outputs))

    def step(*arguments: Any) -> list[Any]:
        points = max(len(a) for a, b in zip(arguments, batched, strict=True) if b)
        values = {wide.get(v, v): a for v, a in zip(inputs, arguments, strict=True)}
        results = _run(nodes, values, outputs)
        # An output such as a shape comes back without the batch axis.
        return [
            r if np.ndim(r) > getattr(o.type, "ndim", 0) else np.broadcast_to(r, (points, *np.shape(r)))
            for r, o in zip(results, node.outputs, strict=True)
        ]

    return step
