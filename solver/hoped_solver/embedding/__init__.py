"""HOPE itself: the solve, its result, its alignment and its error."""

from hoped_solver.embedding.approximation import approximation_error
from hoped_solver.embedding.result import Embedding
from hoped_solver.embedding.solve import hope

__all__ = ["Embedding", "approximation_error", "hope"]
