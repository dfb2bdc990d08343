"""The bodies of the query API's requests and answers. Their docstrings appear in the OpenAPI document."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

MAX_K = 10_000
MAX_PAIRS = 100_000
MAX_EXCLUDED = 1_000_000

NodeId = str | int
RankedBy = Literal["vectors", "vectors-and-trend", "popularity", "trend"]


class Problem(Struct):
    """Why a request failed."""

    detail: str


class Share(Struct):
    """One coordinate of a RaDE vector, by the name of its representative."""

    id: str
    slot: int
    weight: float


class Node(Struct):
    """A node's vectors. `rade`, `ambiguity` and `split` are null while they are off or not yet computed."""

    id: str
    source: list[float]
    target: list[float]
    rade: list[float] | None
    described_by: list[Share]
    ambiguity: float | None
    split: tuple[list[str], list[str]] | None
    version: int
    epoch: int


class Match(Struct, gc=False):
    id: str
    score: float


class Matches(Struct, kw_only=True):
    """Nodes by falling score. `message` tells of a node whose vector is zero."""

    id: str
    results: list[Match]
    message: str | None = None
    version: int
    epoch: int


class Recommendations(Matches, kw_only=True):
    """The likeliest new targets of a node. `known_edges_excluded` is false on a replica, which has no edges.

    `ranked_by` is popularity or trend for a node whose source is zero. The scores then count in-edges.
    """

    ranked_by: RankedBy
    known_edges_excluded: bool


class RecommendRequest(Struct, forbid_unknown_fields=True):
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 10
    exclude: Annotated[list[NodeId], Meta(max_length=MAX_EXCLUDED)] = field(default_factory=list)
    type: str | None = None


class ScoreRequest(Struct, forbid_unknown_fields=True):
    """Pairs of source and target."""

    pairs: Annotated[list[tuple[NodeId, NodeId]], Meta(max_length=MAX_PAIRS)]


class Score(Struct):
    source: str
    target: str
    score: float
    version: int
    epoch: int


class Scores(Struct):
    """One score a pair, in order. It is null where the pair holds a node that is listed in `unknown`."""

    scores: list[float | None]
    unknown: list[str]
    version: int
    epoch: int


class Representatives(Struct):
    """The node that each RaDE coordinate stands for; null in an empty slot."""

    representatives: list[str | None]


class AmbiguousNode(Struct):
    id: str
    score: float
    split: tuple[list[str], list[str]] | None


class AmbiguousNodes(Struct):
    """Nodes by falling ambiguity, each with the proposed two groups of its neighbours."""

    results: list[AmbiguousNode]
