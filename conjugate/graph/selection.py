"""Operations that only move elements about: indexing, broadcasting, reshaping, stacking."""

from math import prod

import numpy as np
import pandas as pd

from conjugate.numerics import IntArray

from . import ops
from .evaluation import perform
from .ops import Variable, scalar
from .snapshot import Snapshot


def selection(snapshot: Snapshot, variable: Variable) -> tuple[list[Variable], IntArray] | None:
    """The inputs that `variable` copies from, and where each of its elements lies in them, laid end to end.

    None if it is no selection, or if what it selects is itself random.
    """
    if variable.owner is None:
        return None
    node, operation = variable.owner, ops.operation(variable)
    if isinstance(node.op, ops.SELECTIONS):
        carried = [0]
    elif isinstance(node.op, ops.ASSIGNMENTS) and node.op.set_instead_of_inc:
        carried = [0, 1]
    elif isinstance(node.op, ops.Join | ops.MakeVector):
        carried = list(range(len(node.inputs)))
    elif isinstance(operation, scalar.Switch | scalar.Second):
        carried = list(range(1, len(node.inputs)))
    elif isinstance(operation, scalar.Identity | scalar.Cast):
        carried = [0]
    else:
        return None
    fixed = all(isinstance(v, ops.Constant) for i, v in enumerate(node.inputs) if i not in carried)
    if not fixed or variable.dtype != "float64":
        return None

    # Let the op itself show what it does, on arrays that hold their own positions.
    arguments = [getattr(v, "data", None) for v in node.inputs]
    start = 0
    for i in carried:
        shape = snapshot.shape(node.inputs[i])
        arguments[i] = np.arange(start, start + prod(shape), dtype=float).reshape(shape)
        start += prod(shape)
    positions = perform(node, arguments)[variable.index]
    return [node.inputs[i] for i in carried], np.asarray(positions).astype(np.intp)


def positions(shape: tuple[int, ...]) -> IntArray:
    return np.arange(prod(shape)).reshape(shape)


def distinct(*keys: IntArray) -> tuple[IntArray, IntArray]:
    """Number the distinct combinations of non-negative keys: each row's number, and one row for each number."""
    codes = np.zeros(len(keys[0]), np.intp)
    count = min(len(codes), 1)
    for key in keys:
        if len(key) and key.min() < (largest := key.max()):
            codes, seen = pd.factorize(codes * (largest + 1) + key)
            count = len(seen)
    example = np.empty(count, np.intp)
    example[codes] = np.arange(len(codes))
    return codes, example
