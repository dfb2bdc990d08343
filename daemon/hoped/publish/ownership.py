"""Whether a daemon's graph is the one behind the vectors on its output. One that is not must leave them alone."""

import logging

from hoped.engine.results import Precedent
from hoped.engine.state import EngineState
from hoped.errors import HopedError
from hoped.model.records import BACKFILL, RefreshRecord
from hoped.publish.recovery import ReadBack
from hoped.settings import Settings
from hoped_solver.proximity import CATALOG

log = logging.getLogger(__name__)

_WAY_ON = (
    "Restore the state folder from a backup, or use another output. To replace the vectors with those of the graph "
    "that can still be read, start once with --accept-gap"
)


class Ownership:
    """`saved` is the state as it was found, and `inputs` are those that this run will build its graph from."""

    def __init__(self, settings: Settings, saved: EngineState, inputs: set[str]) -> None:
        self._settings, self._saved, self._inputs = settings, saved, inputs
        self._rebuilds = not saved.has_read
        self._replaces = False  # the user has asked for another graph's vectors to be replaced

    def check_origin(self, found: ReadBack) -> None:
        """What can be told before any event is read."""
        if (last := found.last_refresh) is None:
            return
        if self._rebuilds:
            for name in set(last.inputs) - self._inputs:
                other = f"another input, the topic with the id {name}"
                self._refuse_or_replace(
                    f"hold {'a backfill, and no --backfill was given' if name == BACKFILL else other}"
                )
        elif not self._is_same_graph(last):
            raise HopedError(
                "the vectors on the output belong to another graph than the one in the state folder: they were made "
                f"from {_described(last.inputs)}, and the state from {_described(self._saved.inputs)}. Nothing was "
                "changed. Give this daemon its own output, or the state folder that belongs to this one. To replace "
                "the vectors, start once with a new state folder and --accept-gap"
            )

    def check_lost_start(self, name: str, has_vectors: bool) -> None:
        """For an input that is new to the state. Refuse to replace a whole graph's vectors with a partial graph's."""
        problem = f"the input {name} no longer holds its first events"
        if self._rebuilds and has_vectors and not self._settings.accept_gap:
            raise HopedError(
                f"there is no saved state, and {problem}, so the graph behind the vectors on the output cannot be "
                f"rebuilt. {_WAY_ON}"
            )
        log.warning("%s: the graph starts with the oldest that it has", problem)

    def is_settled(self, found: ReadBack) -> bool:
        """Whether `check_graph` has nothing left to find."""
        return not found.records or (not self._rebuilds and self._is_proven(found))

    def check_graph(self, found: ReadBack, offsets: dict[str, int], published: int, missing: int) -> None:
        """Once caught up. Of the `published` nodes on the output, so many are `missing` from the graph."""
        if self._rebuilds and found.last_refresh:
            read = {part: offset for part, offset in found.last_refresh.offsets.items() if offset}
            none_is_missing = len(self._settings.all_inputs) >= len({part.rpartition("/")[0] for part in read})
            for part, offset in read.items():
                # Inputs may have been renamed since, or added to a lone one, which has no name there.
                number = part.rpartition("/")[2]
                ends = [end for key, end in offsets.items() if key.rpartition("/")[2] == number and none_is_missing]
                if (end := offsets.get(part, max(ends, default=0))) < offset and not self._settings.accept_gap:
                    self._refuse_or_replace(
                        f"hold the input's partition {part} up to offset {offset}, but it ends at {end}"
                    )
        # A file has no id, and a first fill no refresh record yet.
        if not self._is_proven(found) and 2 * missing > published:
            self._refuse_or_replace(
                f"are of another graph: {missing:,} of their {published:,} nodes are not in this one"
            )

    def precedent(self, found: ReadBack, settings: Settings, state: EngineState, begun_version: int) -> Precedent:
        """What an engine with these settings and this state must continue."""
        last, epoch, kept = found.last_refresh, state.epoch, None
        top_epoch = max(found.vector_epoch, last.epoch if last else 0)
        if last and last.epoch == top_epoch:
            may_keep = not (settings.names_proximity or state.last_refresh) and last.epoch >= epoch
            kept = last.proximity if may_keep and last.proximity in CATALOG.keys() - {settings.proximity} else None
            fits = (last.dim, last.proximity) == (settings.dim, kept or settings.proximity)
        else:
            fits = not self._rebuilds and top_epoch == epoch
        return Precedent(
            version=max(found.version, begun_version),
            epoch=top_epoch,
            fits=fits,
            # Either way the engine refreshes, though its graph may not have changed.
            has_vectors=found.vector_epoch > 0 or (found.needs_refresh and state.last_refresh is not None),
            slot_table=found.slot_table,
            representatives=found.representatives,
            graph_id=last.graph_id if last and not self._replaces else None,
            proximity=kept,
        )

    def _is_same_graph(self, last: RefreshRecord) -> bool:
        saved = self._saved
        if last.graph_id is None or saved.graph_id is None:  # written by the first release
            return set(last.inputs) <= self._inputs
        return last.graph_id == saved.graph_id or (_has_topic(last) and set(last.inputs) == set(saved.inputs))

    def _is_proven(self, found: ReadBack) -> bool:
        if (last := found.last_refresh) is None:
            return found.continues
        return _has_topic(last) or (last.graph_id == self._saved.graph_id and bool(last.graph_id or found.continues))

    def _refuse_or_replace(self, problem: str) -> None:
        if not self._settings.accept_gap:
            state = "there is no saved state, and " if self._rebuilds else ""
            raise HopedError(f"{state}the vectors on the output {problem}. {_WAY_ON}")
        self._replaces = True


def _has_topic(record: RefreshRecord) -> bool:
    return any(name != BACKFILL for name in record.inputs)


def _described(inputs: tuple[str, ...]) -> str:
    return (
        " and ".join("a backfill" if name == BACKFILL else f"the topic with the id {name}" for name in inputs)
        or "a file"
    )
