"""The output topics as one file of JSON lines."""

import errno
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import msgspec

from hoped.errors import HopedError, UnavailableError
from hoped.files.digest import prefix_digest
from hoped.model.records import REJECTED, Message
from hoped.model.sink import SinkPosition

_CHUNK = 4 * 2**20
_LINE_START = b'{"topic":'
_NULL = msgspec.Raw(b"null")
_LASTING = (errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)


class _Line(msgspec.Struct, gc=False):
    topic: str
    key: str | None
    value: msgspec.Raw


class FileSink:
    """A `Sink` that appends `{"topic": …, "key": …, "value": …}` lines."""

    def __init__(self, path: Path) -> None:
        self._path = Path(path)
        self._file: FileIO | None = None
        self._size = 0  # of the whole, durable lines
        self._unread_from = 0

    def open(self, position: SinkPosition | None) -> bool:
        self.close()
        with self._reporting():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(self._path, "a+")
            descriptor = self._file.fileno()
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise HopedError(f"another hoped writes to {self._path}; stop it, or choose another output") from None
            if not _LINE_START.startswith(os.pread(descriptor, len(_LINE_START), 0).rstrip(b"\0")):
                self.close()
                raise HopedError(f"{self._path} holds something other than hoped's output; choose another file")
            self._size = _end_of_last_line(descriptor)
            os.ftruncate(descriptor, self._size)
            os.fsync(descriptor)
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            saved = position or {}
            size = saved.get("size", 0)
            intact = size <= self._size and saved.get("mark") == prefix_digest(descriptor, size)
        self._unread_from = size if intact else 0
        return bool(intact)

    def read_back(self) -> Iterator[list[Message]]:
        decode = msgspec.json.Decoder(_Line).decode
        with self._reporting(), self._path.open("rb") as file:
            offset = file.seek(self._unread_from)
            while texts := file.readlines(_CHUNK):
                messages = []
                for text in texts:
                    try:
                        line = decode(text)
                    except ValueError as error:
                        raise HopedError(
                            f"{self._path} is damaged in the line at byte {offset} ({error}); "
                            "move it away to have all vectors written to a new file"
                        ) from None
                    offset += len(text)
                    if line.topic != REJECTED:
                        messages.append(
                            Message(line.topic, line.key, None if line.value == _NULL else bytes(line.value))
                        )
                yield messages
        self._unread_from = offset

    def claim(self) -> None:
        """The lock that `open` took already keeps other writers out."""

    def write(self, messages: Sequence[Message]) -> SinkPosition:
        if self._file is None:
            raise UnavailableError(f"{self._path} is not open")
        descriptor = self._file.fileno()
        with self._reporting():
            status = os.fstat(descriptor)
            if status.st_size < self._size or not (self._path.exists() and os.path.samestat(status, self._path.stat())):
                raise HopedError(f"{self._path} was truncated, moved or deleted; start again to write all vectors anew")
            if messages:
                lines = [_Line(topic, key, msgspec.Raw(value) if value else _NULL) for topic, key, value in messages]
                self._append(descriptor, msgspec.json.Encoder().encode_lines(lines), status.st_size > self._size)
            return {"size": self._size, "mark": prefix_digest(descriptor, self._size)}

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _append(self, descriptor: int, data: bytes, torn: bool) -> None:
        try:
            if torn:
                os.ftruncate(descriptor, self._size)
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.fsync(descriptor)
        except OSError:
            # Whole lines go too: after a failed sync they may not be on the disk, and the caller writes them again.
            with suppress(OSError):
                os.ftruncate(descriptor, self._size)
            raise
        self._size += len(data)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = HopedError if error.errno in _LASTING else UnavailableError
            raise kind(f"cannot write {self._path}: {error.strerror}") from None


def _end_of_last_line(descriptor: int) -> int:
    for end in range(os.fstat(descriptor).st_size, 0, -_CHUNK):
        start = max(0, end - _CHUNK)
        if (found := os.pread(descriptor, end - start, start).rfind(b"\n")) >= 0:
            return start + found + 1
    return 0
