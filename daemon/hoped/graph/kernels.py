"""Compiled loops of the id table and the edge store.

Both use a hash table with linear probing. A bucket is 0 when empty, and otherwise holds 32 bits of the hash above
the entry's index plus one, so the table can be resized, and a bucket removed, without a look at the entries.
"""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Flags, Floats
from hoped_solver.kernels.jit import inlined, kernel
from hoped_solver.kernels.simd import prefetch_element

Bytes = NDArray[np.uint8]
Int32 = NDArray[np.int32]
Int64 = NDArray[np.int64]
Words = NDArray[np.uint64]

NONE = -1
OUT, IN = 0, 1  # a side: the column of `ends`, and of the list heads in `nodes`
DEGREE = 2  # nodes[row, DEGREE + side]
PREVIOUS = 2  # links[slot, side] is the next edge of the list, and links[slot, PREVIOUS + side] the one before
USED, FREE, EDGES, NODES = 0, 1, 2, 3  # the edge store's counters; the first two: slots ever used, the first free one
ROWS, SPARE, HEAP = 0, 1, 2  # the id table's counters: rows ever used, rows to reuse, bytes used
TIMES_IN_BLOCK = 32

_LOW = 0xFFFFFFFF
_AHEAD = 8


@kernel
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return word ^ (word >> np.uint64(32))


@kernel
def _vacate(buckets: Int64, hole: int) -> None:
    """Empty a bucket, and move back the later ones that probed past it."""
    mask = len(buckets) - 1
    at = (hole + 1) & mask
    while buckets[at] != 0:
        if (at - (buckets[at] >> 32)) & mask >= (at - hole) & mask:
            buckets[hole] = buckets[at]
            hole = at
        at = (at + 1) & mask
    buckets[hole] = 0


@kernel
def insert_buckets(entries: Int64, buckets: Int64) -> None:
    mask = len(buckets) - 1
    for entry in entries:
        if entry != 0:
            at = (entry >> 32) & mask
            while buckets[at] != 0:
                at = (at + 1) & mask
            buckets[at] = entry


@kernel
def remove_buckets(entries: Int64, buckets: Int64) -> None:
    mask = len(buckets) - 1
    for entry in entries:
        at = (entry >> 32) & mask
        while buckets[at] != entry:
            at = (at + 1) & mask
        _vacate(buckets, at)


@kernel
def hash_texts(offsets: Int64, text: Bytes, seed: np.uint64, hashes: Words) -> None:
    for i in range(len(hashes)):
        word = seed
        for at in range(offsets[i], offsets[i + 1]):
            word = (word ^ np.uint64(text[at])) * np.uint64(0x9E3779B97F4A7C15)
            word ^= word >> np.uint64(29)
        hashes[i] = _mix(word)


@kernel
def find_ids(
    offsets: Int64,
    text: Bytes,
    tags: Int64,
    add: bool,
    buckets: Int64,
    spans: Int64,
    heap: Bytes,
    spare: Int32,
    counters: Int64,
    rows: Int32,
    added: Flags,
) -> None:
    """Set rows[i] to the row of text i. An unknown text gets a row if `add`, and otherwise NONE."""
    mask = len(buckets) - 1
    last = len(rows) - 1
    for i in range(len(rows)):
        # A look-up misses the cache three times in a row, so each step is begun for a later id.
        prefetch_element(buckets, tags[min(i + 3 * _AHEAD, last)] & mask)
        prefetch_element(spans, 2 * (buckets[tags[min(i + 2 * _AHEAD, last)] & mask] & _LOW) - 2)
        prefetch_element(heap, spans[max(0, (buckets[tags[min(i + _AHEAD, last)] & mask] & _LOW) - 1), 0])
        start, size = offsets[i], offsets[i + 1] - offsets[i]
        at = tags[i] & mask
        row = NONE
        while buckets[at] != 0 and row == NONE:
            candidate = (buckets[at] & _LOW) - 1
            if buckets[at] >> 32 == tags[i] and spans[candidate, 1] == size:
                stored, difference = spans[candidate, 0], 0
                for k in range(size):
                    difference |= heap[stored + k] ^ text[start + k]
                if difference == 0:
                    row = candidate
            at = (at + 1) & mask
        if row == NONE and add:
            if counters[SPARE] > 0:
                counters[SPARE] -= 1
                row = spare[counters[SPARE]]
            else:
                row = counters[ROWS]
                counters[ROWS] += 1
            for k in range(size):
                heap[counters[HEAP] + k] = text[start + k]
            spans[row, 0], spans[row, 1] = counters[HEAP], size
            counters[HEAP] += size
            buckets[at] = (tags[i] << 32) | (row + 1)
            added[i] = True
        rows[i] = row


