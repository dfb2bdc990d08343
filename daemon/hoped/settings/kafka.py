"""How to reach Kafka: the `[kafka]` table, or `HOPED_KAFKA_*`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

_AnyCase = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)


class KafkaSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    security_protocol: Annotated[Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], _AnyCase] = "PLAINTEXT"
    sasl_mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None, _AnyCase] = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    options: dict[str, Any] = Field(default_factory=dict, repr=False)

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @model_validator(mode="after")
    def _fit_the_protocol(self) -> Self:
        """An ignored certificate or password would leave the user believing in a protection that is not there."""
        for used, protocols, names in (
            (self.uses_tls, "SSL or SASL_SSL", ("ca_file", "cert_file", "key_file")),
            (self.uses_sasl, "SASL_SSL or SASL_PLAINTEXT", ("sasl_mechanism", "username", "password", "password_file")),
        ):
            if not used and (given := [name for name in names if getattr(self, name)]):
                raise ValueError(f"{given[0]} needs security_protocol {protocols}, not {self.security_protocol}")
        if self.uses_sasl and not (self.sasl_mechanism and self.username and (self.password or self.password_file)):
            raise ValueError(f"{self.security_protocol} needs sasl_mechanism, username, and password or password_file")
        if self.password and self.password_file:
            raise ValueError("give password or password_file, not both")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self
