"""The state folder: numbered checkpoints, of which the newest two good ones are kept."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from hoped.checkpoint.archive import DamagedError, read_archive, write_archive
from hoped.checkpoint.content import Checkpoint
from hoped.errors import HopedError

log = logging.getLogger(__name__)


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = 0  # passed over by `load`
        self._good: Path | None = None
        self._lock = FileLock(path / "lock", thread_local=False)

    def claim(self) -> None:
        """Become the only writer, until `release` or the end of the process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise HopedError(f"another hoped is using the state folder {self.path}; give each its own") from None
        except OSError as error:
            raise HopedError(f"cannot use {self.path} as the state folder: {error.strerror}") from None

    def release(self) -> None:
        self._lock.release()

    def load(self, skip: str | None = None) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if there are none at all."""
        numbered = self._numbered()
        for _, path in reversed(numbered):
            try:
                checkpoint = Checkpoint.decode(*read_archive(path, skip))
            except FileNotFoundError:
                if numbered != self._numbered():  # a running daemon has replaced it meanwhile
                    return self.load(skip)
                raise HopedError(f"cannot read {path}: it is a link to nothing") from None
            except OSError as error:
                raise HopedError(f"cannot read {path}: {error.strerror}") from None
            except (DamagedError, msgspec.DecodeError) as error:
                log.error("%s is damaged (%s); falling back to the checkpoint before it", path, error)
                self.damaged += 1
            else:
                self._good = path
                return checkpoint
        if numbered:
            raise HopedError(
                f"every checkpoint in {self.path} is damaged. Restore the folder from a backup, "
                "or move it away to rebuild the graph from the input"
            )
        return None

    def save(self, checkpoint: Checkpoint, beat: Callable[[], None] = lambda: None) -> int:
        """Add a checkpoint atomically, and return its size. After an error the folder is as it was."""
        older = self._numbered()
        path = self.path / f"checkpoint-{older[-1][0] + 1 if older else 1:09d}.zip"
        partial = self.path / "checkpoint.partial"
        try:
            write_archive(partial, *checkpoint.encode(), beat)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        self._sync()
        for _, old in older:
            if old != self._good:
                old.unlink()
        self._good = path
        return path.stat().st_size

    def begin_version(self, version: int) -> None:
        """Note a version before anyone sees it, so that it cannot come twice after a crash between checkpoints."""
        # An empty file's name needs no space on a full disk, and cannot be torn.
        earlier = list(self.path.glob("version-*"))
        with suppress(OSError):
            (marker := self.path / f"version-{version}").touch()
            for path in earlier:
                if path != marker:
                    path.unlink()

    def begun_version(self) -> int:
        numbers = (path.name.removeprefix("version-") for path in self.path.glob("version-*"))
        return max(map(int, filter(str.isdecimal, numbers)), default=0)

    def _numbered(self) -> list[tuple[int, Path]]:
        try:
            matches = [re.fullmatch(r"checkpoint-(\d+)\.zip", path.name) for path in self.path.iterdir()]
        except FileNotFoundError, NotADirectoryError:
            return []
        return sorted((int(match[1]), self.path / match[0]) for match in matches if match)

    def _sync(self) -> None:
        """A rename is durable only once its folder is."""
        folder = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
