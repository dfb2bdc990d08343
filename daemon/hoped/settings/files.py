"""How a file of edges is read. Each of several inputs may have its own."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator


def joined(value: object) -> object:
    """A TOML list in place of names with commas between them."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


class FileSettings(BaseModel):
    columns: Annotated[str | None, BeforeValidator(joined)] = None
    header: bool = False
