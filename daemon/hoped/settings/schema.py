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
from hoped.settings.files import FileSettings
from hoped.settings.inputs import MOST_INPUTS, InputSettings, Kinds, Types, kinds_in
from hoped.settings.kafka import KafkaSettings
from hoped.settings.registry import RegistrySettings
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


def merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """A table that both have is merged key by key."""
    tables = [key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict)]
    return below | above | {key: below[key] | above[key] for key in tables}


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=1e10)]
TrendSetting = Annotated[
    Duration | None, WrapValidator(lambda value, check: 0.0 if _lower(value) in _OFF else check(value))
]
if TYPE_CHECKING:
    ProximityName = str
else:
    ProximityName = Literal[*CATALOG]
_INHERITED = ("fields", "types", *FileSettings.model_fields)  # by each of `inputs`
_PARAMETERS = {entry.parameter: name for name, entry in CATALOG.items() if entry.parameter}


class Settings(BaseSettings, FileSettings, RegistrySettings):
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
    inputs: tuple[InputSettings, ...] = Field((), max_length=MOST_INPUTS)
    output: str | None = None
    state: Path | None = None
    backfill: Path | None = None
    accept_gap: bool = False

    fields: Fields = Fields()
    types: Types = None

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
    def kinds(self) -> Kinds | None:
        """Of the input that these settings read, if it has types."""
        if not (own := kinds_in(self.types)):
            return None
        others = [kind for entry in self.inputs for kind in kinds_in(entry.types)]
        return Kinds(own[0], own[1], tuple(dict.fromkeys(own + others)))

    @property
    def all_inputs(self) -> tuple[InputSettings, ...]:
        """`inputs`, or the one that the top of the settings describes. Each has all of its values."""
        if self.inputs:
            return self.inputs
        top = {name: getattr(self, name) for name in _INHERITED}
        return (InputSettings.model_construct(input=self.input or "", backfill=self.backfill, **top),)

    def for_input(self, entry: InputSettings) -> Settings:
        """A copy that has this input's values at its top, for reading it."""
        return self.model_copy(update={name: getattr(entry, name) for name in ("input", "backfill", *_INHERITED)})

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

    @model_validator(mode="before")
    @classmethod
    def _inputs_inherit(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("input") and given.get("inputs"):
            raise ValueError("give either input or [[inputs]], not both; add a table to [[inputs]] for each input")
        if isinstance(addresses := given.get("input"), list | tuple):
            several = {"input": None, "inputs": [{"input": address} for address in addresses]}
            is_lone = len(addresses) == 1 and isinstance(addresses[0], str)
            given = given | ({"input": addresses[0]} if is_lone else several)
        if not (entries := given.get("inputs")):
            return given
        if not isinstance(entries, list | tuple) or not all(
            isinstance(entry, dict) and not isinstance(entry.get("input"), dict) for entry in entries
        ):
            raise ValueError('give each input a table of its own, which starts with [[inputs]] and has input = "…"')
        top = {name: given[name] for name in _INHERITED if name in given}
        if len(entries) == 1 and "backfill" in given:
            top["backfill"] = given["backfill"]
        return given | {"inputs": [merged(top, entry) for entry in entries]}

    @model_validator(mode="after")
    def _inputs_can_be_told_apart(self) -> Self:
        labels = [entry.label for entry in self.inputs]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"two inputs are called {twice[0]!r}; list them as [[inputs]], each with its own name")
        if self.backfill and len(labels) > 1:
            raise ValueError("a backfill belongs to one input; put it in that input's [[inputs]] table")
        return self

    @model_validator(mode="after")
    def _parameters_fit_the_proximity(self) -> Self:
        for name, owner in _PARAMETERS.items():
            if getattr(self, name) is not None and self.proximity != owner:
                raise ValueError(f"{name} belongs to the proximity {owner}, not to {self.proximity}")
        return self
