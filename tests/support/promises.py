"""The product's promises, checked from their definitions without the project's code."""

import json

import numpy as np

from tests.support.balanced import balanced_scores


def dense(weights):
    """The ids and the matrix of a {(source, target): weight} graph."""
    ids = sorted({node for pair in weights for node in pair})
    row = {node: index for index, node in enumerate(ids)}
    matrix = np.zeros((len(ids), len(ids)))
    for (source, target), weight in weights.items():
        matrix[row[source], row[target]] = weight
    return ids, matrix


def sides(records, ids):
    return (np.array([records[node][side] for node in ids], np.float64) for side in ("source", "target"))


def assert_factorises(records, weights, slack=5e-3, proximity="balanced-katz", decay=None):
    """`records`, by id, are the graph's nodes, and give the scores of a dense SVD of its proximity.

    Under plain Katz a tie can leave the scores open, so no other vectors of their length may come closer to S.
    """
    ids, matrix = dense(weights)
    assert sorted(records) == ids
    source, target = sides(records, ids)
    if proximity == "katz":
        scaled = 0.5 * matrix / np.linalg.norm(matrix, 2)
        truth = np.linalg.solve(np.eye(len(ids)) - scaled, scaled)
        best = np.linalg.norm(np.linalg.svd(truth, compute_uv=False)[source.shape[1] :])
    else:
        truth, best = balanced_scores(matrix, source.shape[1], dense(decay)[1] if decay else 1.0), 0
    assert np.linalg.norm(truth - source @ target.T) <= best + slack * np.linalg.norm(truth)


def assert_in_step(published, own):
    """The topic holds the daemon's nodes, each within 5% of the daemon's vector, or a very short one within 25%."""
    assert published.keys() == own.keys()
    for sent, current in zip(sides(published, own), sides(own, own), strict=True):
        lengths, gaps = np.linalg.norm(current, axis=1), np.linalg.norm(current - sent, axis=1)
        typical = np.sqrt(np.mean(lengths**2))
        assert (gaps <= 0.05 * np.maximum(lengths, 0.1 * typical)).all()
        assert (gaps <= 0.25 * np.maximum(lengths, 0.001 * typical)).all()


def lines_of(path):
    """A file sink's whole lines."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def compacted(lines, topic):
    latest = {line["key"]: line["value"] for line in lines if line["topic"] == topic}
    return {key: value for key, value in latest.items() if value is not None}
