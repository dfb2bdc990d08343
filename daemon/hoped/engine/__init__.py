"""The graph and its vectors. `Engine` is their only owner; all else gets immutable values or a read-only view."""

from hoped.engine.engine import Engine

__all__ = ["Engine"]
