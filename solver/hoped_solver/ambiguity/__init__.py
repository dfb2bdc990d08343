"""Ambiguous nodes: those that may stand for two things, such as two authors with one name."""

from hoped_solver.ambiguity.scores import Ambiguity, ambiguity

__all__ = ["Ambiguity", "ambiguity"]
