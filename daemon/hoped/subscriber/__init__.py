"""A live in-memory copy of the output topics. Nothing here imports numba."""

from hoped.serve.queries import UnknownNodeError
from hoped.subscriber.changes import Update
from hoped.subscriber.client import Subscriber

__all__ = ["Subscriber", "UnknownNodeError", "Update"]
