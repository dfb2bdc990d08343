"""What a daemon or a replica says about itself."""

from typing import Any

from msgspec import Struct, field

from hoped.model.records import RefreshRecord


class NextEdges(Struct):
    """Of the latest sampled new edges, the shares whose target was in the top 100 just before the edge came."""

    samples: int
    vectors: float
    popularity: float


class InputStatus(Struct):
    name: str
    events: int
    rejected: int
    lag: int
    offsets: dict[str, int]
    up: bool


class Status(Struct, kw_only=True):
    """The body of `/v1/status`. It holds no node ids."""

    nodes: int
    edges: int
    pending_events: int
    version: int
    epoch: int
    approximation_error: float | None = None
    residual: float | None = None
    converged: bool | None = None
    drift: float | None = None
    singular_values: list[float] = field(default_factory=list)
    beta: float | None = None
    dim: int | None = None
    proximity: str | None = None
    trend: float | None = None
    zero_vectors: int | None = None
    next_edges: NextEdges | None = None
    refresh_seconds: float | None = None
    refreshed_at: float | None = None
    refresh_failed: bool = False
    events: int = 0
    rejected: int = 0
    input_lag: int = 0
    offsets: dict[str, int] = field(default_factory=dict)
    inputs: list[InputStatus] = field(default_factory=list)
    publish_backlog: int = 0
    update_latency_seconds: float | None = None  # of the latest acknowledged batch
    ready: bool = False
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, refresh: RefreshRecord | None, **own: Any) -> Status:
        """The figures of the last refresh, under the fields that the caller knows better."""
        fields: dict[str, Any] = {"edges": 0}
        if refresh:
            fields = {name: getattr(refresh, name) for name in cls.__struct_fields__ if hasattr(refresh, name)}
            fields |= {"refresh_seconds": refresh.seconds, "refreshed_at": refresh.time, "inputs": []}
        return cls(**fields | own)
