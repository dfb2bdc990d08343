"""Connections that give up in time, and say why."""

import re
import socket
import ssl
import time
import traceback
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector

from hoped.kafka.clients.routing import RoutedConnections
from hoped.kafka.clients.sasl import NoCredentialsError

_LOGIN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_CERTIFICATE_ERRORS = re.compile(r"CERTIFICATE_VERIFY_FAILED|ALERT_\w*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)")
_TOO_MANY_LOGINS = "Too many connects"  # MSK limits their rate, and gives this the code of a refusal
_LOGIN_PAUSE = 0.5
_READ_SIZE = 1 << 20
_LOOK_AGAIN_MS = 20


class RefusedError(errors.KafkaError):
    """A login or a certificate was refused, so that trying again is pointless."""


def network_client(**config: Any) -> KafkaNetClient:
    """For the `kafka_client` argument of every client."""
    net = NetworkSelector(**config)
    return _Client(net=net, manager=_Connections(net, **config))


class _Client(KafkaNetClient):
    _manager: Any
    poll: Any

    def connection_delay(self, node_id: Any) -> float:
        """For how long a producer sleeps while a broker is not ready. The library's would spin, and hold the GIL."""
        return _LOOK_AGAIN_MS

    def await_ready(self, node_id: Any, timeout_ms: Any = 30_000) -> bool:
        while self.throttle_delay(node_id) and not self._manager.closed:  # the library takes a throttle for a failure
            self.poll(_LOOK_AGAIN_MS)
        return bool(super().await_ready(node_id, timeout_ms))  # type: ignore[no-untyped-call]


class _Connections(RoutedConnections):
    def __init__(self, net: NetworkSelector, **config: Any) -> None:
        super().__init__(net, **config, socket_connection_setup_timeout_ms=config["bootstrap_timeout_ms"])
        self.cluster.config["allow_auto_create_topics"] = False  # the clients' own option does not get this far
        self._failure: BaseException | None = None
        self._log_in_after: dict[object, float] = {}

    def bootstrap(self, timeout_ms: float | None = None, refresh: bool = True) -> None:
        """Name the cause of a failure, and leave no thread behind: the half-built client cannot be closed."""
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException as error:
            self._net.stop()
            cause = self._failure  # closing fails the connections that still wait
            self.close()
            self._net.close()
            if isinstance(error, errors.KafkaTimeoutError) and cause:
                raise cause from None
            raise

    def maybe_raise_auth_failure(self, node_id: object) -> None:
        """Runs before each new connection. The library would repeat a refused login until its time ran out."""
        if isinstance(self._failure, RefusedError) and not self.bootstrapped:
            raise self._failure

    def connection_delay(self, node_id: Any) -> Any:
        """After a failed login the library would connect again at once."""
        return max(super().connection_delay(node_id), self._log_in_after.get(node_id, 0) - time.monotonic())

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        # The TLS handshake has no time limit of its own.
        def give_up() -> None:
            if conn.initializing:
                conn.close(errors.KafkaConnectionError(f"no answer from {node.host}:{node.port}"))

        self._net.call_at(options["timeout_at"], give_up)
        conn.close_future.add_errback(partial(self._remember, node.node_id))
        await super()._connect(node, conn, **options)  # type: ignore[misc]

    async def _build_transport(self, node: Any, **options: Any) -> Any:
        transport = await super()._build_transport(node, **options)  # type: ignore[misc]
        transport._sock_recv = partial(_receive, transport._sock)
        return transport

    def _remember(self, node_id: object, error: BaseException) -> None:
        traceback.clear_frames(error.__traceback__)  # they hold the socket, which the library does not close
        refused = isinstance(error, _LOGIN_ERRORS) or bool(_CERTIFICATE_ERRORS.search(str(error)))
        if isinstance(error, NoCredentialsError) or _TOO_MANY_LOGINS in str(error):
            refused, self._log_in_after[node_id] = False, time.monotonic() + _LOGIN_PAUSE
        if not isinstance(self._failure, RefusedError):  # which says more than another broker's silence
            self._failure = RefusedError(error) if refused else error


def _receive(connection: socket.socket) -> tuple[bytes, Exception | None]:
    """What has arrived, or else why nothing more will.

    The library drops bytes that come together with the stream's end, such as the reason for a refused login. It also
    reads 4 kB at a time, and after each read waits for the GIL, which a busy thread holds for 5 ms.
    """
    chunks, failure = [], None
    try:
        while chunk := connection.recv(_READ_SIZE):
            chunks.append(chunk)
        failure = errors.KafkaConnectionError("socket disconnected")
    except BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError:
        pass
    except OSError as error:
        failure = errors.KafkaConnectionError(error)
    return b"".join(chunks), None if chunks else failure  # the next read meets the end again