@kernel
def gather_texts(starts: Int64, offsets: Int64, heap: Bytes, text: Bytes) -> None:
    for i in range(len(starts)):
        for k in range(offsets[i + 1] - offsets[i]):
            text[offsets[i] + k] = heap[starts[i] + k]


@kernel
def _edge_tag(source: int, target: int, seed: np.uint64) -> int:
    return np.int64(_mix(((np.uint64(source) << np.uint64(32)) | np.uint64(target)) ^ seed) >> np.uint64(33))  # type: ignore[return-value]


@inlined
def _probe_edge(source: int, target: int, tag: int, buckets: Int64, ends: Int32) -> tuple[int, int]:
    """The edge's bucket and slot, or an empty bucket for it and NONE."""
    mask = len(buckets) - 1
    at, slot = tag & mask, NONE
    while buckets[at] != 0:
        candidate = (buckets[at] & _LOW) - 1
        if buckets[at] >> 32 == tag and ends[candidate, OUT] == source and ends[candidate, IN] == target:
            slot = candidate
            break
        at = (at + 1) & mask
    return at, slot


@kernel
def find_edges(pairs: Int32, seed: np.uint64, buckets: Int64, ends: Int32, slots: Int32) -> None:
    for i in range(len(pairs)):
        source, target = pairs[i, OUT], pairs[i, IN]
        slots[i] = _probe_edge(source, target, _edge_tag(source, target, seed), buckets, ends)[1]


@kernel
def change_edges(
    pairs: Int32,
    adding: Flags,
    seed: np.uint64,
    buckets: Int64,
    ends: Int32,
    links: Int32,
    nodes: Int32,
    counters: Int64,
    slots: Int32,
    flipped: Flags,
) -> None:
    """Add or remove each pair in turn. `slots` gets its slot or NONE, and `flipped` whether it came or went."""
    mask = len(buckets) - 1
    for i in range(len(pairs)):
        far, near = min(i + 2 * _AHEAD, len(pairs) - 1), min(i + _AHEAD, len(pairs) - 1)
        prefetch_element(buckets, _edge_tag(pairs[far, OUT], pairs[far, IN], seed) & mask)
        for side in range(2):
            prefetch_element(nodes, 4 * pairs[far, side])
            prefetch_element(links, 4 * nodes[pairs[near, side], side])
        tag = _edge_tag(pairs[i, OUT], pairs[i, IN], seed)
        at, slot = _probe_edge(pairs[i, OUT], pairs[i, IN], tag, buckets, ends)
        flipped[i] = adding[i] == (slot == NONE)
        if flipped[i] and adding[i]:
            slot = counters[FREE]
            if slot == NONE:
                slot = counters[USED]
                counters[USED] += 1
            else:
                counters[FREE] = links[slot, OUT]
            counters[EDGES] += 1
            buckets[at] = (tag << 32) | (slot + 1)
            for side in range(2):
                row = pairs[i, side]
                first = nodes[row, side] if nodes[row, DEGREE + side] else NONE
                ends[slot, side], links[slot, side], links[slot, PREVIOUS + side] = row, first, NONE
                if first != NONE:
                    links[first, PREVIOUS + side] = slot
                nodes[row, side] = slot
                counters[NODES] += nodes[row, DEGREE + OUT] + nodes[row, DEGREE + IN] == 0
                nodes[row, DEGREE + side] += 1
        elif flipped[i]:
            _vacate(buckets, at)
            for side in range(2):
                row, after, before = pairs[i, side], links[slot, side], links[slot, PREVIOUS + side]
                if before == NONE:
                    nodes[row, side] = after
                else:
                    links[before, side] = after
                if after != NONE:
                    links[after, PREVIOUS + side] = before
                nodes[row, DEGREE + side] -= 1
                counters[NODES] -= nodes[row, DEGREE + OUT] + nodes[row, DEGREE + IN] == 0
                ends[slot, side] = NONE
            links[slot, OUT] = counters[FREE]
            counters[FREE] = slot
            counters[EDGES] -= 1
        slots[i] = slot


