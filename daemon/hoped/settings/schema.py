"""Every setting, with its type, default and limits."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    WrapValidator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from hoped.settings.fields import Fields
from hoped.settings.kafka import KafkaSettings
from hoped_solver.proximity import CATALOG, proximity_named

if TYPE_CHECKING:
    from hoped_solver import Proximity

DEFAULT_PROXIMITY = "balanced-katz"
_OFF = ("off", False)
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
TrendSetting = Annotated[
    Duration | None, WrapValidator(lambda value, check: 0.0 if _lower(value) in _OFF else check(value))
]
if TYPE_CHECKING:
    ProximityName = str
else:
    ProximityName = Literal[*CATALOG]
_PARAMETERS = {entry.parameter: name for name, entry in CATALOG.items() if entry.parameter}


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
    erase_margin: Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=1e10)] = 60

    dim: int = Field(64, ge=1, le=1024)
    proximity: Annotated[ProximityName, BeforeValidator(_lower)] = DEFAULT_PROXIMITY
    beta: float | None = Field(None, gt=0, allow_inf_nan=False)
    alpha: float | None = Field(None, gt=0, lt=1)
    tol: float = Field(1e-3, gt=0, lt=1)
    trend: TrendSetting = None  # 0 is off; a reader takes None for the daemon's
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

    @property
    def names_proximity(self) -> bool:
        return "proximity" in self.model_fields_set

    def with_model(self, proximity: str, **parameters: float | None) -> Settings:
        """A copy that has this model, and still counts as naming none."""
        update = {"proximity": proximity} | {name: parameters.get(name) for name in _PARAMETERS}
        return Settings.model_construct(self.model_fields_set, **dict(self) | update)

    def chosen_proximity(self) -> Proximity:
        return proximity_named(self.proximity, **{name: getattr(self, name) for name in _PARAMETERS})

    @model_validator(mode="before")
    @classmethod
    def _beta_alone_means_katz(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"proximity": "katz"} | given if given.get("beta") is not None else given

    @model_validator(mode="after")
    def _parameters_fit_the_proximity(self) -> Self:
        for name, owner in _PARAMETERS.items():
            if getattr(self, name) is not None and self.proximity != owner:
                raise ValueError(f"{name} belongs to the proximity {owner}, not to {self.proximity}")
        return self
