"""Going on from what the output holds, which may be newer than the checkpoint, or all that is left."""

import logging
from collections.abc import Iterable

import msgspec

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.publish.outbox import Outbox
from hoped.publish.sink import IN_DOUBT
from hoped.records import REFRESHES, REPRESENTATIVES, Message, RefreshRecord
from hoped.refresh.state import BACKFILL

log = logging.getLogger(__name__)

_WAY_ON = (
    "Restore the state folder from a backup, or use another output. To replace the vectors with those of the graph "
    "that can still be read, start once with --accept-gap"
)


def read_back(engine: Engine, outbox: Outbox, batches: Iterable[list[Message]], resumed: bool) -> RefreshRecord | None:
    """Enter the output's records in the ledgers, and continue its versions and coordinates.

    Returns the last refresh record among them.
    """
    state, feeds = engine.state, {feed.topic: feed for feed in outbox.feeds}
    newest: RefreshRecord | None = None
    count = 0
    for messages in batches:
        count += len(messages)
        latest: dict[str, dict[str, bytes | None]] = {topic: {} for topic in feeds}
        for topic, key, value in messages:
            if topic == REFRESHES:
                newest = _newer(newest, value)
            elif topic == REPRESENTATIVES:
                outbox.tables.enter(key or "", value)
            elif key and topic in latest:
                if value == IN_DOUBT and latest[topic].get(key):
                    feeds[topic].read(latest[topic][key])  # some readers saw it, so its version counts
                latest[topic][key] = value
        with engine.lock:
            for topic, records in latest.items():
                if records:
                    feeds[topic].read_back(records)
    with engine.lock:
        outbox.tables.continue_from_topic()
        _continue_epoch(engine, outbox.embeddings.top_epoch, newest, resumed)
        top_version = max(newest.version if newest else 0, *(feed.top_version for feed in outbox.feeds))
        if top_version > state.version or outbox.embeddings.top_epoch:
            state.version, state.realign = max(state.version, top_version), True
            state.revision += 1
    if count:
        log.info("read back %d output records; going on from version %d, epoch %d", count, state.version, state.epoch)
    return newest


def check_rebuild_is_whole(engine: Engine, outbox: Outbox, reaches_start: bool) -> None:
    """Before a start from nothing: refuse to replace a whole graph's vectors with a partial graph's."""
    if reaches_start:
        return
    problem = "there is no saved state, and the input no longer holds its first events"
    if outbox.still_published().any() and not engine.settings.accept_gap:
        raise HopedError(f"{problem}, so the graph behind the vectors on the output cannot be rebuilt. {_WAY_ON}")
    log.warning("%s: the graph starts with the oldest that it has", problem)


def check_rebuild_has_arrived(engine: Engine, last: RefreshRecord) -> None:
    """Once caught up: the graph must hold all that the output's last refresh held."""
    state = engine.state
    problems = [
        "a backfill, and no --backfill was given"
        if name == BACKFILL
        else f"another input, the topic with the id {name}"
        for name in last.inputs
        if name not in state.inputs
    ] + [
        f"the input's partition {part} up to offset {offset}, but it ends at {state.offsets.get(part, 0)}"
        for part, offset in last.offsets.items()
        if state.offsets.get(part, 0) < offset
    ]
    if problems and not engine.settings.accept_gap:
        raise HopedError(f"there is no saved state, and the vectors on the output hold {problems[0]}. {_WAY_ON}")


def _newer(newest: RefreshRecord | None, value: bytes | None) -> RefreshRecord | None:
    try:
        record = msgspec.json.decode(value or b"", type=RefreshRecord)
    except ValueError:
        return newest
    return record if newest is None or record.version >= newest.version else newest


def _continue_epoch(engine: Engine, top_epoch: int, newest: RefreshRecord | None, resumed: bool) -> None:
    """Stay in the output's epoch only if that is known to have this dimension and proximity."""
    state, settings = engine.state, engine.settings
    top_epoch = max(top_epoch, newest.epoch if newest else 0)
    if newest and newest.epoch == top_epoch:
        fits = (newest.dim, newest.proximity) == (settings.dim, settings.proximity)
    else:
        fits = resumed and top_epoch == state.epoch
    if top_epoch >= state.epoch:
        state.epoch = top_epoch + (not fits)
