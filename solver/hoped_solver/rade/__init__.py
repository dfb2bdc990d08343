"""RaDE: vectors whose every coordinate is the affinity to a named representative node."""

from hoped_solver.rade.embedding import Rade, rade, rade_from_features, rade_from_rankings
from hoped_solver.rade.forms import DEFAULT, PAPER, Form

__all__ = ["DEFAULT", "PAPER", "Form", "Rade", "rade", "rade_from_features", "rade_from_rankings"]
