"""One Kafka cluster: its clients, what its topics hold, and its errors in the user's terms."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.protocol.consumer import IsolationLevel

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.clients import Consumer, NoCoordinatorError, Producer, RefusedError, network_client
from hoped.kafka.logins import login_for
from hoped.kafka.settings import checked_options, security_config
from hoped.settings import KafkaSettings

PATIENCE = 4  # seconds of silence that count as an outage
BATCH_BYTES = 512 << 10
_NEVER_MS = 2**31 - 1

_FINAL_ERRORS = (
    errors.InvalidConfigurationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)


class OutageError(UnavailableError):
    """A broker has answered before, so the address is right, and even a one-off command does well to wait."""


class MissingTopicError(OutageError):
    """The brokers answer, but do not have the topic."""


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    id: str | None  # a topic that is created again gets a new one
    partitions: list[TopicPartition]


class Cluster:
    """Connects on first use. Make every call inside `guard`.

    With `committed`, consumers leave out aborted transactions, and an open one holds back its partition's end.
    """

    def __init__(self, address: KafkaAddress, settings: KafkaSettings, *, committed: bool = True) -> None:
        self.address = address
        self._isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        self._settings = settings
        self._options = checked_options(settings)
        self._login = login_for(settings)
        self._admin_client: KafkaAdminClient | None = None
        self._reached = False

    @contextmanager
    def guard(self, on_error: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Turn the library's errors into `UnavailableError`, or `HopedError` where trying again cannot help."""
        try:
            yield
        except BaseException as error:
            on_error()
            if not isinstance(error, errors.KafkaError):
                raise
            self.close()
            raise self._explain(error) from None

    def consumer(self) -> Consumer:
        return self._client(
            Consumer,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level=self._isolation,
            fetch_max_wait_ms=100,
            fetch_max_bytes=4 << 20,
            max_poll_records=50_000,
            retry_backoff_ms=10,
        )

    def producer(self, **config: Any) -> Producer:
        # `Producer.wait` sets the time limit, since the library's own runs on while a quota holds a batch back.
        limits = {"max_block_ms": PATIENCE * 1000, "delivery_timeout_ms": _NEVER_MS}
        return self._client(Producer, batch_size=BATCH_BYTES, **limits, **config)

    def find(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those of the topics that exist."""
        found = {}
        for entry in self._admin.describe_topics(list(names)):
            name, error = entry["name"], _error_of(entry)
            if error is errors.NoError:
                partitions = [TopicPartition(name, index) for index in range(len(entry["partitions"]))]
                found[name] = Topic(name, entry.get("topic_id"), partitions)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(name)
        return found

    def describe(self, names: list[str]) -> list[Topic]:
        """The topics, which must all exist."""
        found = self.find(names)
        for name in names:
            if name not in found:
                raise MissingTopicError(f"the topic {name} does not exist on {','.join(self.address.servers)}")
        return [found[name] for name in names]

    def starts(self, topics: Iterable[Topic]) -> dict[TopicPartition, int]:
        return self._offsets(topics, OffsetSpec.EARLIEST, self._isolation)

    def ends(self, topics: Iterable[Topic], *, committed: bool = True) -> dict[TopicPartition, int]:
        return self._offsets(
            topics, OffsetSpec.LATEST, self._isolation if committed else IsolationLevel.READ_UNCOMMITTED
        )

    def create_missing(self, configs: Mapping[str, Mapping[str, str]]) -> None:
        """New topics get the cluster's default partitions and replicas."""
        found = self.find(configs)
        if missing := {name: {"configs": config} for name, config in configs.items() if name not in found}:
            for entry in self._admin.create_topics(missing, raise_errors=False)["topics"]:
                error = _error_of(entry)
                if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                    raise error(f"cannot create the topic {entry['name']}: {entry['error_message']}")
            self._admin.wait_for_topics(list(missing), PATIENCE * 1000)

    def topic_configs(self, names: list[str], keys: list[str]) -> dict[str, dict[str, str]]:
        resources = [ConfigResource(ConfigResourceType.TOPIC, name, dict.fromkeys(keys, "")) for name in names]
        # The library drops the error code. A topic may be unknown only because it is new, so ask twice.
        for _ in range(2):
            described = self._admin.describe_configs(resources, config_filter="all")["topic"]
            if not (unread := [name for name in names if not described[name]]):
                return {name: {key: described[name][key]["value"] for key in keys} for name in names}
            self.describe(unread)
        raise errors.TopicAuthorizationFailedError(f"cannot read the configuration of {unread[0]}")

    def close(self) -> None:
        admin, self._admin_client = self._admin_client, None
        if admin:
            admin.close()

    @property
    def _admin(self) -> KafkaAdminClient:
        if self._admin_client is None:
            self._admin_client = self._client(KafkaAdminClient, request_timeout_ms=PATIENCE * 1000)
            self._reached = True
        return self._admin_client

    def _offsets(
        self, topics: Iterable[Topic], which: OffsetSpec, isolation: IsolationLevel
    ) -> dict[TopicPartition, int]:
        wanted = {partition: which for topic in topics for partition in topic.partitions}
        listed = self._admin.list_partition_offsets(wanted, isolation)
        return {partition: listed[partition].offset for partition in wanted}

    def _client[Client: (KafkaAdminClient, Consumer, Producer)](self, kind: type[Client], **defaults: Any) -> Client:
        config = {
            "bootstrap_servers": list(self.address.servers),
            "client_id": "hoped",
            "kafka_client": network_client,
            "bootstrap_timeout_ms": PATIENCE * 1000,
            "reconnect_backoff_max_ms": 500,
            "metrics_enabled": False,
            **defaults,
            **self._options,
            **security_config(self._settings, self._options),
            "sasl_oauth_token_provider": self._login,
        }
        reused = self._login if self._login and self._login.holds_token else None
        self._get_credentials()
        try:
            return kind(**{name: value for name, value in config.items() if name in kind.DEFAULT_CONFIG})
        except (errors.KafkaConfigurationError, TypeError, ValueError) as error:
            raise HopedError(f"kafka.options: {error}") from None
        except RefusedError:
            if not reused:
                raise
        reused.forget()  # the issuer may have revoked the token, or changed its key
        return self._client(kind, **defaults)

    def _get_credentials(self) -> None:
        """Before a client connects, since inside it every failure would look like a broken connection."""
        try:
            if self._login:
                self._login.credentials()
        except UnavailableError as error:
            raise self._outage(str(error)) from None

    def _outage(self, cause: str) -> UnavailableError:
        return (OutageError if self._reached else UnavailableError)(cause)

    def _explain(self, error: errors.KafkaError) -> HopedError:
        if isinstance(error, RefusedError):
            protocol = self._settings.security_protocol
            return HopedError(
                f"cannot log in to {self.address} over {protocol}: {error.args[0]}; "
                "check the Kafka settings for credentials and certificates"
            )
        if isinstance(error, errors.AuthorizationError):
            return HopedError(f"{self.address} denies access: {error}; docs/kafka.md lists the ACLs that are needed")
        if isinstance(error, _FINAL_ERRORS):
            return HopedError(f"{self.address} refuses the request: {error}")
        if isinstance(error, NoCoordinatorError):
            return OutageError(
                f"{self.address} answers, but has no coordinator for transactions. If this lasts, check that the "
                "brokers' transaction.state.log.replication.factor, 3 by default, is no more than their number. "
                "On a single broker, set it and transaction.state.log.min.isr to 1"
            )
        hint = ""
        if isinstance(error, errors.KafkaProtocolError) or "disconnected" in str(error) or "Handshake" in str(error):
            hint = f"; if the broker is up, check that its listener speaks {self._settings.security_protocol}"
        return self._outage(f"cannot reach {self.address}: {error}{hint}")


def _error_of(entry: Mapping[str, Any]) -> type[errors.KafkaError]:
    error: type[errors.KafkaError] = errors.kafka_errors.get(entry["error_code"], errors.UnknownError)
    return error
