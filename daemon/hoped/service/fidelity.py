"""Signs that the graph is not what its source says: rejections, erases that fell short, changes without a place."""

import logging
import time

import msgspec

from hoped.engine import Engine
from hoped.metrics import Metrics
from hoped.model.source import Delivery

log = logging.getLogger(__name__)

_LOG_REJECTIONS_EVERY = 5.0
_HALF_LIFE = 50  # in events, of the share of rejected ones
_SHARED_KEYS = 10  # fewer can come from a connector that sends some changes again


class Fidelity:
    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._rejected_share = self._logged_at = 0.0
        self._counted = engine.shortfalls

    def note(self, delivery: Delivery) -> None:
        """After the engine has applied it."""
        rejected = sum(rejection.events for rejection in delivery.rejections)
        if not (size := len(delivery.events) - delivery.events.stand_ins + rejected):
            return
        kept = 0.5 ** (size / _HALF_LIFE)
        self._rejected_share = kept * self._rejected_share + (1 - kept) * rejected / size
        before, now = self._counted, self._engine.shortfalls
        self._counted = now
        self._metrics.erased_events.inc(now.erased_events - before.erased_events)
        self._metrics.incomplete_erases.inc(now.incomplete_erases - before.incomplete_erases)
        self._metrics.rejected.inc(len(delivery.rejections))
        if rejected and time.monotonic() > self._logged_at + _LOG_REJECTIONS_EVERY:
            first, self._logged_at = delivery.rejections[0], time.monotonic()
            place, total = msgspec.json.encode(first.position).decode(), self._engine.state.rejected
            log.warning("rejected the record at %s: %s (%d rejected in all)", place, first.reason, total)

    @property
    def unplaced_changes(self) -> int:
        return self._engine.shortfalls.unplaced + self._displaced

    @property
    def _displaced(self) -> int:
        count = self._engine.shortfalls.displaced
        return count if count >= _SHARED_KEYS and not self._engine.settings.fields.is_set("row_keys") else 0

    def problems(self) -> list[str]:
        state, now, found = self._engine.state, self._engine.shortfalls, []
        if state.rejected and not state.events:
            found.append("every event so far was rejected: see the log")
        elif self._rejected_share > 0.5:
            found.append("most recent events were rejected: see the log")
        if now.unplaced:
            found.append(
                f"{now.unplaced:,} deletes or updates named rows whose edges have no key, so those edges may have "
                "stayed: snapshot the table again"
            )
        if self._displaced:
            found.append(
                f"{self._displaced:,} new rows took the key of another row, whose edge was removed: if rows share "
                "their keys, set HOPED_FIELDS_ROW_KEYS=false and rebuild in an empty state folder; "
                "if not, set it to true"
            )
        return found
