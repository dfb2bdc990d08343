"""The errors for a node or a type that is not there, with what may have been meant."""

from collections.abc import Sequence

from hoped.errors import HopedError


class UnknownNodeError(HopedError, LookupError):
    """`in_full` has the nodes whose id is this one after a type."""

    def __init__(self, node: str, in_full: Sequence[str] = ()) -> None:
        hint = f"; an id includes its type, as in {_listed(in_full)}" if in_full else ""
        super().__init__(f"there is no node {node[:200]!r}{hint}")


class UnknownTypeError(HopedError, ValueError):
    """No LookupError, or a program that allows for new nodes would hide the typo."""

    def __init__(self, kind: str, others: Sequence[str] = ()) -> None:
        hint = f"the nearest are {_listed(others)}" if others else "--types gives ids one"
        super().__init__(
            f"no node has the type {kind[:200]!r}. A type is the text before the first colon of an id; {hint}"
        )


def _listed(texts: Sequence[str]) -> str:
    return ", ".join(repr(text[:200]) for text in texts)
