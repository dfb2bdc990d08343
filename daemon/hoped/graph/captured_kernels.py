"""Compiled loops of the captured table. Each edge has a doubly linked list of the entries that stand for it."""

import numpy as np

from hoped.graph.kernels import Int32, Int64
from hoped_solver.arrays import Flags, Floats
from hoped_solver.kernels.jit import kernel

# An entry is a row of the user's table. Links count from 1, so that new memory is an empty list.
ENTRY = np.dtype(
    [
        *((name, "<i4") for name in ("slot", "next", "previous", "partition")),
        *((name, "<f8") for name in ("weight", "time")),
        *((name, "<i8") for name in ("sent", "sequence")),
        *((name, "<u4") for name in ("table", "keyed")),
    ]
)
GONE, UNSEEN = -1, -2  # in place of a slot: the row was deleted; no event has named it yet


@kernel
def _precedes(first: np.void, second: np.void) -> bool:
    return bool((first["sent"], first["sequence"]) < (second["sent"], second["sequence"]))


@kernel
def _unlink(index: int, entries: np.ndarray, first: Int32, held: Int64) -> None:
    entry = entries[index]
    if entry.slot >= 0:
        if entry.previous:
            entries[entry.previous - 1].next = entry.next
        else:
            first[entry.slot] = entry.next
        if entry.next:
            entries[entry.next - 1].previous = entry.previous
        held[0] -= first[entry.slot] == 0
    entry.slot, entry.time = GONE, np.inf


@kernel
def unlink(indices: Int64, entries: np.ndarray, first: Int32, held: Int64) -> None:
    """held[0] counts the edges that have an entry."""
    for index in indices:
        _unlink(index, entries, first, held)


@kernel
def replace(indices: Int32, new: np.ndarray, entries: np.ndarray, first: Int32, held: Int64, left: Int32) -> None:
    """Put each of `new` in the place of its row's entry. `left` gets the slot that the old one had."""
    for i in range(len(indices)):
        entry = entries[indices[i]]
        # Within a partition the order is sure. A row with no key, or one whose topic has grown, lies in several.
        if entry.slot != UNSEEN and entry.partition != new[i].partition and _precedes(new[i], entry):
            left[i] = GONE
            continue
        left[i] = entry.slot
        _unlink(indices[i], entries, first, held)
        entries[indices[i]] = new[i]
        slot = entry.slot
        if slot >= 0:
            entry.next, entry.previous = first[slot], 0
            if first[slot]:
                entries[first[slot] - 1].previous = indices[i] + 1
            held[0] += first[slot] == 0
            first[slot] = indices[i] + 1


@kernel
def unlink_edges(slots: Int32, entries: np.ndarray, first: Int32, held: Int64) -> None:
    for slot in slots:
        while first[slot]:
            _unlink(first[slot] - 1, entries, first, held)


@kernel
def combine(
    slots: Int32, summed: bool, rate: float, entries: np.ndarray, first: Int32, kept: Flags, values: Floats
) -> None:
    """Whether each edge has an entry, and its weight and time. Unless `summed`, the row that changed last decides."""
    for i in range(len(slots)):
        weight, time, last, link = 0.0, -np.inf, first[slots[i]], first[slots[i]]
        kept[i] = link != 0
        while link:
            entry = entries[link - 1]
            if _precedes(entries[last - 1], entry):
                last = link
            later = max(time, entry.time)
            if rate > 0:
                weight = weight * 2.0 ** (rate * (time - later)) + entry.weight * 2.0 ** (rate * (entry.time - later))
            else:
                weight += entry.weight
            time, link = later, entry.next
        if last:
            values[i, 0], values[i, 1] = weight if summed else entries[last - 1].weight, time
