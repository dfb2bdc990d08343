"""Connections that go round a silent broker. The library picks one at random, and waits for it to the end."""

import copy
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.net.manager import KafkaConnectionManager
from kafka.protocol.metadata import MetadataRequest

_ASK_ANOTHER_AFTER = 0.3
_OVERDUE_AFTER = 1.0
_PAUSE = 0.05

_Node = int | str  # the library names bootstrap brokers and coordinators


class RoutedConnections(KafkaConnectionManager):
    _conns: dict[_Node, Any]
    _net: Any
    cluster: Any
    maybe_raise_auth_failure: Any
    wait_for: Any

    @property
    def throttled_for(self) -> float:
        """The seconds for which some broker has asked to be left alone, since a quota is used up."""
        ends: list[float] = [conn._throttle_time for conn in list(self._conns.values())]
        return max(0.0, max(ends, default=0.0) - time.monotonic())

    def send(self, request: Any, node_id: Any = None, request_timeout_ms: float | None = None) -> Any:
        if node_id is None or isinstance(request, MetadataRequest):  # these only read, so asking twice does no harm
            deadline = time.monotonic() + self.config["socket_connection_setup_timeout_ms"] / 1000
            return self.call_soon(self._ask_any, request, self._brokers_best_first, deadline)
        return self._ask(node_id, request, request_timeout_ms)

    def least_loaded_node(self) -> Any:
        return next((node for node in self._brokers_best_first() if not self.connection_delay(node)), None)

    async def _do_bootstrap(self, deadline: float | None) -> bool:
        deadline = deadline or math.inf
        seeds = [broker.node_id for broker in self.cluster.bootstrap_brokers()]  # shuffled
        while not self.closed and time.monotonic() < deadline:
            self.maybe_raise_auth_failure(None)
            try:
                # The second round leaves a connection to a broker that answers, under its own id.
                for candidates in (seeds.copy, self._brokers_best_first):
                    answer = await self._ask_any(self.cluster.metadata_request(), candidates, deadline)
                    self.cluster.update_metadata(answer)
            except errors.IncompatibleBrokerVersion:
                raise
            except Exception:  # a connection fails with errors of any kind
                await self._net.sleep(_PAUSE)
            else:
                for seed in seeds:
                    self.close(seed)
                self.cluster.start_refresh_loop()
                self._watch()
                return True
        raise errors.KafkaTimeoutError("no answer from any broker")

    async def _ask_any(self, request: Any, candidates: Callable[[], list[_Node]], deadline: float) -> Any:
        """The first answer. One more broker is asked whenever one fails or keeps silent for a moment."""
        asked: dict[_Node, Any] = {}
        while not self.closed and time.monotonic() < deadline:
            if (node := next((node for node in candidates() if node not in asked), None)) is not None:
                asked[node] = self._ask(node, copy.copy(request))  # a connection sets the request's version
            elif all(answer.failed() for answer in asked.values()):
                raise next((answer.exception for answer in asked.values()), errors.MetadataEmptyBrokerList())
            if not (node in asked and asked[node].failed()):
                with suppress(errors.KafkaTimeoutError):
                    await self.wait_for(_first_of([*asked.values()]), _ASK_ANOTHER_AFTER * 1000)
            for answer in asked.values():
                if answer.succeeded():
                    return answer.value
        raise errors.KafkaTimeoutError("no answer from any broker")

    def _ask(self, node: _Node, request: Any, timeout_ms: float | None = None) -> Any:
        """Waits out a throttle, which the library takes for a failure."""
        try:
            conn = self.get_connection(node, refresh_metadata_on_err=not self.cluster.is_bootstrap(node))
        except errors.NodeNotReadyError as error:
            return Future().failure(error)

        async def when_allowed() -> Any:
            while conn.connected and conn.paused:
                await self._net.sleep(_PAUSE)
            return await conn.send_request(request, timeout_ms)

        return self.call_soon(when_allowed) if conn.paused else conn.send_request(request, timeout_ms)

    def _brokers_best_first(self) -> list[_Node]:
        """The oldest sound connection comes first: brokers learn of a change at different times, so keep to one."""
        known = [broker.node_id for broker in self.cluster.brokers()]
        random.shuffle(known)
        used = [node for node in self._conns if node in known]
        sound = [node for node in used if (conn := self._conns[node]).connected and not (conn.paused or _overdue(conn))]
        return list(dict.fromkeys([*sound, *(node for node in known if node not in used), *used]))

    def _watch(self) -> None:
        """Give up a silent broker as soon as the cluster has, so that its requests go to its successor."""
        if self.closed:
            return
        members = {(broker.host, broker.port) for broker in self.cluster.brokers()}
        for node, conn in list(self._conns.items()):
            if _overdue(conn):
                broker = self.cluster.broker_metadata(node)
                if broker and (broker.host, broker.port) in members:
                    self.cluster.request_update()
                else:
                    conn.close(errors.KafkaConnectionError(f"broker {node} has left the cluster"))
        self._net.call_later(_OVERDUE_AFTER, self._watch)


def _overdue(conn: Any) -> bool:
    return any(time.monotonic() - sent_at > _OVERDUE_AFTER for _, _, sent_at, *_ in conn.in_flight_requests)


def _first_of(futures: list[Any]) -> Any:
    """Done when one more of them is."""
    first = Future()
    for future in futures:
        if not future.failed():
            future.add_both(lambda _: first.is_done or first.success(None))
    return first
