"""`kafka://` addresses."""

import re
from dataclasses import dataclass

from hoped.errors import HopedError

_FORM = "write it like kafka://HOST:PORT/NAME or kafka://HOST:PORT,HOST:PORT/NAME"
_SERVER = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_LONGEST_NAME = 249


@dataclass(frozen=True, slots=True)
class KafkaAddress:
    """Brokers to bootstrap from, and a topic or a prefix of topics."""

    servers: tuple[str, ...]
    name: str

    @classmethod
    def parse(cls, text: str) -> KafkaAddress:
        # No message quotes the text, since a mistyped address may hold a password.
        scheme, _, rest = text.strip().partition("://")
        if "@" in text or "?" in text:
            raise HopedError(
                "a Kafka address takes no credentials or parameters; "
                "set HOPED_KAFKA_USERNAME, HOPED_KAFKA_PASSWORD and the other Kafka settings instead"
            )
        if scheme.lower() != "kafka":
            raise HopedError(f"a Kafka address starts with kafka://; {_FORM}")
        servers, _, name = rest.removesuffix("/").partition("/")
        if not name:
            raise HopedError(f"the Kafka address names no topic or prefix; {_FORM}")
        return cls(tuple(_server(server.strip()) for server in servers.split(",")), _topic_name(name))

    def output_topic(self, kind: str) -> str:
        """The full name of one of `records.TOPICS` under this prefix."""
        return _topic_name(f"{self.name}.{kind}")

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.name}"


def _server(text: str) -> str:
    match = _SERVER.fullmatch(text)
    if not match or not 0 < (port := int(match["port"] or 9092)) < 65536:
        raise HopedError(f"the Kafka address has a bad host or port; {_FORM}")
    return f"{match['host']}:{port}"


def _topic_name(name: str) -> str:
    if not re.fullmatch(rf"[\w.-]{{1,{_LONGEST_NAME}}}", name, re.ASCII) or name in (".", ".."):
        raise HopedError(
            f"the Kafka address gives a bad topic name: Kafka allows up to {_LONGEST_NAME} ASCII letters, digits, "
            "'.', '_' and '-'"
        )
    return name
