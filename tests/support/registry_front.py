"""A stand-in for a registry and the proxy before it, for the faults and the logins that a real one will not show."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hoped.kafka.registry import Registry
from tests.support.registry import writer


class Front:
    """Serves `answers` by path. A `fault`, as (status, body, headers), is the answer to everything."""

    def __init__(self, tls=None):
        self.answers, self.requests, self.fault = {}, [], None
        front = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                front.requests.append((self.path, self.headers["Authorization"]))
                found = front.answers.get(self.path)
                usual = (200, json.dumps(found), {}) if found else (404, '{"error_code": 40403}', {})
                status, body, headers = front.fault or usual
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        Registry.answered.discard(self.url)  # an earlier test may have had this port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, **more):
        schema_id = len(self.answers) + 1
        text = schema if isinstance(schema, str) else json.dumps(schema)
        self.answers[f"/schemas/ids/{schema_id}"] = {"schema": text, **more}
        return schema_id

    def writer(self, schema):
        return writer(self.register(schema), schema)
