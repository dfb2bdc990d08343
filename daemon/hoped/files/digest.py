"""Recognises a file that only grows."""

import os

import xxhash

_SPAN = 2**16


def prefix_digest(descriptor: int, offset: int) -> str:
    """A digest of the start and the end of the file's first `offset` bytes."""
    span = min(offset, _SPAN)
    return xxhash.xxh3_64_hexdigest(os.pread(descriptor, span, 0) + os.pread(descriptor, span, offset - span))
