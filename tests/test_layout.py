"""What import-linter cannot check of the two packages."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("package", ["daemon/hoped", "solver/hoped_solver"])
def test_at_most_six_modules_lie_loose(package):
    assert 0 < len(list((ROOT / package).glob("*.py"))) <= 6


def test_the_names_in_the_manual_import_and_a_subscriber_needs_no_numba():
    script = """
import sys
from hoped import Subscriber
from hoped.kafka.settings import KafkaSettings
from hoped.subscriber import UnknownNodeError
assert "numba" not in sys.modules
from hoped.evaluate import evaluate
from hoped.synthetic import social_graph
from hoped_solver import *
from hoped_solver.ambiguity import ambiguity
from hoped_solver.rade import PAPER, rade, rade_from_features
assert callable(hope)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
