"""A live in-memory copy of the output topics. Nothing here imports numba."""

from hoped.query.queries import UnknownNodeError
from hoped.subscriber.client import Subscriber
from hoped.subscriber.updates import Update

__all__ = ["Subscriber", "UnknownNodeError", "Update"]
