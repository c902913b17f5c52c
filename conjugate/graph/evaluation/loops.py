"""Recursions, one step at a time for the whole batch at once."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from .. import ops
from ..refusal import NotEvaluable
from .kernels import Kernel, Shape, Tensor
from .schedule import Schedule
from .terms import Term, placeholder

type Lower = Callable[[Sequence[ops.Variable], dict[ops.Variable, Term]], list[Term]]


def _body(
    inputs: Sequence[ops.Variable], outputs: Sequence[ops.Variable], terms: Sequence[Term], lower: Lower
) -> tuple[Schedule, list[Term]]:
    """Constants among `terms` are folded into the steps, and their arrays ignored."""
    results = lower(outputs, dict(zip(inputs, terms, strict=True)))
    return Schedule(results, [placeholder((), float) if term.fixed else term for term in terms]), results


def _count(steps: Term) -> int:
    if steps.number is None:
        raise NotEvaluable("the number of steps of a scan is random")
    return int(steps.number)


def scan(op: ops.Op, args: Sequence[Term], lower: Lower) -> tuple[Kernel, list[Shape]]:
    """A Scan's function and the shapes of its results.

    Each recurrent state has a buffer along time, from which a step reads some taps and to which it writes others.
    """
    info, steps = op.info, _count(args[0])
    if info.as_while:
        raise NotEvaluable("a scan stops on a condition, so its length is not known")
    reads = [[tap - min(taps) for tap in taps] for taps in info.tap_array]
    written = [*info.mit_mot_out_slices, *[(0,)] * (len(reads) - info.n_mit_mot)]
    writes = [[tap - min(taps) for tap in own] for taps, own in zip(info.tap_array, written, strict=True)]
    sizes = [1, info.n_seqs, len(reads), info.n_untraced_sit_sot, info.n_nit_sot, info.n_non_seqs]

    def split[T](values: Sequence[T]) -> list[list[T]]:
        rest = iter(values)
        return [list(islice(rest, size)) for size in sizes]

    _, sequences, states, untraced, lengths, others = split(args)
    if any(state.shape[0] < steps + max(own) for state, own in zip(states, writes, strict=True)):
        raise NotEvaluable("a scan keeps only some of its steps")
    sliced = [*sequences, *(state for state, taps in zip(states, reads, strict=True) for _ in taps)]
    inner = [placeholder(term.shape[1:], term.dtype) for term in sliced]
    inner += [placeholder(term.shape, term.dtype) for term in untraced]
    inner += [term if term.fixed else placeholder(term.shape, term.dtype) for term in others]
    body, results = _body(op.inner_inputs, op.inner_outputs, inner, lower)
    first = sum(map(len, writes))
    traced = [((_count(n), *term.shape), term.dtype) for n, term in zip(lengths, results[first:], strict=False)]
    writes += [[0]] * len(traced)

    def run(*arrays: Tensor) -> list[Tensor]:
        points = max(len(array) for array in arrays if isinstance(array, np.ndarray))
        _, sequences, initial, carried, _, others = split(arrays)
        sequences = [np.ascontiguousarray(x.swapaxes(0, 1)) for x in sequences]
        buffers = [np.broadcast_to(x, (points, *x.shape[1:])).swapaxes(0, 1).copy() for x in initial]
        buffers += [np.zeros((shape[0], points, *shape[1:]), dtype) for shape, dtype in traced]
        sources = [(x, 0) for x in sequences] + [
            (x, tap) for x, taps in zip(buffers, reads, strict=False) for tap in taps
        ]
        targets = [(x, tap) for x, taps in zip(buffers, writes, strict=True) for tap in taps]
        for step in range(steps):
            # A gradient's step writes where it reads, and a result may be a view of what it read.
            values = body(*[x[step + tap].copy() for x, tap in sources], *carried, *others)
            for (x, tap), value in zip(targets, values, strict=False):
                x[step + tap] = value
            carried = values[len(targets) :]
        return [x.swapaxes(0, 1) for x in buffers] + carried

    return run, [*(term.shape for term in states), *(shape for shape, _ in traced), *(term.shape for term in untraced)]


def scalar_loop(op: ops.Op, args: Sequence[Term], lower: Lower) -> Kernel:
    """The series behind the derivatives of the incomplete beta and gamma functions. Each element stops on its own."""
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    inner = [placeholder((), variable.dtype) for variable in op.inputs]
    body, _ = _body(op.inputs, op.outputs, inner, lower)
    dtypes, carried = [term.dtype for term in inner], len(op.outputs) - op.is_while

    def run(*arrays: Tensor) -> list[Tensor]:
        points = max(map(len, arrays))
        steps, *flat = (np.broadcast_to(x, (points, *shape)).ravel() for x in arrays)
        state = [x.astype(dtype) for x, dtype in zip(flat, dtypes, strict=True)]
        done, running = np.zeros(len(steps), bool), np.arange(len(steps))
        for step in range(steps.max(initial=0)):
            if not len(running := running[~done[running] & (steps[running] > step)]):
                break
            for target, value in zip([*state[:carried], done], body(*(x[running] for x in state)), strict=False):
                target[running] = value
        return [x.reshape(points, *shape) for x in [*state[:carried], done][: len(op.outputs)]]

    return run
