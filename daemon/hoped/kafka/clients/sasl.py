"""Credentials that expire, as the library's SASL mechanisms take them."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kafka import errors
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam
from kafka.net.sasl.oauth import AbstractTokenProvider

from hoped.errors import HopedError, UnavailableError

log = logging.getLogger(__name__)

LOGIN_PATIENCE = 3  # seconds for which an issuer may keep silent; a client's other connections wait meanwhile
# A connection logs in again after 85% of its token's life at the earliest, and must then get a new one.
_RENEW_AFTER = 0.75
_PAUSE = 0.5


class NoCredentialsError(errors.KafkaConnectionError):
    """Closes the connection that wanted to log in."""


class SigningKeys(NamedTuple):
    access_key: str
    secret_key: str
    region: str
    token: str | None


@dataclass(frozen=True, slots=True)
class Lease:
    credentials: str | SigningKeys = field(repr=False)
    seconds: float = 0  # for how long they last; with 0 they are fetched for each login


class Login(AbstractTokenProvider):
    """Shared by the clients of a cluster, and their threads. It tells time by the wall clock, as expiry does."""

    def __init__(self, fetch: Callable[[], Lease], extensions: dict[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._lock = threading.Lock()
        self._held: str | SigningKeys | HopedError = ""
        self._fetch_at = self._expires_at = 0.0

    @property
    def holds_token(self) -> bool:
        return time.time() < self._expires_at

    def credentials(self) -> str | SigningKeys:
        """Raises `UnavailableError` while the issuer is away and nothing valid is held, or else `HopedError`."""
        with self._lock:
            if time.time() >= self._fetch_at:
                self._renew()
            if isinstance(self._held, HopedError):
                raise type(self._held)(*self._held.args)
            return self._held

    def forget(self) -> None:
        with self._lock:
            self._fetch_at = self._expires_at = 0.0

    def token(self) -> Any:
        """For the library's event loop, which can handle only its own errors."""
        try:
            return self.credentials()
        except HopedError as error:
            raise NoCredentialsError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _renew(self) -> None:
        asked_at = time.time()
        try:
            lease = self._fetch()
        except HopedError as error:
            if isinstance(error, UnavailableError) and self.holds_token:
                log.warning("%s; the last token lasts for %.0f s more", error, self._expires_at - time.time())
                self._fetch_at = (time.time() + self._expires_at) / 2
            else:
                self._held, self._fetch_at, self._expires_at = error, time.time() + _PAUSE, 0.0
        else:
            self._held = lease.credentials
            self._fetch_at, self._expires_at = asked_at + _RENEW_AFTER * lease.seconds, asked_at + lease.seconds


class _MskIam(SaslMechanismAwsMskIam):
    """Takes its keys from a `Login`. The library's would assume its role anew for each login, with no time limit."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._login = config.get("sasl_oauth_token_provider")  # no other object gets from a client to its mechanism

    def _build_client(self) -> Any:
        if isinstance(self._login, Login):
            return AwsMskIamClient(self.host, *self._login.token())
        return super()._build_client()  # type: ignore[misc]  # for the clients of a program that imports hoped


register_sasl_mechanism("AWS_MSK_IAM", _MskIam, overwrite=True)
