"""Settings, from options, `HOPED_*` variables and a TOML file, in that order of precedence."""

import difflib
import logging
import os
import re
import tomllib
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import (
    BaseModel,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_settings import EnvSettingsSource, SettingsError

from hoped.errors import HopedError
from hoped.settings.inputs import InputSettings
from hoped.settings.kafka import KafkaSettings
from hoped.settings.schema import Duration, Settings, merged

log = logging.getLogger(__name__)

# Kubernetes sets such variables for each Service whose name starts with hoped.
_SERVICE_LINK = re.compile(r"(^|_)(PORT|SERVICE)(_|$)", re.IGNORECASE)


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Merge the three layers. An option that is None was not given. `config` defaults to `HOPED_CONFIG`."""
    config = config or (Path(name) if (name := os.environ.get("HOPED_CONFIG")) else None)
    _check_variable_names()
    try:
        layers = [
            (f"in {config}", _read_toml(config) if config else {}),
            ("in the HOPED_* variables", _without_service_links(EnvSettingsSource(Settings)())),
            ("in the options", {key: value for key, value in options.items() if value is not None}),
        ]
    except SettingsError as error:
        raise HopedError(f"a HOPED_* variable that holds a table must be JSON: {error}") from None
    try:
        return Settings(**reduce(merged, (layer for _, layer in layers)))
    except ValidationError as error:
        # Each input repeats the faults that it inherits.
        problems = [problem for problem in error.errors() if problem["loc"][:1] != ("inputs",)] or error.errors()
        raise HopedError("\n".join(_describe(problem, layers) for problem in problems)) from None


def parse_duration(name: str, text: str | float, kind: Any = Duration) -> float:
    try:
        seconds: float = TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        raise HopedError(f"{name}: {_describe(error.errors()[0], [])}") from None
    return seconds


def setting_names(model: type[BaseModel] = Settings) -> list[str]:
    """Every key, with a dot inside a table."""
    names = []
    for name, info in model.model_fields.items():
        table = type(info.default).model_fields if isinstance(info.default, BaseModel) else None
        names += [f"{name}.{inner}" for inner in table] if table else [name]
    return names


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise HopedError(f"{path} is not UTF-8 text, which TOML requires; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise HopedError(f"cannot read the settings in {path}: {error}") from None
    if hidden := [key for key in table if key.startswith(("_", "-"))]:
        raise HopedError(f"{hidden[0]} in {path}: no such setting")
    table = _underscored(table, path)
    for model, holder in ((Settings, table), (KafkaSettings, _inner(table, "kafka"))):
        for key, info in model.model_fields.items():
            if key in holder and SecretStr in get_args(info.annotation):
                raise HopedError(
                    f"{key} in {path}: keep secrets out of this file; use {key}_file or a HOPED_* variable"
                )
    if "ssl_password" in _inner(_inner(table, "kafka"), "options"):
        raise HopedError(f"ssl_password in {path}: keep secrets out of this file; use HOPED_KAFKA_OPTIONS")
    return table


def _inner(table: dict[str, Any], key: str) -> dict[str, Any]:
    return inner if isinstance(inner := table.get(key), dict) else {}


def _underscored(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Let a key be spelt like its option."""
    result: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in result:
            raise HopedError(f"{path} sets {name} twice")
        if isinstance(value, list):
            value = [_underscored(item, path) if isinstance(item, dict) else item for item in value]
        result[name] = _underscored(value, path) if isinstance(value, dict) else value
    return result


def _without_service_links(layer: dict[str, Any]) -> dict[str, Any]:
    if isinstance(kafka := layer.get("kafka"), dict):
        layer["kafka"] = {key: value for key, value in kafka.items() if not _SERVICE_LINK.search(key)}
    return layer


def _check_variable_names() -> None:
    """Refuse misspelt variables. One that is like no setting may belong to another program."""
    known = ["CONFIG", "KAFKA", "FIELDS", *(name.replace(".", "_").upper() for name in setting_names())]
    for variable in os.environ:
        name = variable.removeprefix("HOPED_")
        if name == variable or name in known or name == "DATA" or _SERVICE_LINK.search(name):
            continue
        if close := difflib.get_close_matches(name, known, n=1, cutoff=0.75):
            raise HopedError(f"{variable}: no such setting; did you mean HOPED_{close[0]}?")
        log.warning("%s is no setting, and is ignored", variable)


def _describe(problem: Any, layers: list[tuple[str, dict[str, Any]]]) -> str:
    reason = str(problem["msg"]).removeprefix("Value error, ")
    if not problem["loc"]:
        return reason
    path, table = problem["loc"], ""
    if path[0] == "inputs" and len(path) > 2:
        path, table = path[2:], f" of input {path[1] + 1}"
    name = ".".join(map(str, path[:2]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, setting_names(InputSettings if table else Settings), n=1)
        reason = "no such setting" + (f"; did you mean {close[0]}?" if close else "")
    elif problem["type"] == "literal_error":
        reason += f", not {problem['input']!a}"
    place = next((place for place, layer in reversed(layers) if problem["loc"][0] in layer), "")
    return f"{name}{table} {place}: {reason}"
