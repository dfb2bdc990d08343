"""kafka-python's clients, with time limits and errors where it has none.

Only this module reaches into the library's internals, and it is why the library's minor version is pinned.
"""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from hoped.publish.sink import IN_DOUBT

_LOGIN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_CERTIFICATE_ERRORS = re.compile(r"CERTIFICATE_VERIFY_FAILED|ALERT_\w*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)")

Record = tuple[bytes | None, bytes | None]  # key and value


class RefusedError(errors.KafkaError):
    """A login or a certificate was refused, so that trying again is pointless."""


def network_client(**config: Any) -> KafkaNetClient:
    """For the `kafka_client` argument of every client."""
    net = NetworkSelector(**config)
    return KafkaNetClient(net=net, manager=_Connections(net, **config))


class _Connections(KafkaConnectionManager):
    _net: Any

    def __init__(self, net: NetworkSelector, **config: Any) -> None:
        super().__init__(net, **config, socket_connection_setup_timeout_ms=config["bootstrap_timeout_ms"])
        self.cluster.config["allow_auto_create_topics"] = False  # the clients' own option does not get this far
        self._failure: BaseException | None = None

    def bootstrap(self, timeout_ms: float | None = None, refresh: bool = True) -> None:
        """Name the cause of a failure, and leave no thread behind: the half-built client cannot be closed."""
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException as error:
            self._net.stop()
            self.close()
            self._net.close()
            if isinstance(error, errors.KafkaTimeoutError) and self._failure:
                raise self._failure from None
            raise

    def maybe_raise_auth_failure(self, node_id: object) -> None:
        """Runs before each new connection. The library would repeat a refused login until its time ran out."""
        if isinstance(self._failure, RefusedError) and not self.bootstrapped:
            raise self._failure

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        # The TLS handshake has no time limit of its own.
        def give_up() -> None:
            if conn.initializing:
                conn.close(errors.KafkaConnectionError(f"no answer from {node.host}:{node.port}"))

        self._net.call_at(options["timeout_at"], give_up)
        conn.close_future.add_errback(self._remember)
        await super()._connect(node, conn, **options)  # type: ignore[misc]

    async def _build_transport(self, node: Any, **options: Any) -> Any:
        transport = await super()._build_transport(node, **options)  # type: ignore[misc]
        receive = transport._sock_recv

        # The library drops bytes that it reads together with the stream's end, such as the reason for a refusal.
        def data_before_error() -> tuple[bytes, Exception | None]:
            data, error = receive()
            return data, None if data else error  # the next read meets the end again

        transport._sock_recv = data_before_error
        return transport

    def _remember(self, error: BaseException) -> None:
        traceback.clear_frames(error.__traceback__)  # they hold the socket, which the library does not close
        refused = isinstance(error, _LOGIN_ERRORS) or _CERTIFICATE_ERRORS.search(str(error))
        self._failure = RefusedError(error) if refused else error


class _Records(Fetcher.PartitionRecords):
    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction can leave a transaction marker's batch empty, on which the library would fail for ever.
        return bool(batch.records_count and super()._contains_abort_marker(batch))  # type: ignore[misc]


class _RecordsWithAborted(_Records):
    """Passes on the records of aborted transactions, each followed by a copy with the value `IN_DOUBT`."""

    _aborted = range(0)

    def _is_batch_aborted(self, batch: Any) -> bool:
        if super()._is_batch_aborted(batch):  # type: ignore[misc]
            self._aborted = range(batch.base_offset, batch.next_offset)
        return False

    def _unpack_records(self, *arguments: Any) -> Iterator[ConsumerRecord]:
        for record in super()._unpack_records(*arguments):  # type: ignore[misc]
            yield record
            if record.offset in self._aborted:
                yield record._replace(value=IN_DOUBT)


class Consumer(KafkaConsumer):
    _cluster: Any
    _fetcher: Any
    _net: Any
    _subscription: Any

    def start(self, cursors: Mapping[TopicPartition, tuple[int, int]], *, with_aborted: bool) -> None:
        self._fetcher.PartitionRecords = _RecordsWithAborted if with_aborted else _Records
        self._net.stop()  # each poll then does its own I/O, which saves four hand-overs between threads
        self.assign(list(cursors))
        for partition, (offset, epoch) in cursors.items():
            self._subscription.seek(partition, OffsetAndMetadata(offset, "", epoch))  # the public one takes no epoch

    def progress(self) -> Iterator[tuple[TopicPartition, int, int, int]]:
        """Each partition with its next offset, epoch and last known end. `position` visits all for each one."""
        for partition, state in self._subscription.assignment.items():
            yield partition, state.position.offset, state.position.leader_epoch, state.highwater or 0

    def topic_id(self, topic: str) -> str | None:
        """The id in the metadata that this consumer last fetched."""
        known = self._cluster.topic_id(topic)
        return str(known) if known else None


class Producer(KafkaProducer):
    _accumulator: Any
    _sender: Any
    _transaction_manager: Any

    def send_all(self, records: Mapping[TopicPartition, Iterable[Record]], timeout: float) -> dict[TopicPartition, int]:
        """Send within the open transaction, at half of `send`'s cost. Returns the offsets just past the records.

        A partition with no records still joins the transaction, and gets its marker.
        """
        sent = []
        for partition in records:
            self.partitions_for(partition.topic)  # fetches the topic's metadata the first time
            self._transaction_manager.maybe_add_partition_to_transaction(partition)
        for partition, part in records.items():
            sent += [self._accumulator.append(partition, None, key, value, [])[0] for key, value in part]
        self._sender.wakeup()
        return {stored.topic_partition: stored.offset + 1 for stored in (one.get(timeout) for one in sent)}

    def commit(self, timeout: float) -> None:
        """`commit_transaction`, which would wait for ever."""
        result = self._transaction_manager.begin_commit()
        self._sender.wakeup()
        if not result.wait(timeout * 1000):
            raise errors.KafkaTimeoutError("the commit got no answer")

    @property
    def fenced(self) -> bool:
        return isinstance(self._transaction_manager.last_error, errors.ProducerFencedError)

    def abandon(self) -> None:
        """Close at once, dropping what is unsent. `close` raises in an outage and leaves its thread running."""
        client = self._sender._client
        client._net.call_soon_threadsafe(client._manager.close)
        self._sender.force_close()
        self._unregister_cleanup()  # type: ignore[attr-defined]
        self._closed = True
