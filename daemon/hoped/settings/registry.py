"""How to reach the schema registry."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, SecretStr, model_validator
from pydantic_settings import NoDecode

_LOGIN = ("username", "password", "password_file")
_TLS = ("ca_file", "cert_file", "key_file")


def _url(text: str) -> str:
    """No message repeats the text, which may hold a password."""
    if "@" in text:
        raise ValueError(
            "keep the login out of the URL; set HOPED_SCHEMA_REGISTRY_USERNAME and HOPED_SCHEMA_REGISTRY_PASSWORD"
        )
    text = text.strip().rstrip("/")
    try:
        parts = urlsplit(text)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not (is_usable and text.isascii() and text.isprintable() and set(text).isdisjoint(" ,?#")):
        raise ValueError("give one URL with no query, like http://registry:8081")
    return parts.geturl()


def _listed(value: object) -> object:
    return str(value).strip("[]").replace(",", " ").split() if isinstance(value, str | int) else value


class RegistrySettings(BaseModel):
    schema_registry: Annotated[str, AfterValidator(_url)] | None = None
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: Path | None = None
    schema_registry_ca_file: Path | None = None
    schema_registry_cert_file: Path | None = None
    schema_registry_key_file: Path | None = None
    reject_schema_ids: Annotated[tuple[int, ...], NoDecode, BeforeValidator(_listed)] = ()

    @model_validator(mode="after")
    def _fit_the_registry(self) -> Self:
        """An ignored certificate or password would leave the user believing in a protection that is not there."""
        given = [name for name in _LOGIN + _TLS if getattr(self, f"schema_registry_{name}")]
        if given and not self.schema_registry:
            raise ValueError(f"schema_registry_{given[0]} needs schema_registry")
        if given and given[-1] in _TLS and not str(self.schema_registry).startswith("https:"):
            raise ValueError(f"schema_registry_{given[-1]} needs a schema_registry that starts with https://")
        if "password" in given and "password_file" in given:
            raise ValueError("give schema_registry_password or schema_registry_password_file, not both")
        if ("username" in given) != ("password" in given or "password_file" in given):
            raise ValueError("a login needs schema_registry_username, and schema_registry_password or its _file")
        if "key_file" in given and "cert_file" not in given:
            raise ValueError("schema_registry_key_file needs schema_registry_cert_file")
        return self
