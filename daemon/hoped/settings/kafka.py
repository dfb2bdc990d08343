"""How to reach Kafka: the `[kafka]` table, or `HOPED_KAFKA_*`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_AnyCase = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
_OF_TLS = ("ca_file", "cert_file", "key_file")
_OF_PASSWORDS = ("username", "password", "password_file")
_OF_THE_ENDPOINT = (
    *("oauth_client_id", "oauth_client_secret", "oauth_client_secret_file"),
    *("oauth_scope", "oauth_audience", "oauth_ca_file"),
)
_OF_OAUTH = ("oauth_token_url", "oauth_token_file", "oauth_extensions", *_OF_THE_ENDPOINT)


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[^!-~]", url):
        raise ValueError("give an address like https://login.example.org/oauth2/token")
    if "@" in parts.netloc:
        raise ValueError("keep credentials out of the address; use oauth_client_id and oauth_client_secret_file")
    return url


def _extensions(given: dict[str, str]) -> dict[str, str]:
    """RFC 7628 allows no more, and a broker that gets more names no cause."""
    for name, value in given.items():
        if not re.fullmatch("[A-Za-z]+", name) or name == "auth":
            raise ValueError(f"{name!a} cannot name an extension: use ASCII letters alone, and not auth")
        if not re.fullmatch("[ -~]+", value):
            raise ValueError(f"the value of {name} must be printable ASCII, and not empty")
    return given


class KafkaSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    security_protocol: Annotated[Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], _AnyCase] = "PLAINTEXT"
    sasl_mechanism: Annotated[Mechanism | None, _AnyCase] = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    oauth_token_url: Annotated[str, AfterValidator(_endpoint)] | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    oauth_client_secret_file: Path | None = None
    oauth_scope: str | None = None
    oauth_audience: str | None = None
    oauth_ca_file: Path | None = None
    oauth_token_file: Path | None = None
    oauth_extensions: Annotated[dict[str, str], AfterValidator(_extensions)] = Field(default_factory=dict)
    aws_region: str | None = Field(default=None, pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")

    options: dict[str, Any] = Field(default_factory=dict, repr=False)

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_password(self) -> bool:
        return self.sasl_mechanism not in (None, "OAUTHBEARER", "AWS_MSK_IAM")

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        """An ignored certificate or password would leave the user believing in a protection that is not there."""
        protocol, mechanism = self.security_protocol, self.sasl_mechanism
        if self.uses_sasl and not mechanism:
            raise ValueError(f"{protocol} needs sasl_mechanism")
        of_sasl = ("sasl_mechanism", *_OF_PASSWORDS, *_OF_OAUTH, "aws_region")
        for used, needs, names in (
            (self.uses_tls, f"security_protocol SSL or SASL_SSL, not {protocol}", _OF_TLS),
            (self.uses_sasl, f"security_protocol SASL_SSL or SASL_PLAINTEXT, not {protocol}", of_sasl),
            (self.uses_password, f"sasl_mechanism PLAIN or SCRAM-SHA-*, not {mechanism}", _OF_PASSWORDS),
            (mechanism == "OAUTHBEARER", f"sasl_mechanism OAUTHBEARER, not {mechanism}", _OF_OAUTH),
            (mechanism == "AWS_MSK_IAM", f"sasl_mechanism AWS_MSK_IAM, not {mechanism}", ("aws_region",)),
            (self.oauth_token_url, "oauth_token_url", _OF_THE_ENDPOINT),
            (str(self.oauth_token_url).lower().startswith("https"), "an https:// oauth_token_url", ("oauth_ca_file",)),
            (self.cert_file, "cert_file", ("key_file",)),
        ):
            if not used and (given := [name for name in names if getattr(self, name)]):
                raise ValueError(f"{given[0]} needs {needs}")
        return self

    @model_validator(mode="after")
    def _the_login_is_whole(self) -> Self:
        if self.uses_password:
            self._one_of(self.sasl_mechanism, "username")
            self._one_of(self.sasl_mechanism, "password", "password_file")
        if self.sasl_mechanism == "OAUTHBEARER":
            self._one_of(self.sasl_mechanism, "oauth_token_url", "oauth_token_file")
        if self.oauth_token_url:
            self._one_of("oauth_token_url", "oauth_client_id")
            self._one_of("oauth_token_url", "oauth_client_secret", "oauth_client_secret_file")
        if self.sasl_mechanism == "AWS_MSK_IAM" and not self.uses_tls:
            raise ValueError(f"AWS_MSK_IAM needs security_protocol SASL_SSL, not {self.security_protocol}")
        return self

    def _one_of(self, needed_by: str | None, *names: str) -> None:
        given = [name for name in names if getattr(self, name)]
        if len(given) != 1:
            choice = " or ".join(names)
            raise ValueError(f"give {choice}, not both" if given else f"{needed_by} needs {choice}")
