"""The files that a path stands for: itself, the parts in a folder, or the matches of a pattern."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from hoped.errors import HopedError
from hoped.files.text import format_suffix

STANDARD_INPUT = Path("-")
_TABLE_LOGS = ("_delta_log", ".hoodie")


class _Listed(Path):
    """Several paths as one, which messages can name."""

    members: Sequence[Path]


def as_one(paths: Sequence[Path]) -> Path:
    """For what a shell has made of a pattern."""
    if len(paths) == 1:
        return paths[0]
    listed = _Listed(f"{paths[0]} and {len(paths) - 1} more")
    listed.members = paths
    return listed


def is_pattern(path: Path) -> bool:
    return glob.escape(str(path)) != str(path) and not path.exists()


def parts_of(path: Path) -> list[Path]:
    """In the order of their names, in which 2 comes before 10."""
    if isinstance(path, _Listed):
        matches = list(path.members)
    elif is_pattern(path):
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_by_number)  # noqa: PTH207
    elif path.is_dir():
        matches = [path]
    else:
        return [Path(path)]
    parts = list(dict.fromkeys(part for match in matches for part in (_within(match) if match.is_dir() else [match])))
    if not parts:
        raise HopedError(f"cannot read {path}: {'it holds' if matches else 'the pattern matches'} no files")
    return parts


def _within(folder: Path) -> list[Path]:
    """Spark and others start the names of their own files with _ or a dot."""
    if any((folder / log).exists() for log in _TABLE_LOGS):
        raise HopedError(f"{folder} is a Delta or Hudi table, whose files hold deleted rows too; export it as Parquet")
    parts = []
    for parent, folders, files in folder.walk(on_error=_unreadable, follow_symlinks=True):
        folders[:] = [name for name in folders if name[0] not in "_."]
        parts += [parent / name for name in files if name[0] not in "_."]
    parts.sort(key=_by_number)
    suffixes = {suffix: part for part in parts if (suffix := format_suffix(part))[1:].isalpha()}
    if len(suffixes) > 1:
        one, other, *_ = suffixes.values()
        raise HopedError(
            f"{folder} holds files of several kinds, such as {one.name} and {other.name}; "
            f"choose the edges with a pattern, like '{folder}/**/*{one.suffix}'"
        )
    return parts


def _unreadable(error: OSError) -> None:
    raise HopedError(f"cannot read {error.filename}: {error.strerror}")


def _by_number(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in path.parts]
