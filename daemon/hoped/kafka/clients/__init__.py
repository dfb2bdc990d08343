"""kafka-python's clients, with time limits and errors where it has none.

Only this package reaches into the library's internals, and it is why the library's minor version is pinned.
"""

from hoped.kafka.clients.consumer import Consumer
from hoped.kafka.clients.network import RefusedError, network_client
from hoped.kafka.clients.producer import Batch, Headers, NoCoordinatorError, Producer, Record
from hoped.kafka.clients.sasl import LOGIN_PATIENCE, Lease, Login, SigningKeys

__all__ = [
    "LOGIN_PATIENCE",
    "Batch",
    "Consumer",
    "Headers",
    "Lease",
    "Login",
    "NoCoordinatorError",
    "Producer",
    "Record",
    "RefusedError",
    "SigningKeys",
    "network_client",
]
