"""Compares and patches CSR patterns with sorted rows. An entry is coded as `row << 32 | column`."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.kernels.jit import kernel

Starts = NDArray[np.int64]
Members = NDArray[np.uint32]
Codes = NDArray[np.int64]
LOW_HALF = 0xFFFFFFFF


@kernel
def differing_entries(old_starts: Starts, old: Members, starts: Starts, new: Members, out: Codes) -> int:
    """Write the entries that only one of two equally tall patterns has. Return their number, or -1 if `out` is full."""
    count = 0
    for row in range(len(starts) - 1):
        p, p_end, q, q_end = old_starts[row], old_starts[row + 1], starts[row], starts[row + 1]
        if p_end - p == q_end - q:
            differs = 0
            for k in range(np.uint64(p_end - p)):
                differs |= old[np.uint64(p) + np.uint64(k)] ^ new[np.uint64(q) + np.uint64(k)]
            if differs == 0:
                continue
        while p < p_end or q < q_end:
            before = np.int64(old[p]) if p < p_end else LOW_HALF
            after = np.int64(new[q]) if q < q_end else LOW_HALF
            p += before <= after
            q += after <= before
            if before != after:
                if count == len(out):
                    return -1
                out[count] = row << 32 | min(before, after)
                count += 1
    return count


@kernel
def first_at_least(members: Members, start: int, stop: int, wanted: int) -> int:
    """The first position in `members[start:stop]` that holds `wanted` or more, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if members[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def locate(
    starts: Starts, members: Members, codes: Codes, positions: NDArray[np.int64], found: NDArray[np.bool_]
) -> None:
    """Write where each entry is or would go in `members`, and whether it is there."""
    for k in range(len(codes)):
        row, column = codes[k] >> 32, codes[k] & LOW_HALF
        position = first_at_least(members, starts[row], starts[row + 1], column)
        positions[k] = position
        found[k] = position < starts[row + 1] and members[position] == column


@kernel
def splice(
    old: Members, positions: NDArray[np.int64], removes: NDArray[np.bool_], values: Members, out: Members
) -> None:
    """Copy `old` to `out`. At each of the rising `positions`, leave an item out or put the value in."""
    read = write = 0
    for k in range(len(positions) + 1):
        length = (positions[k] if k < len(positions) else len(old)) - read
        for step in range(np.uint64(length)):
            out[np.uint64(write) + np.uint64(step)] = old[np.uint64(read) + np.uint64(step)]
        read += length
        write += length
        if k < len(positions):
            if removes[k]:
                read += 1
            else:
                out[write] = values[k]
                write += 1
