"""A live in-memory copy of the output topics. Nothing here imports numba."""

from hoped.query.unknown import UnknownNodeError, UnknownTypeError
from hoped.subscriber.client import Subscriber
from hoped.subscriber.updates import Update

__all__ = ["Subscriber", "UnknownNodeError", "UnknownTypeError", "Update"]
