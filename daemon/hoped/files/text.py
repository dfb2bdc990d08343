"""Opens a file of edges, compressed or not, and reads its text in blocks of whole lines."""

import io
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa

from hoped.ingest import limits

_BLOCK_CHARACTERS = 4 * 2**20
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
_NOT_TEXT = (
    'not UTF-8 text; save it as UTF-8 (in Excel, as "CSV UTF-8"), unpack a ZIP archive, '
    f"or end a compressed file's name in one of {' '.join(_CODECS)}"
)


class FileFaultError(Exception):
    """A fault in a file's content, and its place, such as "line 7"."""

    def __init__(self, place: str, reason: str) -> None:
        super().__init__(f"{place}: {reason}")


class TextBlock(NamedTuple):
    first_line: int
    data: bytes  # valid UTF-8, in which each line ends in \n


def format_suffix(path: Path) -> str:
    """The name's suffix in lower case, before that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in _CODECS else path).suffix.lower()


def decompressed(raw: BinaryIO, path: Path) -> BinaryIO:
    codec = _CODECS.get(path.suffix.lower())
    if codec is None:
        return raw
    return cast(BinaryIO, lzma.LZMAFile(raw) if codec == "xz" else pa.CompressedInputStream(raw, codec))


def blocks(stream: BinaryIO) -> Iterator[TextBlock]:
    # Bad bytes pass as surrogates and fail in `encode`, where their line is known.
    reader = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
    line = 1
    try:
        while text := reader.read(_BLOCK_CHARACTERS):
            text += reader.readline(limits.RECORD_BYTES + 1)
            # Each of several files that were joined may have begun with a byte-order mark.
            text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n").removesuffix("\n") + "\n"
            try:
                data = text.encode()
            except UnicodeEncodeError as error:
                raise FileFaultError(f"line {line + text.count(chr(10), 0, error.start)}", _NOT_TEXT) from None
            if (zero := data.find(0)) >= 0:
                raise FileFaultError(f"line {line + data.count(10, 0, zero)}", f"a zero byte, so it is {_NOT_TEXT}")
            count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))  # several times as fast as `count`
            if len(data) - data.rfind(10, 0, -1) - 2 > limits.RECORD_BYTES:
                raise FileFaultError(f"line {line + count - 1}", f"over the limit of {limits.RECORD_BYTES} bytes")
            yield TextBlock(line, data)
            line += count
    finally:
        if not stream.closed:
            reader.detach()  # the stream is its opener's to close
