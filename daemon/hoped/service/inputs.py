"""The daemon's inputs. Where there are several, each is read by a thread of its own, so an outage holds up no other."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

from msgspec import structs

from hoped.engine.inputs import InputState
from hoped.engine.saved import SavedEngine
from hoped.errors import HopedError, UnavailableError
from hoped.model.events import PARTITIONS_OF_INPUT
from hoped.model.source import Delivery, Position, Source
from hoped.service.worker import Worker
from hoped.settings import Settings

POLL = 0.1
_CLOSED_WITHIN = 5.0


class Input:
    """`number` is its place in the state, and `worker` the one that polls it."""

    def __init__(self, number: int, name: str, settings: Settings, source: Source, worker: Worker) -> None:
        self.number, self.name, self.settings, self.source, self.worker = number, name, settings, source, worker
        self.lag = 0
        self.behind: frozenset[int] = frozenset()
        self.is_open = self.caught_up = False
        self.round = self._polled_round = 0  # count the calls to catch up

    @property
    def up(self) -> bool:
        return self.is_open and self.worker.outage is None

    def fetch(self) -> tuple[Delivery, int]:
        """The next delivery, with its partitions renumbered, and the round for which it tells `caught_up`."""
        if (asked := self.round) != self._polled_round:
            self.worker.retry(self.source.catch_up)
            self._polled_round = asked
        delivery = self.worker.retry(lambda: self.source.poll(POLL))
        if first := self.number * PARTITIONS_OF_INPUT:
            events = replace(delivery.events, partition=delivery.events.partition + first)
            delivery = replace(delivery, events=events, behind=frozenset(first + part for part in delivery.behind))
        return delivery, asked


class Inputs:
    """Used by the ingest thread, whose worker is `ingest`. `sources` are those of the settings' inputs, in order."""

    def __init__(
        self,
        settings: Settings,
        states: Sequence[InputState],
        sources: Sequence[Source],
        ingest: Worker,
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self._ingest, self._on_crash = ingest, on_crash
        self._arrived: SimpleQueue[tuple[Input, Delivery, int]] = SimpleQueue()
        names = [state.name for state in states]
        self.each = [
            Input(names.index(entry.label), entry.label, settings.for_input(entry), source, ingest)
            for entry, source in zip(settings.all_inputs, sources, strict=True)
        ]
        self.workers = [self._own_worker(one) for one in self.each] if len(self.each) > 1 else []
        self._to_ask = list(self.workers)

    @property
    def lag(self) -> int:
        return sum(one.lag for one in self.each)

    @property
    def readable(self) -> int:
        """The part of the lag that is worth waiting for."""
        return sum(one.lag for one in self.each if one.up)

    @property
    def behind(self) -> list[int]:
        """The partitions in which records wait."""
        return [part for one in self.each for part in one.behind]

    @property
    def caught_up(self) -> bool:
        return all(one.caught_up for one in self.each)

    @property
    def outages(self) -> list[str]:
        return [outage for worker in (self._ingest, *self.workers) if (outage := worker.outage)]

    def open(self, states: Sequence[InputState]) -> list[str]:
        """Returns the ids of those that have one."""
        ids = []
        for one in self.each:
            ids.append(self._ingest.retry(partial(one.source.open, states[one.number].position)))
            one.is_open = True
        for worker in self.workers:
            worker.start()
        return list(filter(None, ids))

    def catch_up(self) -> None:
        """Let `caught_up` hold only once all that the inputs have now has been delivered."""
        for one in self.each:
            one.round, one.caught_up = one.round + 1, False

    def poll(self) -> tuple[Input, Delivery] | None:
        """An input is polled again only at the call after its delivery, when that has been applied."""
        if self.workers:
            while self._to_ask:
                self._to_ask.pop().wake()
            try:
                one, delivery, asked = self._arrived.get(timeout=POLL)
            except Empty:
                return None
            self._to_ask.append(one.worker)
        else:
            one, (delivery, asked) = self.each[0], self.each[0].fetch()
        one.lag, one.behind, one.caught_up = delivery.lag, delivery.behind, delivery.caught_up and asked == one.round
        return one, delivery

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSED_WITHIN
        for worker in self.workers:
            worker.stop()
        for one in self.each:
            if one.worker is self._ingest or one.worker.join(deadline):
                one.source.close()

    def _own_worker(self, one: Input) -> Worker:
        one.worker = Worker(f"input {one.name}", lambda: self._arrived.put((one, *one.fetch())), self._on_crash)
        return one.worker


def with_named_input(saved: SavedEngine, settings: Settings, sources: Sequence[Source]) -> SavedEngine:
    """Before checkpoint format 4 the one input had no name. It is the one that goes on from its position."""
    state = saved.state.by_input[0]
    if state.name is not None or not state.events or len(sources) == 1:
        return saved
    entries = zip(settings.all_inputs, sources, strict=True)
    names = [entry.label for entry, source in entries if state.position and _goes_on(source, state.position)]
    if len(names) != 1:
        raise HopedError(
            "the stored graph was built from one input, and it is not clear which of these that is. Nothing was "
            "changed. Start once with that input alone, and then add the others"
        )
    return replace(saved, state=structs.replace(saved.state, by_input=(structs.replace(state, name=names[0]),)))


def _goes_on(source: Source, position: Position) -> bool:
    try:
        if source.open(position) != position.get("topic_id"):
            return False
        # A file is compared as it is read.
        while "topic_id" not in position and (delivery := source.poll(0)).lag and delivery.position == position:
            pass
    except UnavailableError:
        raise
    except HopedError:
        return False
    return True
