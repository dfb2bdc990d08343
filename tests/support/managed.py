"""A broker that takes the logins of managed services, and an OAuth issuer whose signed tokens it checks."""

import base64
import json
import ssl
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus

from tests.support.broker import Broker, classpath, free_port
from tests.support.needs import program

CLIENT = ("hoped app", "correct:horse+%é")
EXTENSIONS = {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}
IAM_SESSION_MS = 2000


def openssl(command, folder, given=None):
    arguments = [program("openssl", "install OpenSSL"), *command.split()]
    return subprocess.run(arguments, cwd=folder, input=given, capture_output=True, check=True).stdout


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@contextmanager
def managed_broker(folder):
    """Its listeners are OAUTH and IAM. `folder` gets own.crt, which serves for TLS, and own.key, which signs too."""
    names = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    openssl(f"req -x509 -newkey rsa:2048 -nodes -days 2 {names} -keyout own.key -out own.crt", folder)
    openssl("genrsa -out stranger.key 2048", folder)
    (folder / "own.pem").write_text((folder / "own.key").read_text() + (folder / "own.crt").read_text())
    modulus = bytes.fromhex(openssl("rsa -in own.key -noout -modulus", folder).decode().split("=")[1])
    key = {"kty": "RSA", "kid": "1", "alg": "RS256", "use": "sig", "n": encoded(modulus), "e": "AQAB"}
    (keys := folder / "jwks.json").write_text(json.dumps({"keys": [key]}))
    (folder / "keys").mkdir()
    javac = program("javac", "install the JDK of Java 25")
    source = Path(__file__).with_name("ManagedLogins.java")
    subprocess.run([javac, "-proc:none", "-cp", classpath(), "-d", folder / "classes", source], check=True)
    oauth, iam = "listener.name.oauth.", "listener.name.iam."
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "own.pem",
        "connection.failed.authentication.delay.ms": 0,
        f"{oauth}sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{oauth}oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
        ),
        f"{oauth}oauthbearer.sasl.server.callback.handler.class": "ManagedLogins$OAuth",
        f"{oauth}oauthbearer.connections.max.reauth.ms": 3_600_000,
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "tests",
        "sasl.oauthbearer.clock.skew.seconds": 0,
        f"{iam}sasl.enabled.mechanisms": "AWS_MSK_IAM",
        f"{iam}aws_msk_iam.sasl.jaas.config": "ManagedLogins$Iam required;",
        f"{iam}aws_msk_iam.connections.max.reauth.ms": IAM_SESSION_MS,
    }
    options = [f"-Dlogins.folder={folder}", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"]
    jvm = {"options": options, "classes": [folder / "classes"]}
    with Broker(folder, listeners={"OAUTH": "SASL_SSL", "IAM": "SASL_SSL"}, settings=settings, jvm=jvm) as broker:
        yield broker


class Issuer:
    """A token endpoint over TLS, for `CLIENT` and the scope kafka. `answer` replaces its status, headers and body."""

    def __init__(self, folder):
        self.lifetime, self.key, self.answer = 3600, "own.key", None
        self.issued, self.requests = [], 0
        self._folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}/token"
        self._server = None

    def token(self, lifetime, audience="kafka"):
        now = round(time.time())
        claims = {"sub": "ann", "iss": "tests", "aud": audience, "iat": now, "exp": now + lifetime}
        parts = {"alg": "RS256", "kid": "1"}, claims | {"jti": uuid.uuid4().hex}
        signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
        signature = openssl(f"dgst -sha256 -sign {self.key}", self._folder, signed.encode())
        self.issued.append(token := f"{signed}.{encoded(signature)}")
        return token

    def start(self):
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                issuer.requests += 1
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                status, headers, body = issuer.answer or issuer._grant(self.headers["Authorization"], form)
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._folder / "own.pem")
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _grant(self, authorization, form):
        client = base64.b64decode(authorization.removeprefix("Basic ")).decode().split(":")
        if tuple(map(unquote_plus, client)) != CLIENT:
            return 401, {}, {"error": "invalid_client", "error_description": "Unknown client\r\nor secret"}
        if (form["grant_type"], form.get("scope")) != ("client_credentials", "kafka"):
            return 400, {}, {"error": "invalid_scope"}
        token = self.token(self.lifetime, form.get("audience", "kafka"))
        return 200, {}, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
