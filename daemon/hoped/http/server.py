"""The HTTP server, on a thread of its own."""

import errno
import os
import socket
import threading
from dataclasses import replace

import uvicorn

from hoped.errors import HopedError
from hoped.http.access import Access, Address
from hoped.http.app import create_app
from hoped.query.view import View
from hoped.settings import Settings

UNREAD_SECONDS = 30


class HttpServer:
    """Binds at once, so that a bad address or token stops the command before any long work."""

    def __init__(self, view: View, settings: Settings) -> None:
        address = Address.resolve(settings.listen)
        config = uvicorn.Config(
            create_app(view, Access(settings, address)),
            interface="asgi3",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,  # paths hold node ids
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._socket = _listen(address)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), name="http", daemon=True)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
        self.url = f"http://{replace(address, host=host, port=self._socket.getsockname()[1])}"

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(timeout=2)
        self._socket.close()


def _listen(address: Address) -> socket.socket:
    try:
        listener = socket.create_server(
            (address.host, address.port),
            family=address.family,
            dualstack_ipv6=address.host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        advice = "; choose another port with --listen" if error.errno == errno.EADDRINUSE else ""
        raise HopedError(f"cannot listen on {address}: {os.strerror(error.errno or 0)}{advice}") from None
    # Connections inherit this. Without it each answer's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A client that never reads its answer would keep the room that its body took.
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):
        listener.setsockopt(socket.IPPROTO_TCP, option, UNREAD_SECONDS * 1000)
    return listener
