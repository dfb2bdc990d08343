"""`KafkaSettings`, and the keyword arguments of kafka-python's clients that they come to."""

import difflib
import logging
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from pydantic import SecretStr, TypeAdapter, ValidationError

from hoped.errors import HopedError
from hoped.settings import KafkaSettings

__all__ = ["KafkaSettings", "checked_options", "keep_secrets", "secret", "security_config"]

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_OWN_SETTINGS = {
    "security_protocol": "security_protocol",
    "sasl_mechanism": "sasl_mechanism",
    "sasl_plain_username": "username",
    "sasl_plain_password": "password",
    "sasl_oauth_token_provider": "oauth_token_url",
    "ssl_cafile": "ca_file",
    "ssl_certfile": "cert_file",
    "ssl_keyfile": "key_file",
}
# Delivery and fencing rest on these, or they hold objects that a settings file cannot give.
_FIXED = {
    *("bootstrap_servers", "allow_auto_create_topics", "kafka_client", "ssl_context", "selector", "metric_reporters"),
    *("group_id", "group_instance_id", "enable_auto_commit", "auto_offset_reset", "isolation_level"),
    *("acks", "enable_idempotence", "retries", "transactional_id", "transaction_timeout_ms", "partitioner"),
    *("key_serializer", "value_serializer", "key_deserializer", "value_deserializer"),
}


def keep_secrets(*loggers: str) -> None:
    """At the debug level these loggers print a configuration, or the raw bytes of a login."""
    for name in loggers:
        logging.getLogger(name).addFilter(lambda record: record.levelno > logging.DEBUG)


keep_secrets("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser")


def checked_options(settings: KafkaSettings) -> dict[str, Any]:
    """The pass-through options under kafka-python's names, which also take Java's dots."""
    options = {}
    for given, value in settings.options.items():
        name = given.replace(".", "_").replace("-", "_").lower()
        if name in _OWN_SETTINGS:
            raise HopedError(f"kafka.options: set kafka.{_OWN_SETTINGS[name]} instead of {given}")
        if name in _FIXED:
            raise HopedError(f"kafka.options: hoped sets {given} itself")
        if name not in _DEFAULTS:
            close = difflib.get_close_matches(name, _DEFAULTS, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise HopedError(f"kafka.options: kafka-python has no option {given}{hint}")
        if (kind := type(_DEFAULTS[name])) in (bool, int, float, str):
            try:
                value = TypeAdapter(kind).validate_python(value)
            except ValidationError as error:
                raise HopedError(f"kafka.options: {given}: {error.errors()[0]['msg']}") from None
        options[name] = value
    return options


def security_config(settings: KafkaSettings, options: dict[str, Any]) -> dict[str, Any]:
    """Reads the files each time, so that a reconnection picks up renewed secrets."""
    files = settings.ca_file, settings.cert_file, settings.key_file
    return {
        "security_protocol": settings.security_protocol,
        "ssl_context": tls_context("kafka.", *files, options) if settings.uses_tls else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.username,
        "sasl_plain_password": secret(settings.password, settings.password_file, "kafka.password") or None,
    }


def secret(value: SecretStr | None, file: Path | None, name: str) -> str:
    """What the setting `name` holds, or else the file of `name_file`."""
    if file is None:
        return value.get_secret_value() if value else ""
    try:
        text = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise HopedError(f"cannot read {name}_file: {error}") from None
    except UnicodeDecodeError:
        raise HopedError(f"{name}_file {file} is not UTF-8 text") from None
    if not text:
        raise HopedError(f"{name}_file {file} is empty")
    return text


def tls_context(
    prefix: str, ca_file: Path | None, cert_file: Path | None, key_file: Path | None, options: Mapping[str, Any]
) -> ssl.SSLContext:
    """From the settings whose names start with `prefix`, and kafka-python's `ssl_*` options."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = options.get("ssl_check_hostname", True)
    place = f"{prefix}ca_file {ca_file}"
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        else:
            context.load_default_certs()
        if cert_file:
            place = f"{prefix}cert_file {cert_file} with the key in {key_file or 'the same file'}"
            if "ssl_password" not in options:
                place += ", read as not encrypted"
            # With no password at all, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(cert_file, key_file, str(options.get("ssl_password", "")))
        if revoked := options.get("ssl_crlfile"):
            place = f"the option ssl_crlfile {revoked}"
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if ciphers := options.get("ssl_ciphers"):
            place = "the option ssl_ciphers"
            context.set_ciphers(ciphers)
    except OSError as error:
        raise HopedError(f"cannot load {place}: {error}") from None
    return context
