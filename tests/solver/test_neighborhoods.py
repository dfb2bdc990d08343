import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp

from hoped_solver import InputError
from hoped_solver.graph.adjacency import checked_graph
from hoped_solver.graph.neighborhoods import neighborhoods
from tests.support.churn import Churn, closed_neighborhoods


def codes(dense):
    rows, columns = np.nonzero(dense)
    return (rows << 32 | columns).tolist()


def entries(graph):
    return graph.closed.entries(np.arange(len(graph))).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_patching_gives_the_dense_answer_and_names_the_changes(seed):
    churn = Churn(seed, 40, 200)
    graph, before = neighborhoods(churn.matrix(), churn.keys, None), closed_neighborhoods(churn.matrix())
    for _ in range(30):
        old = graph
        churn.step()
        graph, after = neighborhoods(churn.matrix(), churn.keys, old), closed_neighborhoods(churn.matrix())
        growth = after - np.pad(before, (0, len(after) - len(before)))
        changes = graph.changes_since(old)
        assert entries(graph) == codes(after)
        assert (changes.added.tolist(), changes.removed.tolist()) == (codes(growth > 0), codes(growth < 0))
        before = after


def test_a_large_change_is_built_anew():
    churn = Churn(0, 200, 500)
    old = neighborhoods(churn.matrix(), None, None)
    churn.insert(5000)
    graph = neighborhoods(churn.matrix(), None, old)
    assert graph.changes_since(old) is None
    assert entries(graph) == codes(closed_neighborhoods(churn.matrix()))


def test_one_copy_is_shared_and_goes_with_its_last_user():
    churn = Churn(0, 40, 200)
    graph = neighborhoods(churn.matrix(), None, None)
    assert neighborhoods(churn.matrix(), None, None) is graph
    churn.insert(5)
    later = neighborhoods(churn.matrix(), None, graph)
    watched = weakref.ref(graph), weakref.ref(later)
    del graph
    gc.collect()
    assert watched[0]() is None
    del later
    gc.collect()
    assert watched[1]() is None


def test_a_matrix_changed_in_place_is_noticed():
    matrix = sp.csr_array(([1.0], ([0], [1])), shape=(3, 3))
    old = neighborhoods(matrix, None, None)
    matrix.indices[0] = 2
    assert neighborhoods(matrix, None, old).closed.row(0).tolist() == [0, 2]


def test_unsorted_and_repeated_entries_are_put_right_in_a_copy():
    matrix = sp.csr_array(([1.0, 1.0, 1.0], [2, 1, 2], [0, 3, 3, 3]), shape=(3, 3))
    assert neighborhoods(checked_graph(matrix).matrix, None, None).closed.row(0).tolist() == [0, 1, 2]
    assert matrix.indices.tolist() == [2, 1, 2]


def test_bad_input_names_the_cause():
    with pytest.raises(InputError, match="keys must be 3 integers"):
        neighborhoods(sp.csr_array((3, 3)), [1, 2], None)
    with pytest.raises(InputError, match="leave previous out"):
        neighborhoods(sp.csr_array((2, 2)), None, neighborhoods(sp.csr_array((3, 3)), None, None))