@kernel
def change_weights(
    slots: Int32,
    adding: Flags,
    flipped: Flags,
    given: Floats,
    times: Floats,
    outright: bool,
    summed: bool,
    rate: float,
    weight: Floats,
    time: Floats,
    before: Floats,
    after: Floats,
) -> None:
    """Follow `change_edges` with the weights. `before` and `after` get each edge's weight and time around the event.

    A weight holds at its edge's time, the latest of its events, and decays at `rate` halvings a second.
    `time` is empty where no rule needs it, and infinite in a free slot.
    """
    timed = len(time) > 0
    for i in range(len(slots)):
        slot = slots[i]
        if slot == NONE:
            continue
        old, old_time = 0.0, times[i]
        if not (adding[i] and flipped[i]):
            old = weight[slot]
            if timed:
                old_time = time[slot]
        before[i, 0], before[i, 1] = old, old_time
        if adding[i]:
            new, new_time = given[i], max(old_time, times[i])
            if outright:
                new_time = times[i]
            elif summed and rate > 0:
                new = old * 2.0 ** (rate * (old_time - new_time)) + new * 2.0 ** (rate * (times[i] - new_time))
            elif summed:
                new += old
            weight[slot] = new
            if timed:
                time[slot] = new_time
            after[i, 0], after[i, 1] = new, new_time
        elif timed:
            time[slot] = np.inf


@kernel
def walk(first: int, side: int, links: Int32, slots: Int32) -> None:
    """Fill `slots` with the list of edges that starts at `first`."""
    for i in range(len(slots)):
        slots[i] = first
        first = links[first, side]


@kernel
def note_times(indices: Int32, times: Floats, earliest: Floats) -> None:
    for i in range(len(indices)):
        if indices[i] != NONE:
            block = indices[i] // TIMES_IN_BLOCK
            earliest[block] = min(earliest[block], times[i])


@kernel
def find_before(cutoff: float, blocks: Int64, times: Floats, earliest: Floats, found: Int32) -> int:
    """Write the indices in `blocks` whose time is before `cutoff`, and return their number."""
    count = 0
    for block in blocks:
        earliest[block] = np.inf
        for index in range(block * TIMES_IN_BLOCK, min((block + 1) * TIMES_IN_BLOCK, len(times))):
            if times[index] < cutoff:
                found[count] = index
                count += 1
            else:
                earliest[block] = min(earliest[block], times[index])
    return count


@kernel
def _free_term(term: int, terms: np.ndarray, counters: Int64) -> None:
    terms[term].slot, terms[term].time, terms[term].next = NONE, np.inf, counters[FREE]
    counters[FREE] = term


@kernel
def change_terms(
    slots: Int32,
    clearing: Flags,
    adding: Flags,
    weights: Floats,
    times: Floats,
    first: Int32,
    terms: np.ndarray,
    counters: Int64,
    added: Int32,
) -> None:
    """For each event in turn, drop its edge's terms if `clearing`, and then add one if `adding`.

    first[slot] starts the edge's list of terms. Term 0 is unused, and ends every list.
    """
    for i in range(len(slots)):
        slot, added[i] = slots[i], NONE
        while clearing[i] and first[slot]:
            term = first[slot]
            first[slot] = terms[term].next
            _free_term(term, terms, counters)
        if adding[i]:
            term = counters[FREE]
            if term:
                counters[FREE] = terms[term].next
            else:
                term = counters[USED]
                counters[USED] += 1
            terms[term].slot, terms[term].next = slot, first[slot]
            terms[term].weight, terms[term].time = weights[i], times[i]
            first[slot] = added[i] = term


@kernel
def expire_terms(
    slots: Int32,
    cutoff: float,
    rate: float,
    first: Int32,
    terms: np.ndarray,
    counters: Int64,
    edge_weight: Floats,
    edge_time: Floats,
) -> None:
    """Drop these edges' terms before `cutoff`. Summing the rest again leaves no rounding error of a large one."""
    for slot in slots:
        term, first[slot], edge_weight[slot] = first[slot], 0, 0.0
        while term:
            following = terms[term].next
            if terms[term].time < cutoff:
                _free_term(term, terms, counters)
            else:
                edge_weight[slot] += terms[term].weight * 2.0 ** (rate * (terms[term].time - edge_time[slot]))
                terms[term].next, first[slot] = first[slot], term
            term = following
