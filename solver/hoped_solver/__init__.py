from hoped_solver.approximation import approximation_error
from hoped_solver.embedding import Embedding
from hoped_solver.errors import ClusterError, InputError
from hoped_solver.proximity import AdamicAdar, CommonNeighbors, Katz, Proximity, RootedPageRank
from hoped_solver.solve import hope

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
