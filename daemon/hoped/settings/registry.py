"""How to reach the schema registry."""

from pydantic import BaseModel


class RegistrySettings(BaseModel):
    schema_registry: str | None = None
