"""Where the server listens, and who may read its data routes."""

import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass

from fastapi import HTTPException

from hoped.errors import HopedError
from hoped.settings import Settings

_HOST = r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:\[\]/\s]*))"


@dataclass(frozen=True)
class Address:
    family: socket.AddressFamily
    host: str
    port: int

    @classmethod
    def resolve(cls, listen: str) -> Address:
        parts = re.fullmatch(_HOST + r":(?P<port>[0-9]{1,5})", listen.strip())
        if not parts or int(parts["port"]) > 65535:
            raise HopedError(f"listen is {listen!r}; write HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080")
        host = parts["bracketed"] or parts["plain"] or "0.0.0.0"
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise HopedError(f"cannot listen on {listen}: {error}") from None
        family, *_, resolved = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return cls(family, str(resolved[0]), int(parts["port"]))

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.family == socket.AF_INET6 else f"{self.host}:{self.port}"


class Access:
    """A token guards the data wherever one is set. Without one, only this machine may read, unless `auth` is off."""

    def __init__(self, settings: Settings, address: Address) -> None:
        self._open = not settings.auth
        self._token = None if self._open else _read_token(settings)
        if not (self._open or self._token or address.is_loopback):
            raise HopedError(
                f"{address} can be reached from other machines, so the data routes need a bearer token. "
                "Set HOPED_TOKEN or HOPED_TOKEN_FILE, or set HOPED_AUTH=false to serve them to anyone"
            )

    def check(self, host: str, authorization: str) -> None:
        """Raise the HTTP error that refuses a request with these headers, if it is to be refused."""
        if self._token:
            scheme, _, offered = authorization.partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(offered.strip().encode(), self._token):
                reason = "the token is wrong" if authorization else "send the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        elif not (self._open or _is_beyond_dns(host)):
            raise HTTPException(403, "without a token, data is served only to the host localhost or an IP address")


def _is_beyond_dns(host: str) -> bool:
    """A web page can point a name of its own at 127.0.0.1, and then read the answers. It cannot do so with these."""
    parts = re.fullmatch(_HOST + r"(?::[0-9]*)?", host)
    name = (parts["bracketed"] or parts["plain"]).lower() if parts else ""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.removesuffix(".").rpartition(".")[2] == "localhost"
    return True


def _read_token(settings: Settings) -> bytes | None:
    if settings.token is not None and settings.token_file is not None:
        raise HopedError("both token and token_file are set; keep one")
    if settings.token is not None:
        place, token = "HOPED_TOKEN", settings.token.get_secret_value()
    elif settings.token_file is not None:
        place = str(settings.token_file)
        try:
            token = settings.token_file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise HopedError(f"cannot read the token in {place}: {error.strerror}") from None
    else:
        return None
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise HopedError(f"the token in {place} must be one line of printable ASCII, and not empty")
    return token.strip().encode()
