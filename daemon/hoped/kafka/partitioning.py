"""Where Java's default partitioner puts a key: by its 32-bit MurmurHash2. Here it is computed for many keys at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from kafka import TopicPartition
from kafka.partitioner import murmur2
from numpy.typing import NDArray

from hoped.kafka.clients import Record

_SEED, _MIX = np.uint32(0x9747B28C), np.uint32(0x5BD1E995)
_LONGEST_IN_BULK = 256  # keys are padded to the longest among them


def by_partition(records: list[Record], partitions: Sequence[TopicPartition]) -> dict[TopicPartition, list[Record]]:
    """Each partition's records, in their order. Those without a key go to the first."""
    if len(partitions) == 1:
        return {partitions[0]: records}
    keys = [key for _, key, _ in records]
    apart = {index: key for index, key in enumerate(keys) if key is None or len(key) > _LONGEST_IN_BULK}
    hashes = _murmur2([b"" if index in apart else key or b"" for index, key in enumerate(keys)])
    hashes[list(apart)] = [0 if key is None else murmur2(key) for key in apart.values()]
    numbers = (hashes & 0x7FFFFFFF) % len(partitions)
    parts: dict[int, list[Record]] = {number: [] for number in np.unique(numbers).tolist()}
    for number, record in zip(numbers.tolist(), records, strict=True):
        parts[number].append(record)
    return {partitions[number]: part for number, part in parts.items()}


def _murmur2(keys: list[bytes]) -> NDArray[np.uint32]:
    lengths = np.fromiter(map(len, keys), np.uint32, len(keys))
    whole = lengths // 4
    width = int(whole.max(initial=0)) + 1
    words = np.array(keys, f"S{4 * width}").view("<u4").reshape(-1, width)
    mixed = words * _MIX
    mixed = (mixed ^ mixed >> 24) * _MIX
    hashes: NDArray[Any] = _SEED ^ lengths
    for column in range(width - 1):
        hashes = np.where(column < whole, hashes * _MIX ^ mixed[:, column], hashes)
    hashes = np.where(lengths % 4, (hashes ^ words[np.arange(len(keys)), whole]) * _MIX, hashes)
    hashes = (hashes ^ hashes >> 13) * _MIX
    return np.asarray(hashes ^ hashes >> 15)
