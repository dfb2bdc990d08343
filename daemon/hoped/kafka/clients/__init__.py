"""kafka-python's clients, with time limits and errors where it has none.

Only this package reaches into the library's internals, and it is why the library's minor version is pinned.
"""

from hoped.kafka.clients.consumer import Consumer
from hoped.kafka.clients.network import RefusedError, network_client
from hoped.kafka.clients.producer import Batch, Headers, NoCoordinatorError, Producer, Record

__all__ = ["Batch", "Consumer", "Headers", "NoCoordinatorError", "Producer", "Record", "RefusedError", "network_client"]
