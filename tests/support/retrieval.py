"""The labelled graphs of the RaDE paper, and its measure of retrieval."""

import numpy as np

from tests.support import graphs
from tests.support.needs import data_file

FILES = {
    "wiki": ("Wiki_edgelist.txt", "Wiki_category.txt"),
    "small-cora": ("cora_edgelist.txt", "cora_labels.txt"),
    "blogcatalog": ("bc_adjlist.txt", "bc_labels.txt"),
}


def labelled(name):
    """The undirected adjacency matrix, and a nodes × labels 0/1 matrix."""
    links, labels = (_pairs(file) for file in FILES[name])
    ids = np.unique(labels[:, 0])
    links = np.searchsorted(ids, links)
    member = np.zeros((len(ids), labels[:, 1].max() + 1), np.float32)
    member[np.searchsorted(ids, labels[:, 0]), labels[:, 1]] = 1
    return graphs.adjacency(np.vstack([links, links[:, ::-1]]), len(ids)), member


def mean_average_precision(vectors, member, *, cosine):
    """Each item queries all, itself first. A hit shares a label with the query, and ties fall in a random order."""
    shuffle = np.random.default_rng(0).permutation(len(vectors))
    vectors, member = np.asarray(vectors, np.float64)[shuffle], member[shuffle]
    if cosine:
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    lengths = 0 if cosine else (vectors**2).sum(axis=1)
    total = 0
    for queries in np.array_split(np.arange(len(vectors)), len(vectors) // 500 + 1):
        distances = lengths - 2 * vectors[queries] @ vectors.T
        distances[np.arange(len(queries)), queries] = -np.inf
        hits = np.take_along_axis(member[queries] @ member.T > 0, np.argsort(distances, kind="stable"), axis=1)
        precisions = hits.cumsum(axis=1) / np.arange(1, len(vectors) + 1)
        total += ((precisions * hits).sum(axis=1) / hits.sum(axis=1)).sum()
    return total / len(vectors)


def _pairs(file):
    lines = ([int(word) for word in line.split()] for line in data_file(file).read_text().splitlines())
    return np.array([(first, other) for first, *others in lines for other in others])
