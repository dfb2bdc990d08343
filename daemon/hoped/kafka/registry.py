"""A client of a schema registry that speaks Confluent's API."""

import base64
import ssl
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from typing import ClassVar, NamedTuple
from urllib import request
from urllib.error import URLError
from urllib.parse import quote

import msgspec

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.settings import secret, tls_context
from hoped.settings.registry import RegistrySettings

MOST_BYTES = 4 << 20  # of a schema with all that it refers to
MOST_REFERENCES = 200
_TIMEOUT = 10.0
_NOT_FOUND = 40401, 40402, 40403  # a subject, a version, a schema; a wrong path has the plain 404
_ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"


class NoSchemaError(Exception):
    """The registry works, and has no schema to give. The message follows "schema id 7"."""


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: Sequence[str]  # the texts that an Avro schema needs, each after those that it needs itself


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    """Raises `UnavailableError` in an outage. A fault that looks like a wrong setting is a `HopedError` until the
    registry has answered once, and an outage from then on: a proxy is being replaced, or a password renewed."""

    answered: ClassVar[set[str]] = set()  # the URLs, for the clients of all inputs

    def __init__(self, settings: RegistrySettings) -> None:
        self.url = str(settings.schema_registry)
        self._settings = settings
        self._opener()  # a file that cannot be read stops the start

    def schema(self, schema_id: int) -> Schema:
        root = self._get(f"schemas/ids/{schema_id}", f"is unknown to the registry at {self.url}")
        kind, texts, seen = root.schema_type or "AVRO", list[str](), set[_Reference]()

        def follow(answer: _Answer) -> None:
            for reference in answer.references or ():
                if reference not in seen:
                    seen.add(reference)
                    if len(seen) > MOST_REFERENCES or sum(map(len, texts)) > MOST_BYTES:
                        raise NoSchemaError(f"refers to over {MOST_REFERENCES} schemas or {MOST_BYTES} bytes")
                    subject, version = reference.subject, reference.version
                    # Records outlive the versions that they were written with.
                    path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
                    follow(inner := self._get(path, f"refers to version {version} of {subject!r}, which is gone"))
                    texts.append(inner.schema)

        if kind == "AVRO":
            follow(root)
        return Schema(kind, root.schema, texts)

    def _get(self, path: str, if_not_found: str) -> _Answer:
        status, body = self._request(path)
        if status == 200 and len(body) > MOST_BYTES and body.startswith(b"{"):
            raise NoSchemaError(f"is over the limit of {MOST_BYTES} bytes")
        with suppress(ValueError, RecursionError):
            if status == 200:
                answer = msgspec.json.decode(body, type=_Answer)
                self.answered.add(self.url)
                return answer
            if status == 404 and msgspec.json.decode(body, type=_Refusal).error_code in _NOT_FOUND:
                raise NoSchemaError(if_not_found)
        # No message quotes the answer, in which a proxy may repeat the request's login.
        fault = f"the schema registry at {self.url} answers {status} for /{path}"
        if status >= 500 or status in (408, 429):
            raise UnavailableError(fault)
        if status < 300:
            raise UnavailableError(f"{fault}, but with no schema; the URL may be that of a proxy or of a web page")
        if status < 400:
            raise self._misfit(f"{fault}; hoped follows no redirect, so set schema_registry to the final URL")
        if status in (401, 403):
            raise self._misfit(f"{fault}; check schema_registry_username, its password and its right to read schemas")
        raise self._misfit(f"{fault}; check the path in schema_registry, which for Apicurio is /apis/ccompat/v7")

    def _request(self, path: str) -> tuple[int, bytes]:
        try:
            with self._opener().open(f"{self.url}/{path}", timeout=_TIMEOUT) as response:
                return response.status, response.read(MOST_BYTES + 1)
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            fault = f"cannot reach the schema registry at {self.url}: "
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise self._misfit(f"{fault}{cause.verify_message}; check schema_registry_ca_file") from None
            raise UnavailableError(fault + (str(cause) if isinstance(cause, OSError) else "no HTTP answer")) from None

    def _misfit(self, message: str) -> HopedError:
        return (UnavailableError if self.url in self.answered else HopedError)(message)

    def _opener(self) -> request.OpenerDirector:
        """Reads the files each time, to pick up renewed secrets. It has no handler that would follow a redirect."""
        settings, opener = self._settings, request.OpenerDirector()
        opener.add_handler(request.ProxyHandler())
        opener.add_handler(request.HTTPHandler())
        if self.url.startswith("https:"):
            client = settings.schema_registry_cert_file, settings.schema_registry_key_file
            context = tls_context("schema_registry_", settings.schema_registry_ca_file, *client, {})
            opener.add_handler(request.HTTPSHandler(context=context))
        opener.addheaders = [("Accept", _ACCEPT), ("User-Agent", "hoped")]
        if username := settings.schema_registry_username:
            password = secret(
                settings.schema_registry_password, settings.schema_registry_password_file, "schema_registry_password"
            )
            login = base64.b64encode(f"{username}:{password}".encode()).decode()
            opener.addheaders.append(("Authorization", f"Basic {login}"))
        return opener
