"""The engine as a checkpoint holds it, and what new settings do to it."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from hoped.engine.inputs import continued
from hoped.engine.state import EngineState
from hoped.errors import HopedError
from hoped.graph import Graph, GraphRules
from hoped.graph.storage import graph_from_arrays
from hoped.settings import InputSettings, Settings
from hoped_solver import Embedding

log = logging.getLogger(__name__)

MODEL_SETTINGS = ("dim", "proximity", "beta", "alpha", "tol", "rade", "rade_dim", "ambiguity")


@dataclass(frozen=True)
class SavedEngine:
    rules: GraphRules
    model: dict[str, Any]
    state: EngineState
    graph: dict[str, np.ndarray]
    embedding: dict[str, np.ndarray]  # empty before the first refresh

    def own_settings(self, settings: Settings) -> Settings:
        """`settings`, with the graph's rules, its inputs and the model as they were saved."""
        trend = {"trend": self.state.last_refresh.trend if self.state.last_refresh else None}
        inputs = tuple(
            InputSettings(input=one.name or "unnamed", name=one.name, types=one.types, weight=one.weight)
            for one in self.state.by_input
            if one.name is not None or len(self.state.by_input) == 1
        )
        return settings.model_copy(update=dataclasses.asdict(self.rules) | self.model | trend | {"inputs": inputs})

    def with_own_model(self, settings: Settings) -> Settings:
        """`settings`, with the saved proximity and its parameter if they name none."""
        if settings.names_proximity:
            return settings
        return settings.with_model(**{name: self.model[name] for name in ("proximity", "beta", "alpha")})

    def restore(self, settings: Settings) -> tuple[Graph, EngineState, Embedding | None]:
        """A new dim or proximity starts a new epoch."""
        _check_rules(self.rules, GraphRules.of(settings))
        state, embedding = replace(self.state, by_input=continued(self.state.by_input, settings.all_inputs)), None
        changed = {name for name, value in self.model.items() if getattr(settings, name) != value}
        if changed & {"dim", "proximity"}:
            state = replace(state, epoch=state.epoch + 1, last_refresh=None)
            log.warning("a new dim or proximity: the graph is kept, and the vectors start epoch %d", state.epoch)
        elif self.embedding:
            embedding = Embedding.from_arrays(self.embedding, self.own_settings(settings).chosen_proximity())
        if not settings.rade:
            state = replace(state, representatives=())
        if settings.trend and state.events and "trend" not in self.graph:
            log.warning("the state has no counts for --trend, so it counts the edges that come from now on")
        last = state.last_refresh
        # Format 1 has no count of zero vectors, and has noise in their place.
        outdated = last and (last.trend != (settings.trend or None) or last.zero_vectors is None)
        reweighed = any(
            old.events and old.weight != new for old, new in zip(self.state.by_input, state.weights, strict=False)
        )
        if state.events and (outdated or reweighed or changed & {"dim", "proximity", "beta", "alpha", "tol"}):
            state = replace(state, revision=state.revision + 1)
        return graph_from_arrays(self.graph, GraphRules.of(settings), settings.trend, state.weights), state, embedding


def _check_rules(saved: GraphRules, wanted: GraphRules) -> None:
    def shown(value: object) -> str:
        return "unset" if value is None else f"{value:.10g}s" if type(value) in (int, float) else str(value).lower()

    differences = [
        f"{name} was {shown(value)} and is now {shown(getattr(wanted, name))}"
        for name, value in dataclasses.asdict(saved).items()
        if value != getattr(wanted, name) and name != "erase_margin"
    ]
    if differences:
        raise HopedError(
            f"the stored graph was built under other settings: {'; '.join(differences)}. Nothing was changed. "
            "Go back to those settings, or give a new --state folder to rebuild the graph from the input"
        )
