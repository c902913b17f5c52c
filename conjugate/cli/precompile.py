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

_LOWEST_PRIORITY = 19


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
