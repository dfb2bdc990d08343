"""The meaning of one id, weight, time or op. Each function raises ValueError with a reason that follows the name."""

import reprlib
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from hoped.model.events import ADD, DELETE, ERASE

OPS = {"add": ADD, "delete": DELETE, "erase": ERASE}

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 60, 2


def shown(value: object) -> str:
    """A user's value, short and with control characters escaped, for a message."""
    return _brief.repr(value)


def id_of(value: object) -> str:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("is not valid UTF-8") from None
        return value
    if type(value) is int or isinstance(value, UUID):
        return str(value)
    if value is None:
        raise ValueError("is missing or null")
    raise ValueError(f"is {shown(value)}, but an id is text or an integer")


def weight_of(value: object) -> float:
    if value is None or value == "":
        raise ValueError("is null or empty")
    try:
        return _number(value)
    except ValueError:
        raise ValueError(f"is {shown(value)}, which is no number like -1234.5") from None


def seconds_of(value: object, per_second: float) -> float | None:
    """Epoch seconds, or None for no time. A date without an offset is in UTC, whatever the machine's zone."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str) and value.strip()[4:5] in ("-", "/"):
            value = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC").replace("/", "-"))
        if not isinstance(value, date):
            return _number(value) / per_second
    except ValueError:
        raise ValueError(
            f"is {shown(value)}, which is neither an epoch time nor ISO 8601 like 2024-01-31T09:30:00Z"
        ) from None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def op_of(value: object) -> int:
    if value is None or value == "":
        return ADD
    if isinstance(value, str) and (op := OPS.get(value.strip().lower())) is not None:
        return op
    raise ValueError(f"is {shown(value)}, not add, delete or erase")


def is_number(value: object) -> bool:
    try:
        _number(value)
    except ValueError:
        return False
    return True


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str | Decimal):
        raise ValueError
    # Through text, an integer beyond the range of floats becomes infinite instead of raising.
    return float(str(value))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:20])) or "none"
