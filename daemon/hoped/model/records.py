"""The output topics and the JSON values on them."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

EMBEDDINGS = "embeddings"
RADE = "rade"
REPRESENTATIVES = "representatives"
AMBIGUITY = "ambiguity"
REFRESHES = "refreshes"
REJECTED = "rejected"

BACKFILL = "backfill"  # among a refresh record's inputs

COMPACTED_TOPICS = (EMBEDDINGS, RADE, REPRESENTATIVES, AMBIGUITY)
TOPICS = (*COMPACTED_TOPICS, REFRESHES, REJECTED)


class Message(NamedTuple):
    """One output record. `topic` is one of `TOPICS`, without the prefix. A `value` of None is a tombstone."""

    topic: str
    key: str | None
    value: bytes | None


class RecentEdges(Struct, gc=False):
    """So many new in-edges counted at `time`, that of the latest. The count halves each `half_life` seconds."""

    count: Annotated[float, Meta(gt=0, lt=1e30)]
    time: float
    half_life: Annotated[float, Meta(gt=0)]


class EmbeddingRecord(Struct, gc=False):
    id: str
    source: list[float]
    target: list[float]
    version: int
    epoch: int
    provisional: bool
    in_degree: Annotated[int, Meta(ge=0, lt=2**53)] = 0
    trend: RecentEdges | None = None
    series: int = 0  # vectors of one series may be ranked together

    @property
    def popularity(self) -> tuple[float, float, float, float]:
        """As a row of `hoped.model.popularity`."""
        trend = self.trend
        return (self.in_degree, trend.count, trend.time, trend.half_life) if trend else (self.in_degree, 0, 0, 0)


class RadeRecord(Struct, gc=False):
    id: str
    vector: list[float]
    version: int
    table: int


class RepresentativesRecord(Struct):
    """Keyed by `table` in decimal. A slot is None while it is empty, or once its node is gone."""

    table: int
    representatives: list[str | None]
    version: int


class AmbiguityRecord(Struct, omit_defaults=True):
    id: str
    score: float
    version: int
    split: tuple[list[str], list[str]] | None = None


class RefreshRecord(Struct, kw_only=True, frozen=True):
    version: int
    epoch: int
    time: float
    offsets: dict[str, int]  # for each partition, or NAME/PARTITION, the first offset that the refresh does not hold
    inputs: tuple[str, ...] = ()  # what the graph was built from: "backfill", and the id of each topic
    graph_id: str | None = None  # random, and kept by the state that may write to this output
    nodes: int
    edges: int
    dim: int
    proximity: str
    beta: float | None
    trend: float | None = None  # the half-life of the records' counts
    zero_vectors: int | None = None  # nodes whose source and target are both zero
    singular_values: list[float]
    approximation_error: float | None  # None if it could not be estimated
    residual: float
    converged: bool
    steps: int
    warm: bool
    seconds: float
    drift: float
    moved: int
    series: int = 0  # the newest of which every vector has been sent


def error_text(approximation_error: float | None) -> str:
    return "unknown" if approximation_error is None else f"{approximation_error:.3f}"


class RejectedRecord(Struct, omit_defaults=True):
    position: dict[str, Any]  # topic, partition and offset, or file and line; `index` within an array of events
    reason: str
    record: str  # cut to a bounded size
    events: int = 1  # that it stands for


def as_decimals(rows: NDArray[np.floating]) -> Any:
    """Nested lists that print short in JSON: each row keeps seven digits of its largest entry, as float32 does."""
    wide = rows.astype(np.float64)
    largest = np.abs(wide).max(axis=-1, keepdims=True, initial=1e-45)
    scale = 10.0 ** (6 - np.floor(np.log10(largest)))
    return (np.round(wide * scale) / scale + 0.0).tolist()
