"""Outside things that some tests need. A missing one skips the test, and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name, how_to_get):
    return shutil.which(name) or missing(f"{name} is not on PATH: {how_to_get}")


def data_file(name):
    folder = os.environ.get("HOPED_DATA")
    if not folder or not (Path(folder) / name).exists():
        missing(f"set HOPED_DATA to a folder that holds the public graph {name} (see docs/development.md)")
    return Path(folder).resolve() / name
