"""HOPE, RaDE and ambiguity scores: mathematics on arrays."""
