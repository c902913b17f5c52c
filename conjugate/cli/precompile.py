"""Compile the models that are still to come on a second core. On a first run, compiling is most of the time."""

import gc
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import nutpie
import pymc as pm
from pytensor import config
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.scalar import identity
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum

_LOWEST_PRIORITY = 19
_BEFORE_FUSION = 99  # PyTensor fuses sums into elementwise loops at position 100 of its rewrites
_RARE_COLLECTIONS = 200_000  # allocations between two; compiling makes millions of objects, and keeps most


@node_rewriter([Sum])  # type: ignore[untyped-decorator]
def _sum_in_a_loop(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """On its own, a sum over a matrix sorts its strides, and Numba takes seconds to compile that sort."""
    (terms,) = node.inputs
    if terms.ndim < 2 or (terms.owner and isinstance(terms.owner.op, Elemwise)):
        return None
    return [node.op(Elemwise(identity)(terms))]


optdb.register("sum_in_a_loop", in2out(_sum_in_a_loop), position=_BEFORE_FUSION)  # idle while it has no tag


@contextmanager
def _compiling_quickly() -> Iterator[None]:
    """Both processes must rewrite alike, or neither would find the other's functions in the cache."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_RARE_COLLECTIONS)
    optdb.add_tags("sum_in_a_loop", "numba")
    try:
        yield
    finally:
        optdb.remove_tags("sum_in_a_loop", "numba")
        gc.set_threshold(*thresholds)


@contextmanager
def precompiling(models: Sequence[pm.Model]) -> Iterator[None]:
    """While the caller samples the models in order, a child process fills Numba's disk cache from the last one back.

    Nothing waits for the child or reads its results. It inherits the models by forking, which only Linux does safely.
    """
    if len(models) < 2 or sys.platform != "linux":
        yield
        return
    gc.freeze()  # or the collector would copy every page that both share, and walk PyMC's modules again and again
    child = multiprocessing.get_context("fork").Process(target=_compile, args=(models[:0:-1],), daemon=True)
    with _compiling_quickly():
        child.start()
        try:
            yield
        finally:
            child.kill()
            child.join()
            gc.unfreeze()


def _compile(models: Sequence[pm.Model]) -> None:
    os.nice(_LOWEST_PRIORITY)
    with suppress(KeyboardInterrupt), warnings.catch_warnings(action="ignore"), config.change_flags(cxx=""):
        for model in models:
            with suppress(Exception):  # the caller will meet it too, or will use another sampler
                nutpie.compile_pymc_model(model)
