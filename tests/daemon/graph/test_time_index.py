import numpy as np

from hoped.graph.kernels import TIMES_IN_BLOCK
from hoped.graph.time_index import TimeIndex


def test_it_finds_what_a_full_scan_finds():
    rng, index, column = np.random.default_rng(0), TimeIndex(), np.zeros(0)
    for now in range(-50, 150):
        column = np.append(column, np.full(rng.integers(30), np.inf))
        written = rng.permutation(len(column))[:20].astype(np.int32)
        column[written] = now + rng.normal(0, 10, len(written))
        index.note(written, column[written], len(column))
        found = index.take_before(now - 20.0, column)
        assert found.tolist() == np.flatnonzero(column < now - 20).tolist()
        column[found] = np.inf


def test_it_reads_no_block_that_has_nothing_to_expire():
    index, column = TimeIndex(), np.arange(10_000.0)
    index.note(np.arange(10_000, dtype=np.int32), column, 10_000)
    column[TIMES_IN_BLOCK:] = -1  # only a scan would see these
    assert index.take_before(3.0, column).tolist() == [0, 1, 2]
