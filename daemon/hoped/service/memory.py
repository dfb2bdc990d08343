"""Holding input back before the kernel kills the process for lack of memory."""

import ctypes
import logging
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from hoped.engine.engine import GraphSize
from hoped.errors import HopedError
from hoped.settings import Settings
from hoped_solver.spaces.precision import SINGLE_PRECISION_TOL

log = logging.getLogger(__name__)

_CGROUP_MOUNT = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)", re.MULTILINE)
_SAFE_SHARE = 0.95
_MEASURE_EVERY = 0.25
_MB = 1e6
_PER_EDGE_PART = 130  # bytes, with its copy for a checkpoint and its share of the second matrix
_PER_TABLE_ROW = 200  # bytes, with its copy for a checkpoint


def peak_bytes(nodes: int, edges: int, settings: Settings, float64: bool = False) -> float:
    """The memory that a refresh of such a graph takes at its peak. docs/operations.md has the measurements."""
    per_column = 27 if settings.cluster else 38  # the workers hold the search space
    per_node = per_column * (settings.dim + 16) + (10.5 * settings.rade_dim if settings.rade else 0)
    kept_by_the_allocator = min(200 * _MB, 2000 * nodes)
    per_edge = 195 if settings.proximity == "balanced-katz" else 105  # it builds a second matrix, with replies
    if float64 or settings.tol < SINGLE_PRECISION_TOL:
        per_node, per_edge = per_node + 20 * (settings.dim + 16) + 400, per_edge + 16
    return 400 * _MB + kept_by_the_allocator + nodes * per_node + edges * per_edge


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed, where it would add to the next stage's peak."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MemoryLimitError(HopedError):
    """A refresh was not begun, or not in float64, since it would not fit. The message holds no node ids."""


class MemoryGuard:
    """It asks for the settings each time, since a start may take over the output's model."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._process = psutil.Process()
        self._measured_at, self._resident = 0.0, 0
        self.limit = int(settings().memory_limit or min([psutil.virtual_memory().total, *cgroup_limits()]))
        self.wants_float64 = False  # whether the last solve did

    @property
    def resident(self) -> int:
        if (now := time.monotonic()) > self._measured_at + _MEASURE_EVERY:
            self._measured_at, self._resident = now, self._process.memory_info().rss
        return self._resident

    def needed(self, graph: GraphSize) -> float:
        return self._needed(graph, self.wants_float64)

    def objection(self, graph: GraphSize) -> str | None:
        """Why no more input should be taken now."""
        # A fall-back to float64 pauses nothing: the event that ends it, such as a heavy edge's deletion, must get in.
        needed = self._needed(graph, float64=False)
        if needed < _SAFE_SHARE * self.limit:
            return None
        return (
            f"input is paused: {graph.nodes:,} nodes and {graph.edges:,} edges need about {needed / _MB:,.0f} MB of "
            f"memory, near the limit of {self.limit / _MB:,.0f} MB. Raise the limit, or lower dim"
        )

    def admit(self, graph: GraphSize) -> None:
        """Raise `MemoryLimitError` unless a refresh fits. The last batch before a pause may bring many nodes."""
        if (needed := self._forecast(graph, float64=False)) > self.limit:
            raise MemoryLimitError(
                f"it would take about {needed / _MB:,.0f} MB of memory, and the limit is {self.limit / _MB:,.0f} MB"
            )

    def admit_float64(self, graph: GraphSize) -> None:
        """Raise `MemoryLimitError` unless a solve of this graph in float64 fits."""
        return_freed_memory()
        first, self.wants_float64 = not self.wants_float64, True
        needed = self.needed(graph)
        figures = (
            f"the solver needs float64, in which {graph.nodes:,} nodes and {graph.edges:,} edges take about "
            f"{needed / _MB:,.0f} MB of memory, and the limit is {self.limit / _MB:,.0f} MB"
        )
        if needed > self.limit:
            raise MemoryLimitError(f"{figures}. Raise the limit or tol, lower dim, or look for a few very heavy edges")
        if first:
            log.info("%s", figures)

    def _needed(self, graph: GraphSize, float64: bool) -> float:
        return max(self.resident, self._forecast(graph, float64))

    def _forecast(self, graph: GraphSize, float64: bool) -> float:
        beside = _PER_TABLE_ROW * graph.table_rows + _PER_EDGE_PART * graph.edge_parts
        return peak_bytes(graph.rows, graph.edges, self._settings(), float64) + beside


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's cgroup and of those above it, in version 1 and in version 2."""
    limits = []
    for folder in _memory_cgroups(root):
        texts = [_text(folder / name).strip() for name in ("memory.max", "memory.limit_in_bytes")]
        # Version 1 also tells of the ancestors that a container cannot see.
        texts += re.findall(r"^hierarchical_memory_limit (\d+)", _text(folder / "memory.stat"), re.MULTILINE)
        limits += [int(text) for text in texts if text.isdecimal()]
    return limits


def _memory_cgroups(root: Path) -> Iterator[Path]:
    own = {}  # by the type of file system
    for controllers, path in re.findall(r"^\d+:([^:]*):(.*)", _text(root / "proc/self/cgroup"), re.MULTILINE):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for *paths, kind, options in _CGROUP_MOUNT.findall(_text(root / "proc/self/mountinfo")):
        # A container's mount shows only the part of the tree from `top` down.
        top, mounted_at = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path) for path in paths)
        if kind in own and own[kind].is_relative_to(top) and (kind == "cgroup2" or "memory" in options.split(",")):
            below = own[kind].relative_to(top)
            if ".." not in below.parts:
                yield from (root / mounted_at.lstrip("/") / level for level in (below, *below.parents))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
