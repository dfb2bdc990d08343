"""HOPE, RaDE and ambiguity scores: mathematics on arrays."""

from hoped_solver.errors import ClusterError, InputError
from hoped_solver.first import Embedding, approximation_error, hope
from hoped_solver.proximity import AdamicAdar, CommonNeighbors, Katz, Proximity, RootedPageRank

__all__ = [
    "AdamicAdar",
    "ClusterError",
    "CommonNeighbors",
    "Embedding",
    "InputError",
    "Katz",
    "Proximity",
    "RootedPageRank",
    "approximation_error",
    "hope",
]
