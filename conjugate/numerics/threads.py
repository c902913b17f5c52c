"""Share independent tasks among the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_blas = cache(ThreadpoolController)  # BLAS's own threads would compete with ours


def in_parallel[T](work: Callable[..., T], tasks: Sequence[tuple[Any, ...]], cores: int | None = None) -> list[T]:
    """Threads suffice: NumPy's loops and generators release the interpreter's lock."""

    def quietly(task: tuple[Any, ...]) -> T:
        with np.errstate(all="ignore"):
            return work(*task)

    workers = min(cores or min(os.cpu_count() or 1, 4), len(tasks))
    if workers < 2:
        return list(map(quietly, tasks))
    with _blas().limit(limits=1), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(quietly, tasks))
