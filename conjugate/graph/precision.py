"""A model that was built under `floatX="float32"` is read in double precision, like any other."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from copy import copy

import pytensor

from . import ops
from .evaluation.terms import widened
from .ops import Apply, Variable


def in_double() -> AbstractContextManager[object]:
    """Within it, PyMC's densities and PyTensor's numbers are double."""
    flags: AbstractContextManager[object] = pytensor.config.change_flags(floatX="float64")
    return flags


def is_single(variable: Variable) -> bool:
    return getattr(variable, "dtype", None) in ("float16", "float32")


def double(variable: Variable) -> Variable:
    return variable.astype("float64") if is_single(variable) and type(variable.type) is ops.TensorType else variable


def on_doubles(node: Apply, inputs: Sequence[Variable]) -> list[Variable]:
    """The outputs of the op of `node` on inputs that have been widened."""
    op = node.op
    if not any(map(is_single, [*node.inputs, *node.outputs])):
        return list(op.make_node(*inputs).outputs)
    if isinstance(op, ops.RandomVariable):
        op = copy(op)
        op.dtype = widened(op.dtype).name
        return list(op.make_node(*inputs).outputs)
    if isinstance(op, ops.RNGConsumerOp):  # its density and its draws take the inputs as they come
        types = [v.type.clone(dtype=widened(v.dtype).name) if is_single(v) else v.type for v in node.outputs]
        return list(Apply(op, list(inputs), [type_() for type_ in types]).outputs)
    if isinstance(ops.operation(node.outputs[0]), ops.scalar.Cast) and is_single(node.outputs[0]):
        return [inputs[0].astype("float64")]
    if isinstance(op, ops.MakeVector):
        op = ops.MakeVector("float64")
    elif isinstance(op, ops.HasInnerGraph) or ops.is_black_box(op):  # its types are fixed; the evaluator widens it
        inputs = [
            new.astype(old.dtype) if is_single(old) else new for old, new in zip(node.inputs, inputs, strict=True)
        ]
    elif isinstance(op, ops.CAReduce) and op.dtype is not None:
        op = op.clone(dtype="float64")
    return [double(output) for output in op.make_node(*inputs).outputs]
