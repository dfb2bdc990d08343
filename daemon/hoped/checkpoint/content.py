"""What a checkpoint holds: taking it from an engine, and making an engine from it."""

import copy
import dataclasses
import logging
import time
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.graph import GraphRules
from hoped.graph.edges import Blanks
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.proximity import proximity_of
from hoped.publish.outbox import Outbox
from hoped.publish.sink import SinkPosition
from hoped.records import REFRESHES, Message, RefreshRecord
from hoped.refresh.state import EngineState
from hoped.settings import Settings
from hoped_solver import Embedding

log = logging.getLogger(__name__)

MODEL_SETTINGS = ("dim", "proximity", "beta", "alpha", "tol", "rade", "rade_dim", "ambiguity")
LEDGERS = "ledger/"


class OutputState(msgspec.Struct):
    position: dict[str, Any]
    tables: dict[int, list[str | None] | None]
    notices: list[tuple[str, msgspec.Raw]]  # topic and value, not yet acknowledged
    refreshes: list[RefreshRecord]  # whose vectors were not all sent yet


class Content(msgspec.Struct):
    time: float
    rules: GraphRules
    model: dict[str, Any]
    engine: EngineState
    output: OutputState | None


@dataclass
class Checkpoint:
    content: Content
    arrays: dict[str, np.ndarray]

    @classmethod
    def capture(
        cls, engine: Engine, outbox: Outbox, position: SinkPosition | None, blanks: Blanks | None = None
    ) -> "Checkpoint":
        """Call it under the engine's lock. It copies what may change, so that it can be written after that."""
        arrays = _under("graph/", graph_to_arrays(engine.graph, blanks))
        if engine.embedding is not None:
            arrays |= _under("embedding/", engine.embedding.to_arrays())
        output = None
        if position is not None:
            notices = [(notice.topic, msgspec.Raw(notice.value or b"")) for notice in outbox.notices]
            output = OutputState(dict(position), dict(outbox.tables.published), notices, outbox.unsent_refreshes())
            for feed in outbox.feeds:
                arrays |= _under(f"{LEDGERS}{feed.topic}/", feed.ledger.to_arrays(engine.graph.rows))
        model = {name: getattr(engine.settings, name) for name in MODEL_SETTINGS}
        return cls(Content(time.time(), engine.graph.rules, model, copy.copy(engine.state), output), arrays)

    def own_settings(self, settings: Settings) -> Settings:
        """`settings`, with the graph's rules and the model as they were saved."""
        return settings.model_copy(update=dataclasses.asdict(self.content.rules) | self.content.model)

    def engine(self, settings: Settings) -> Engine:
        """Restore the graph and its embedding, and give up their arrays. A new dim or proximity starts a new epoch."""
        _check_rules(self.content.rules, GraphRules.of(settings))
        state, saved = self.content.engine, self._take("embedding/")
        engine = Engine(settings, graph_from_arrays(self._take("graph/"), self.content.rules), state)
        changed = {name for name, value in self.content.model.items() if getattr(settings, name) != value}
        if changed & {"dim", "proximity"}:
            state.epoch += 1
            state.last_refresh = None
            log.warning("a new dim or proximity: the graph is kept, and the vectors start epoch %d", state.epoch)
        elif saved:
            engine.resume(Embedding.from_arrays(saved, proximity_of(self.own_settings(settings))))
        if not settings.rade:
            state.representatives = []
        if state.events and changed & {"dim", "proximity", "beta", "alpha", "tol"}:
            state.revision += 1
        return engine

    def restore_ledgers(self, outbox: Outbox) -> None:
        """Only for an output that still holds what it held at the checkpoint."""
        assert self.content.output
        outbox.tables.published = self.content.output.tables
        for feed in outbox.feeds:
            feed.ledger.load(self._take(f"{LEDGERS}{feed.topic}/"))

    def restore_unsent(self, outbox: Outbox, announced: int) -> None:
        """Queue what was waiting, but for the refresh records up to version `announced`."""
        if output := self.content.output:
            for topic, value in output.notices:
                if topic != REFRESHES or msgspec.json.decode(value, type=RefreshRecord).version > announced:
                    outbox.notices.append(Message(topic, None, bytes(value)))
            for record in output.refreshes:
                if record.version > announced:
                    outbox.send_after_first_sweep(record)

    def _take(self, prefix: str) -> dict[str, np.ndarray]:
        names = [name for name in self.arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.arrays.pop(name) for name in names}


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def _check_rules(saved: GraphRules, wanted: GraphRules) -> None:
    def shown(value: object) -> str:
        return "unset" if value is None else f"{value:.10g}s" if type(value) in (int, float) else str(value).lower()

    differences = [
        f"{name} was {shown(value)} and is now {shown(getattr(wanted, name))}"
        for name, value in dataclasses.asdict(saved).items()
        if value != getattr(wanted, name)
    ]
    if differences:
        raise HopedError(
            f"the stored graph was built under other settings: {'; '.join(differences)}. Nothing was changed. "
            "Go back to those settings, or give a new --state folder to rebuild the graph from the input"
        )
