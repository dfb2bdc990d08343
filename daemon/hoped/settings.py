"""Settings, from options, `HOPED_*` variables and a TOML file, in that order of precedence."""

import difflib
import logging
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from hoped.errors import HopedError
from hoped.ingest.fields import Fields
from hoped.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

# Kubernetes sets such variables for each Service whose name starts with hoped.
_SERVICE_LINK = re.compile(r"(^|_)(PORT|SERVICE)(_|$)", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _seconds(value: object) -> object:
    if type(value) in (int, float):
        return value
    text = str(value).strip()
    part = r"(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d|w)\s*"
    if re.fullmatch(f"(?:{part})+", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
    if re.fullmatch(r"[\d.]+", text):
        return text
    raise ValueError(f"{value!r} is no duration; write it like 500ms, 30s, 5m, 12h, 30d or 2w")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=1e10)]
ProximityName = Literal["katz", "rooted-pagerank", "common-neighbors", "adamic-adar"]


class Settings(BaseSettings):
    """Every setting of every command. docs/settings.md describes them."""

    model_config = SettingsConfigDict(
        env_prefix="HOPED_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    input: str | None = None
    output: str | None = None
    state: Path | None = None
    backfill: Path | None = None
    accept_gap: bool = False

    columns: Annotated[str | None, BeforeValidator(_joined)] = None
    header: bool = False
    fields: Fields = Fields()

    undirected: bool = False
    repeats: Annotated[Literal["set", "sum"], BeforeValidator(_lower)] = "set"
    window: Duration | None = None
    half_life: Duration | None = None

    dim: int = Field(64, ge=1, le=1024)
    proximity: Annotated[ProximityName, BeforeValidator(_lower)] = "katz"
    beta: float | None = Field(None, gt=0, allow_inf_nan=False)
    alpha: float | None = Field(None, gt=0, lt=1)
    tol: float = Field(1e-3, gt=0, lt=1)
    weight_gap: float = Field(1e6, gt=1)
    rade: bool = True
    rade_dim: int = Field(128, ge=1, le=1024)
    ambiguity: bool = True
    cluster: str | None = None

    refresh_every: Duration = 30
    checkpoint_every: Duration = 300
    stall_after: Duration = 120
    memory_limit: ByteSize | None = None

    listen: str = "127.0.0.1:8080"
    token: SecretStr | None = None
    token_file: Path | None = None
    auth: bool = True

    kafka: KafkaSettings = KafkaSettings()

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """`load_settings` reads the variables, so that an error can name its layer."""
        return (sources["init_settings"],)

    @property
    def needs_time(self) -> bool:
        """Whether an event without any time is unusable."""
        return self.window is not None or self.half_life is not None

    @model_validator(mode="after")
    def _parameters_fit_the_proximity(self) -> Self:
        for name, owner in (("beta", "katz"), ("alpha", "rooted-pagerank")):
            if getattr(self, name) is not None and self.proximity != owner:
                raise ValueError(f"{name} belongs to the proximity {owner}, not to {self.proximity}")
        return self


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
    merged: dict[str, Any] = {}
    for _, layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both_tables else value
    try:
        return Settings(**merged)
    except ValidationError as error:
        raise HopedError("\n".join(_describe(problem, layers) for problem in error.errors())) from None


def parse_duration(name: str, text: str) -> float:
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError as error:
        raise HopedError(f"{name}: {_describe(error.errors()[0], [])}") from None


def setting_names() -> list[str]:
    """Every key, with a dot inside a table."""
    names = []
    for name, info in Settings.model_fields.items():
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
    secrets = {"token": table, "password": _inner(table, "kafka")}
    for key, holder in secrets.items():
        if key in holder:
            raise HopedError(f"{key} in {path}: keep secrets out of this file; use {key}_file or a HOPED_* variable")
    table = _underscored(table, path)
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
    name = ".".join(map(str, problem["loc"][:2]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, setting_names(), n=1)
        reason = "no such setting" + (f"; did you mean {close[0]}?" if close else "")
    elif problem["type"] == "literal_error":
        reason += f", not {problem['input']!a}"
    place = next((place for place, layer in reversed(layers) if problem["loc"][0] in layer), "")
    return f"{name} {place}: {reason}"
