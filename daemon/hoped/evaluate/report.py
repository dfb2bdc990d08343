"""What an evaluation found. As JSON, it is the output of `hoped evaluate --json`."""

from typing import Literal

from msgspec import Struct

ByMethod = dict[str, dict[int, float]]  # a figure for each method and each k
RECENT_POPULARITY = "recent-popularity"


class PairRanking(Struct):
    """All pairs that start at some sampled sources, ranked together."""

    sources: int
    relevant: int  # the edges to be found among those pairs
    precision: ByMethod


class Recommendation(Struct):
    """The targets of each sampled source, ranked by themselves."""

    sources: int
    relevant: int
    map: ByMethod
    recall: ByMethod


class Dimension(Struct):
    dim: int
    approximation_error: float
    rmse: float
    map_at_10: float


class Alternative(Struct):
    """A proximity's recommendations at the report's `dim`, or why it cannot take the graph."""

    proximity: str
    map_at_10: float | None = None
    problem: str | None = None


class TrendRanking(Struct):
    """The mean reciprocal rank of the next new edge. Without a half-life, that of the vectors alone."""

    half_life: float | None
    vectors: float
    recent_popularity: float | None


class Advice(Struct):
    proximity: str
    dim: int
    trend: float | None
    options: str  # the same, for `hoped run`
    behind: list[str]  # the baselines that clearly recommend better


class Report(Struct, kw_only=True):
    nodes: int
    edges: int
    target_type: str | None  # the kind that is ranked, in a graph of two
    dim: int
    proximity: str
    beta: float | None
    seed: int
    converged: bool
    split: Literal["time", "random"]
    split_reason: str | None  # why the split is not by time
    hidden_share: float  # of all edges, for link prediction
    split_time: float | None  # edges that first appear at this time or later are hidden
    unscored_edges: int  # hidden by time, but with an end that had no edge before
    reconstruction: PairRanking
    link_prediction: PairRanking
    recommendation: Recommendation
    dimensions: list[Dimension]
    proximities: list[Alternative]
    trends: list[TrendRanking]  # of the advised proximity and dim; empty without a split by time
    advice: Advice
