"""Bearer tokens, from a file or by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import base64
import re
import ssl
from http import HTTPStatus
from http.client import HTTPException
from typing import Annotated
from urllib.error import HTTPError, URLError
from urllib.parse import quote_plus, urlencode
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

import msgspec

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.clients import LOGIN_PATIENCE, Lease
from hoped.kafka.settings import secret
from hoped.settings import KafkaSettings

_TOKEN = r"\A[\w.~+/-]+=*\Z"  # RFC 6750
_LARGEST_ANSWER = 1 << 20
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=_TOKEN)]
    expires_in: Annotated[float, msgspec.Meta(ge=0, le=1e12)] = 60


class _Refusal(msgspec.Struct):
    error: str
    error_description: str = ""


class _NoRedirects(HTTPRedirectHandler):
    """The secret goes to the address in the settings, and nowhere else."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def read_token(settings: KafkaSettings) -> Lease:
    token = secret(None, settings.oauth_token_file, "kafka.oauth_token").strip()
    if not re.match(_TOKEN, token):
        raise HopedError(f"kafka.oauth_token_file {settings.oauth_token_file} must hold a bearer token, and no more")
    return Lease(token)


def request_token(settings: KafkaSettings) -> Lease:
    place = f"the token endpoint {settings.oauth_token_url}"
    client_secret = secret(settings.oauth_client_secret, settings.oauth_client_secret_file, "kafka.oauth_client_secret")
    try:
        status, body = _post(settings, client_secret)
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise HopedError(f"cannot trust {place}: {cause}; check kafka.oauth_ca_file") from None
        raise UnavailableError(f"cannot reach {place}: {cause}") from None
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING:
        raise UnavailableError(f"{place} answers with status {status}")
    if status != HTTPStatus.OK:
        reason = _reason(body).replace(client_secret, "…")[:300]
        raise HopedError(
            f"{place} refuses the client {settings.oauth_client_id} with status {status}{reason}; "
            "check kafka.oauth_token_url, oauth_client_id, oauth_client_secret and oauth_scope"
        )
    try:
        grant = msgspec.json.decode(body, type=_Grant, strict=False)  # some endpoints quote their numbers
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HopedError(f"{place} gives no token: {error}; check kafka.oauth_token_url") from None
    return Lease(grant.access_token, grant.expires_in)


def _post(settings: KafkaSettings, client_secret: str) -> tuple[int, bytes]:
    try:
        trust = ssl.create_default_context(cafile=settings.oauth_ca_file)
    except OSError as error:
        raise HopedError(f"cannot load kafka.oauth_ca_file {settings.oauth_ca_file}: {error}") from None
    form = {"grant_type": "client_credentials", "scope": settings.oauth_scope, "audience": settings.oauth_audience}
    client = f"{quote_plus(str(settings.oauth_client_id))}:{quote_plus(client_secret)}"
    request = Request(
        str(settings.oauth_token_url),
        urlencode({name: value for name, value in form.items() if value}).encode(),
        {"Authorization": f"Basic {base64.b64encode(client.encode()).decode()}", "Accept": "application/json"},
    )
    try:
        answer = build_opener(HTTPSHandler(context=trust), _NoRedirects).open(request, timeout=LOGIN_PATIENCE)
    except HTTPError as error:
        answer = error
    with answer:
        body = answer.read(_LARGEST_ANSWER)
        if answer.length and len(body) < _LARGEST_ANSWER:
            raise ConnectionError("its answer broke off")
        return answer.status, body


def _reason(body: bytes) -> str:
    try:
        refusal = msgspec.json.decode(body, type=_Refusal)
    except msgspec.DecodeError, UnicodeDecodeError:
        return ""
    return "".join(
        sign if sign.isprintable() else " " for sign in f": {refusal.error} {refusal.error_description}".rstrip()
    )
