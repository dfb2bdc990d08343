"""A checkpoint file: an uncompressed ZIP of one JSON manifest and `.npy` arrays, each with a CRC-32."""

import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import numpy as np

from hoped.errors import HopedError

FORMAT = 4
_MANIFEST = "manifest.json"


class DamagedError(Exception):
    """The file is not what was written."""


class _Header(msgspec.Struct):
    format: int


class _Manifest(_Header):
    arrays: list[str]
    content: msgspec.Raw


def write_archive(path: Path, content: bytes, arrays: Mapping[str, np.ndarray], beat: Callable[[], None]) -> None:
    """Write and sync the file. `content` is JSON, and `beat` is called after each array."""
    # The file holds every node's id and edges, so it is its owner's and their group's alone.
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o640)) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_MANIFEST, msgspec.json.encode(_Manifest(FORMAT, list(arrays), msgspec.Raw(content))))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
                beat()
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path, skip: str | None = None) -> tuple[int, bytes, dict[str, np.ndarray]]:
    """The format, the content and the arrays, less those whose names start with `skip`."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                text = archive.read(_MANIFEST)
                if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
                    raise HopedError(
                        f"{path} has checkpoint format {found}, and this hoped reads up to {FORMAT}. "
                        "Nothing was changed; run the newer release that wrote it"
                    )
                manifest = msgspec.json.decode(text, type=_Manifest)
                names = [name for name in manifest.arrays if not (skip and name.startswith(skip))]
                return found, bytes(manifest.content), {name: _read_array(archive, name) for name in names}
        except HopedError:
            raise
        except Exception as error:  # flipped bits raise nearly anything in zipfile and NumPy, before the CRC is due
            raise DamagedError(str(error) or type(error).__name__) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array: np.ndarray = np.lib.format.read_array(member, allow_pickle=False)
        # The CRC is checked only at the member's end.
        if member.read(1):
            raise DamagedError(f"{name} is longer than its header says")
    return array
