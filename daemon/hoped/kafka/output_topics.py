"""How the output topics must be configured, and how readers learn for how long tombstones stay."""

import logging
from collections.abc import Mapping

from hoped.errors import HopedError
from hoped.kafka.cluster import Cluster
from hoped.model.records import AMBIGUITY, COMPACTED_TOPICS, EMBEDDINGS, RADE, REFRESHES, REJECTED, REPRESENTATIVES

log = logging.getLogger(__name__)

# Also a header of each refresh record, with the least value of any compacted topic: readers need no right to ask.
TOMBSTONE_RETENTION = "delete.retention.ms"
DAY_MS = 24 * 3600 * 1000  # Kafka's default for it
_SHORTEST_RETENTION_MS = 60_000

_KEPT_BYTES = str(64 << 20)
_LARGEST_RECORD = 8 << 20  # a slot table or a split can name many long ids
# The lag bounds how long an erased node's older records stay on a busy topic.
_COMPACTED = {"cleanup.policy": "compact", "max.compaction.lag.ms": str(DAY_MS), TOMBSTONE_RETENTION: str(DAY_MS)}
_CONFIGS = {
    **dict.fromkeys((EMBEDDINGS, RADE), _COMPACTED),
    **dict.fromkeys((REPRESENTATIVES, AMBIGUITY), _COMPACTED | {"max.message.bytes": str(_LARGEST_RECORD)}),
    # Recovery reads the last refresh record, however old it is.
    REFRESHES: {
        "cleanup.policy": "delete",
        "retention.ms": "-1",
        "retention.bytes": _KEPT_BYTES,
        "segment.bytes": _KEPT_BYTES,
    },
    REJECTED: {"cleanup.policy": "delete"},
}


def prepare_topics(cluster: Cluster, names: Mapping[str, str]) -> None:
    """Create the missing ones, and check the rest. `names` has the topic of each kind."""
    cluster.create_missing({names[kind]: config for kind, config in _CONFIGS.items()})
    configs = cluster.topic_configs(list(names.values()), ["cleanup.policy", "retention.ms"])
    for kind, name in names.items():
        found, needed = configs[name]["cleanup.policy"], _CONFIGS[kind]["cleanup.policy"]
        if found != needed:
            harm = "vectors would expire" if needed == "compact" else "its records have no key"
            raise HopedError(f"the topic {name} has cleanup.policy={found}, but {harm}; set it to {needed}")
    if configs[name := names[REFRESHES]]["retention.ms"] != "-1":
        log.warning("set retention.ms=-1 on %s: its last record is needed if the state folder is lost", name)
    tombstone_retention_ms(cluster, names)


def tombstone_retention_ms(cluster: Cluster, names: Mapping[str, str]) -> int:
    """The least of any compacted topic."""
    configs = cluster.topic_configs([names[kind] for kind in COMPACTED_TOPICS], [TOMBSTONE_RETENTION])
    least, name = min((int(config[TOMBSTONE_RETENTION]), name) for name, config in configs.items())
    if least < _SHORTEST_RETENTION_MS:
        raise HopedError(
            f"the topic {name} has {TOMBSTONE_RETENTION}={least}, so readers would keep nodes that are gone; "
            f"set it to {DAY_MS}, or at least to {_SHORTEST_RETENTION_MS}"
        )
    return least
