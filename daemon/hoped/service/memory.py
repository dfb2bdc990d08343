"""Holding input back before the kernel kills the process for lack of memory."""

import ctypes
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from hoped.engine.engine import GraphSize
from hoped.settings import Settings

_CGROUP_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SAFE_SHARE = 0.95
_MEASURE_EVERY = 0.25
_MB = 1e6


def peak_bytes(nodes: int, edges: int, settings: Settings) -> float:
    """The memory that a refresh of such a graph takes at its peak. docs/operations.md has the measurements."""
    per_column = 27 if settings.cluster else 38  # the workers hold the search space
    per_node = per_column * (settings.dim + 16) + (10.5 * settings.rade_dim if settings.rade else 0)
    kept_by_the_allocator = min(200 * _MB, 2000 * nodes)
    per_edge = 195 if settings.proximity == "balanced-katz" else 105  # it builds a second matrix, with replies
    return 400 * _MB + kept_by_the_allocator + nodes * per_node + edges * per_edge


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed, where it would add to the next stage's peak."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MemoryGuard:
    """It asks for the settings each time, since a start may take over the output's model."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._process = psutil.Process()
        self._measured_at, self._resident = 0.0, 0
        self.limit = int(settings().memory_limit or _granted())

    @property
    def resident(self) -> int:
        if (now := time.monotonic()) > self._measured_at + _MEASURE_EVERY:
            self._measured_at, self._resident = now, self._process.memory_info().rss
        return self._resident

    def needed(self, graph: GraphSize) -> float:
        return max(self.resident, peak_bytes(graph.rows, graph.edges, self._settings()))

    def objection(self, graph: GraphSize) -> str | None:
        """Why no more input should be taken now."""
        needed = self.needed(graph)
        if needed < _SAFE_SHARE * self.limit:
            return None
        return (
            f"input is paused: {graph.nodes:,} nodes and {graph.edges:,} edges need about {needed / _MB:,.0f} MB of "
            f"memory, near the limit of {self.limit / _MB:,.0f} MB. Raise the limit, or lower dim"
        )


def _granted() -> int:
    limits = [text for path in _CGROUP_LIMITS if path.exists() and (text := path.read_text().strip()).isdecimal()]
    return min([psutil.virtual_memory().total, *map(int, limits)])
