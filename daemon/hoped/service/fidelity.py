"""Signs that the graph is not what its source says: rejections, erases that fell short, changes without a place."""

import logging
import time
from collections.abc import Iterator, Sequence

import msgspec

from hoped.engine import Engine
from hoped.metrics import Metrics
from hoped.model.source import Delivery
from hoped.service.inputs import Input

log = logging.getLogger(__name__)

_LOG_REJECTIONS_EVERY = 5.0
_HALF_LIFE = 50  # in events, of the share of rejected ones
_SHARED_KEYS = 10  # fewer can come from a connector that sends some changes again


class Fidelity:
    """Each input is judged by itself, so that a busy one cannot hide that another is rejected whole."""

    def __init__(self, engine: Engine, inputs: Sequence[Input], metrics: Metrics) -> None:
        self._engine, self._inputs, self._metrics = engine, inputs, metrics
        self._rejected_share, self._logged_at = (dict.fromkeys(inputs, 0.0) for _ in range(2))
        self._counted = engine.shortfalls
        for one in inputs:
            metrics.input_events.labels(one.name)
            metrics.input_rejected.labels(one.name)

    def note(self, one: Input, delivery: Delivery) -> None:
        """After the engine has applied it."""
        rejected, metrics = sum(rejection.events for rejection in delivery.rejections), self._metrics
        if not (size := len(delivery.events) - delivery.events.stand_ins + rejected):
            return
        kept = 0.5 ** (size / _HALF_LIFE)
        self._rejected_share[one] = kept * self._rejected_share[one] + (1 - kept) * rejected / size
        before, now = self._counted, self._engine.shortfalls
        self._counted = now
        metrics.erased_events.inc(now.erased_events - before.erased_events)
        metrics.incomplete_erases.inc(now.incomplete_erases - before.incomplete_erases)
        metrics.rejected.inc(len(delivery.rejections))
        metrics.input_events.labels(one.name).inc(size - rejected)
        metrics.input_rejected.labels(one.name).inc(rejected)
        if rejected and time.monotonic() > self._logged_at[one] + _LOG_REJECTIONS_EVERY:
            first, self._logged_at[one] = delivery.rejections[0], time.monotonic()
            place, total = msgspec.json.encode(first.position).decode(), self._engine.state.rejected
            log.warning("rejected the record at %s: %s (%d rejected in all)", place, first.reason, total)

    @property
    def unplaced_changes(self) -> int:
        return sum(sum(self._unplaced_and_displaced(one)) for one in self._inputs)

    def problems(self) -> list[str]:
        several = len(self._inputs) > 1
        return [f"{one.name}: {text}" if several else text for one in self._inputs for text in self._problems(one)]

    def _unplaced_and_displaced(self, one: Input) -> tuple[int, int]:
        unplaced, displaced = self._engine.shortfalls.captured[one.number]
        return unplaced, displaced if displaced >= _SHARED_KEYS and not one.settings.fields.is_set("row_keys") else 0

    def _problems(self, one: Input) -> Iterator[str]:
        state, (unplaced, displaced) = self._engine.state.by_input[one.number], self._unplaced_and_displaced(one)
        if state.rejected and not state.events:
            yield "every event so far was rejected: see the log"
        elif self._rejected_share[one] > 0.5:
            yield "most recent events were rejected: see the log"
        if unplaced:
            yield (
                f"{unplaced:,} deletes or updates named rows whose edges have no key, so those edges may have "
                "stayed: snapshot the table again"
            )
        if displaced:
            yield (
                f"{displaced:,} new rows took the key of another row, whose edge was removed: if rows share "
                "their keys, set HOPED_FIELDS_ROW_KEYS=false and rebuild in an empty state folder; "
                "if not, set it to true"
            )
