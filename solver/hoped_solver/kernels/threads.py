"""Runs GIL-free kernels on several threads.

numba's own pool is not used: under its fallback layer, two callers at once abort the process.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from numba import config

Part = TypeVar("Part")
Result = TypeVar("Result")


def thread_count() -> int:
    """The number of threads for kernels: `NUMBA_NUM_THREADS`, or else the CPUs that this process may use."""
    return int(config.NUMBA_NUM_THREADS)


def in_parallel(work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Call `work` on each part and return the results in order. `work` must not call `in_parallel` itself."""
    parts = list(parts)
    if len(parts) < 2 or thread_count() == 1:
        return [work(part) for part in parts]
    return list(_pool().map(work, parts))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="hoped-kernel")
