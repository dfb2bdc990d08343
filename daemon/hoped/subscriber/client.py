"""`hoped.Subscriber`."""

from collections.abc import Iterable, Iterator
from typing import Self

from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress
from hoped.model.records import RefreshRecord
from hoped.query import queries
from hoped.query.answers import NodeId, Recommendations
from hoped.settings import KafkaSettings, load_settings, parse_duration
from hoped.settings.schema import TrendSetting
from hoped.subscriber.mirror import Mirror
from hoped.subscriber.syncer import Syncer
from hoped.subscriber.updates import PendingUpdates, Update
from hoped.vectors.table import Side
from hoped_solver.arrays import Vectors


class Recommended(list[tuple[str, float]]):
    """Ids and scores. `ranked_by` is "popularity" or "trend" if the node's source is zero; scores then count edges."""

    def __init__(self, answer: Recommendations) -> None:
        super().__init__((match.id, match.score) for match in answer.results)
        self.ranked_by = answer.ranked_by


class Subscriber:
    """A live in-memory copy of the output topics, kept by a background thread. Any thread may query it.

        with Subscriber("kafka://localhost:9092/hoped") as graph:
            graph.wait_until_caught_up()
            graph.recommend("ann", k=5)

    `kafka` defaults to the HOPED_KAFKA_* variables. `rade=False` and `ambiguity=False` leave those topics unread.
    `recommend` follows the daemon's trend. `trend="7d"` insists on that one, and `trend="off"` ranks without any.
    An id may be an integer. A query about a node that is not held raises `UnknownNodeError`.
    `type="item"` keeps a ranking to the ids `item:…`, and raises `UnknownTypeError` if there are none.
    """

    def __init__(
        self,
        url: str,
        kafka: KafkaSettings | None = None,
        *,
        rade: bool = True,
        ambiguity: bool = True,
        trend: str | float | None = None,
    ) -> None:
        kafka = kafka or load_settings().kafka
        mirror = Mirror(None if trend is None else parse_duration("trend", trend, TrendSetting))
        self._syncer = Syncer(mirror, KafkaAddress.parse(url), kafka, rade=rade, ambiguity=ambiguity)
        self._syncer.start()

    def wait_until_caught_up(self, timeout: float | None = None) -> None:
        """Return once the copy is whole, and shows all that was published before this call; or on empty topics.

        Raises `TimeoutError` with the cause.
        """
        self._syncer.wait_until_caught_up(timeout)

    def close(self) -> None:
        """Stop reading, and end every iteration over updates. What is held can still be queried."""
        self._syncer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def whole(self) -> bool:
        """Whether every node of a refresh is held. Until then, an unknown node may be one that has yet to come."""
        return self._mirror.whole

    @property
    def version(self) -> int:
        """The newest version that the copy shows."""
        return self._mirror.version

    @property
    def epoch(self) -> int:
        """The epoch of every vector that is held."""
        return self._mirror.epoch

    @property
    def last_refresh(self) -> RefreshRecord | None:
        return self._mirror.last_refresh

    @property
    def outage(self) -> str | None:
        """Why the topics cannot be read just now. The copy is kept, and reading resumes by itself."""
        return self._syncer.outage

    def __len__(self) -> int:
        return self._mirror.nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._mirror.node_ids())

    def __contains__(self, node: NodeId) -> bool:
        return self._mirror.row(str(node)) is not None

    def __getitem__(self, node: NodeId) -> Update:
        if (vectors := self.get(node)) is None:
            raise queries.unknown_node(self._mirror, str(node))
        return vectors

    def get(self, node: NodeId) -> Update | None:
        """The node's `source` and `target`, with their `version`, `epoch` and `provisional`."""
        (vectors,) = self._mirror.look_up([str(node)])
        return None if vectors.source is None else vectors

    def score(self, source: NodeId, target: NodeId) -> float:
        """The predicted proximity from one node to another."""
        return queries.score(self._mirror, str(source), str(target)).score

    def recommend(
        self, node: NodeId, k: int = 10, exclude: Iterable[NodeId] = (), type: str | None = None
    ) -> Recommended:
        """The exact top k targets. The topics hold no edges: pass known ones in `exclude`."""
        if problem := self._mirror.trend_problem:
            raise HopedError(problem)
        exclude = [exclude] if isinstance(exclude, str | int) else exclude
        return Recommended(queries.recommend(self._mirror, str(node), k, exclude, type))

    def similar(
        self, node: NodeId, k: int = 10, side: Side = "both", type: str | None = None
    ) -> list[tuple[str, float]]:
        """The exact top k nodes by cosine; none for a zero vector."""
        answer = queries.similar(self._mirror, str(node), k, side, type)
        return [(match.id, match.score) for match in answer.results]

    def rade(self, node: NodeId) -> Vectors | None:
        rade = self._mirror.rade(self._row(node))
        return None if rade is None else rade[0]

    def described_by(self, node: NodeId, count: int = 5) -> list[tuple[str, float]]:
        """The representatives with the largest weights in the node's RaDE vector."""
        return [(share.id, share.weight) for share in queries.described_by(self._mirror, self._row(node), count)]

    def representatives(self) -> list[str | None]:
        """The newest slot table."""
        return self._mirror.representatives()

    def ambiguity(self, node: NodeId) -> float | None:
        return self._mirror.ambiguity(self._row(node))

    def split(self, node: NodeId) -> tuple[list[str], list[str]] | None:
        """The proposed two groups of the node's neighbours. Only the most ambiguous nodes have one."""
        return self._mirror.split(self._row(node))

    def most_ambiguous(self, k: int = 10) -> list[tuple[str, float]]:
        return [(node.id, node.score) for node in queries.most_ambiguous(self._mirror, k)]

    def updates(self, *, existing: bool = False, timeout: float | None = None) -> Iterator[Update]:
        """Each node whose vectors change after this call; with `existing`, every node that is held comes first.

        A slow loop holds nothing up: a node that changes twice before its turn comes once, with its newest vectors.
        When the epoch rises, every old node comes as a removal before any new vector.
        The iteration ends at `close`, or after `timeout` seconds without a change.
        """
        return self._follow(self._mirror.follow(existing), timeout)

    def _follow(self, changes: PendingUpdates, timeout: float | None) -> Iterator[Update]:
        closing = self._syncer.closing
        while True:
            with self._mirror.changed:
                self._mirror.changed.wait_for(lambda: changes or closing.is_set(), timeout)
                updates = self._mirror.take(changes, 256)
            if closing.is_set() or not updates:
                return self._syncer.check()
            yield from updates

    @property
    def _mirror(self) -> Mirror:
        self._syncer.check()
        return self._syncer.mirror

    def _row(self, node: NodeId) -> int:
        return queries.row_of(self._mirror, str(node))
