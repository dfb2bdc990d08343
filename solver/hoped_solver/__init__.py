"""HOPE embeddings of a directed graph, warm-started from an earlier one."""

from importlib import import_module
from typing import TYPE_CHECKING

from hoped_solver.errors import ClusterError, InputError

if TYPE_CHECKING:
    from hoped_solver.embedding import Embedding, approximation_error, hope
    from hoped_solver.proximity.adamic_adar import AdamicAdar
    from hoped_solver.proximity.balanced_katz import BalancedKatz
    from hoped_solver.proximity.base import Proximity
    from hoped_solver.proximity.common_neighbors import CommonNeighbors
    from hoped_solver.proximity.katz import Katz
    from hoped_solver.proximity.rooted_pagerank import RootedPageRank

__all__ = [
    "AdamicAdar",
    "BalancedKatz",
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


def __getattr__(name: str) -> object:
    # Imported on first use, so that a reader of vectors can use this package's plain modules without loading numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package = "embedding" if name in ("Embedding", "approximation_error", "hope") else "proximity"
    return getattr(import_module(f"{__name__}.{package}"), name)


def __dir__() -> list[str]:
    return __all__
