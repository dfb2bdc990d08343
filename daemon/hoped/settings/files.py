"""How a file of edges is read. Each of several inputs may have its own."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field


def joined(value: object) -> object:
    """A TOML list in place of names with commas between them."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _separator(given: str) -> str:
    sign = {"tab": "\t", "\\t": "\t", "space": " "}.get(given.lower(), given)
    if not sign or any(letter.isalnum() or letter in '"\r\n' for letter in sign):
        raise ValueError("give tab, space, or the signs between the columns, such as ; or ::")
    return sign


class FileSettings(BaseModel):
    columns: Annotated[str | None, BeforeValidator(joined)] = None
    header: bool | None = None  # False settles only a doubt: a row of usual names stays a header
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    skip_bad_rows: bool = False
    weight_scale: float = Field(default=1.0, gt=0, allow_inf_nan=False)
