"""HOPE embeddings of a directed graph, warm-started from an earlier one."""

from importlib import import_module
from typing import TYPE_CHECKING

from hoped_solver.errors import ClusterError, InputError
from hoped_solver.proximity import AdamicAdar, CommonNeighbors, Katz, Proximity, RootedPageRank

if TYPE_CHECKING:
    from hoped_solver.approximation import approximation_error
    from hoped_solver.embedding import Embedding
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

# Imported on first use, so that a reader of vectors can use this package's plain modules without loading numba.
_MODULE_OF = {"approximation_error": "approximation", "Embedding": "embedding", "hope": "solve"}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
