"""Work on many points a batch at a time, so that temporary arrays stay small enough for the processor's cache."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_BATCH_ELEMENTS = 400_000
_WORTH_SHARING = 200_000  # elements; less than this is not worth a second thread


def batches(points: int, width: float) -> list[slice]:
    """Slices of the points, for work that touches `width` array elements for each. They do not depend on the cores."""
    fitting = _BATCH_ELEMENTS / max(width, 1)
    # Short batches are slow too: each pays Python's overhead, and NumPy's inner loops run along them.
    step = int(max(fitting, min(4 * fitting, 256), min(100 * fitting, 24), 1))
    if points * width > _WORTH_SHARING:
        step = min(step, -(-points // 2))
    return [slice(start, min(start + step, points)) for start in range(0, points, step)]


_blas = cache(ThreadpoolController)  # BLAS's own threads would compete with ours


def in_parallel[T](work: Callable[..., T], tasks: Sequence[tuple[Any, ...]], cores: int | None) -> list[T]:
    """Threads suffice: NumPy's loops and generators release the interpreter's lock."""

    def quietly(task: tuple[Any, ...]) -> T:
        with np.errstate(all="ignore"):
            return work(*task)

    workers = min(cores or min(os.cpu_count() or 1, 4), len(tasks))
    if workers < 2:
        return list(map(quietly, tasks))
    with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(quietly, tasks))
