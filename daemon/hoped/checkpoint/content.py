"""What a checkpoint holds, and its form as JSON and named arrays."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hoped.engine.inputs import InputState
from hoped.engine.saved import SavedEngine
from hoped.engine.state import EngineState
from hoped.graph import GraphRules
from hoped.model.records import BACKFILL
from hoped.publish.saved import OutputState, SavedOutbox

Arrays = dict[str, np.ndarray]

LEDGERS = "ledger/"


class _Content(msgspec.Struct):
    time: float
    rules: GraphRules
    model: dict[str, Any]
    engine: EngineState
    output: OutputState | None


@dataclass(frozen=True)
class Checkpoint:
    time: float
    engine: SavedEngine
    outbox: SavedOutbox | None

    def encode(self) -> tuple[bytes, Arrays]:
        engine, outbox = self.engine, self.outbox
        content = _Content(self.time, engine.rules, engine.model, engine.state, outbox.state if outbox else None)
        groups = {"graph/": engine.graph, "embedding/": engine.embedding, LEDGERS: outbox.arrays if outbox else {}}
        arrays = {prefix + name: array for prefix, group in groups.items() for name, array in group.items()}
        return msgspec.json.encode(content), arrays

    @classmethod
    def decode(cls, version: int, text: bytes, arrays: Arrays) -> Checkpoint:
        """`version` is the format's."""
        content = msgspec.json.decode(text, type=_Content)
        if version < 4:
            content.engine = _with_its_one_input(content.engine, msgspec.json.decode(text)["engine"]["position"])
        graph, embedding, ledgers = (_under(prefix, arrays) for prefix in ("graph/", "embedding/", LEDGERS))
        if version == 1:
            _upgrade_from_1(graph, ledgers)
        engine = SavedEngine(content.rules, content.model, content.engine, graph, embedding)
        return cls(content.time, engine, SavedOutbox(content.output, ledgers) if content.output else None)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _with_its_one_input(state: EngineState, position: dict[str, Any] | None) -> EngineState:
    one = InputState(
        position=position, backfilled=BACKFILL in state.inputs, events=state.events, rejected=state.rejected
    )
    return msgspec.structs.replace(state, by_input=(one,))


def _upgrade_from_1(graph: Arrays, ledgers: Arrays) -> None:
    """Its ledgers used the graph's rows, and its terms were a log in which `first` voided a slot's earlier ones."""
    ledgers |= {name: graph[name] for name in ("id_offsets", "id_text")}
    if (terms := graph.get("terms")) is not None:
        firsts, start = np.flatnonzero(terms["first"]), np.zeros(len(graph["ends"]), np.int64)
        np.maximum.at(start, terms["slot"][firsts], firsts)
        graph["terms"] = terms[np.arange(len(terms)) >= start[terms["slot"]]]
