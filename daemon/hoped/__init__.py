"""The HOPE daemon: keeps the embeddings of a changing directed graph current."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hoped.subscriber import Subscriber

__all__ = ["Subscriber"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `hoped --help` loads neither NumPy nor Kafka.
    if name == "Subscriber":
        from hoped.subscriber import Subscriber

        return Subscriber
    raise AttributeError(f"module 'hoped' has no attribute {name!r}")
