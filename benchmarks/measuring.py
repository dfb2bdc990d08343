"""Time and memory, and printing the figures."""

import statistics
import time
from pathlib import Path

import numpy as np


def timed(function, *args, **settings):
    """The seconds that the call took, and its result."""
    start = time.perf_counter()
    result = function(*args, **settings)
    return time.perf_counter() - start, result


def median_time(work, repeats):
    """The median seconds of `work`, and its last result."""
    times = []
    for _ in range(repeats):
        result = None  # frees the last one's memory
        seconds, result = timed(work)
        times.append(seconds)
    return statistics.median(times), result


def peak_memory(pid="self"):
    """A process's peak resident bytes (Linux). Unlike `getrusage`, it leaves out the parent's."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def print_row(*cells):
    print(
        "| "
        + " | ".join(f"{cell:.3f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )
