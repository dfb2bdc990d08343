"""What lets the tests run on several workers at once."""

import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.broker", "tests.support.registry"]

TESTS = Path(__file__).parent

# NumPy and numba read these on import, and the processes that tests start inherit them.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # Idle BLAS threads spin, on the core that the other worker needs.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # numba's cache has no lock: two processes can save different versions of a kernel under one name.
    os.environ["NUMBA_CACHE_DIR"] = str(TESTS / "__pycache__" / f"numba-{worker}")


def pytest_itemcollected(item):
    """A file's tests stay on one worker with their fixtures, as do all that share the image and the API server."""
    deploys = item.path.is_relative_to(TESTS / "deploy") or item.path == TESTS / "test_install.py"
    item.add_marker(pytest.mark.xdist_group("deploy" if deploys else item.nodeid.partition("::")[0]))
