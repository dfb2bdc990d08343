"""The public graphs in `HOPED_DATA`, read without the project's own file reader."""

import numpy as np
import scipy.sparse as sp

from tests.support.needs import data_file

FILES = {
    "cora": "out.subelj_cora_cora",
    "twitter": "out.munmun_twitter_social",
    "slashdot": "soc-Slashdot0902.txt.gz",
    "wiki-vote": "Wiki-Vote.txt",
    "mathoverflow": "sx-mathoverflow.txt.gz",
    "college": "CollegeMsg.txt",
    "bitcoin": "soc-sign-bitcoinotc.csv.gz",
    "facebook": "facebook_combined.txt",
    "condmat": "CA-CondMat.txt",
    "wiki": "Wiki_edgelist.txt",
    "small-cora": "cora_edgelist.txt",
}


def rows(name):
    """Every row of the file as floats: source, target and any further columns."""
    delimiter = "," if name == "bitcoin" else None
    return np.loadtxt(data_file(FILES[name]), comments=("#", "%"), delimiter=delimiter, skiprows=int(name == "condmat"))


def numbered(pairs):
    """The pairs with their nodes numbered in order of first appearance, and each number's original id."""
    ids, first, inverse = np.unique(pairs.ravel(), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[inverse].reshape(-1, 2), ids[order]


def edges(name):
    """The graph's edges in file order, repeats included, as numbered pairs."""
    return numbered(rows(name)[:, :2].astype(np.int64))[0]


def adjacency(pairs, nodes=None):
    """The 0/1 matrix of numbered pairs."""
    nodes = int(pairs.max(initial=-1)) + 1 if nodes is None else nodes
    matrix = sp.csr_array((np.ones(len(pairs), np.float32), (pairs[:, 0], pairs[:, 1])), shape=(nodes, nodes))
    matrix.data[:] = 1
    return matrix


def weights_of(graph):
    """Of a `hoped.graph.Graph`, by the ids of each edge's ends."""
    matrix = graph.snapshot().adjacency.tocoo()
    return dict(zip(zip(graph.names(matrix.row), graph.names(matrix.col), strict=True), matrix.data, strict=True))
