"""The mutable graph and the rules by which events change it."""

from hoped.graph.graph import Graph
from hoped.graph.rules import GraphRules
from hoped.graph.snapshot import Changes, Snapshot

__all__ = ["Changes", "Graph", "GraphRules", "Snapshot"]
