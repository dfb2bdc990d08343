"""Runs GIL-free kernels on several threads.

numba's own pool is not used: under its fallback layer, two callers at once abort the process.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

from numba import config


def thread_count() -> int:
    """The number of threads for kernels: `NUMBA_NUM_THREADS`, or else the CPUs that this process may use."""
    return int(config.NUMBA_NUM_THREADS)


def in_parallel[Part, Result](work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Call `work` on each part and return the results in order.

    The caller works too, so it never waits for a pool that is busy with another caller's parts.
    """
    waiting = deque(enumerate(parts))
    results: dict[int, Result] = {}

    def drain() -> None:
        while True:
            try:
                position, part = waiting.popleft()
            except IndexError:
                return
            results[position] = work(part)

    helpers = [_pool().submit(copy_context().run, drain) for _ in range(min(thread_count(), len(waiting)) - 1)]
    try:
        drain()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results.pop(position) for position in range(len(results))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="hoped-kernel")
