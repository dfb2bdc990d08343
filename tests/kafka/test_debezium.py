"""The graph against a table in a real PostgreSQL, through a real Debezium with the manual's configuration."""

import re
import shutil
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from hoped.checkpoint.folder import StateFolder
from hoped.graph import Graph, GraphRules
from hoped.kafka.address import KafkaAddress
from hoped.kafka.source import KafkaSource
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.changes import change
from tests.support.daemon import Daemon
from tests.support.debezium import Postgres, connect
from tests.support.graphs import weights_of
from tests.support.history import saved_weights
from tests.support.topics import EAGER_COMPACTION, configure, consume, produce
from tests.support.waiting import wait_for

MANUAL = (Path(__file__).parents[2] / "docs" / "debezium.md").read_text()
CONNECTOR = dict(line.split("=") for line in re.search(r"```properties\n(.*?)```", MANUAL, re.DOTALL)[1].splitlines())
PLAIN = "id serial PRIMARY KEY, a int NOT NULL, b int NOT NULL, w float8, t timestamptz"
TABLES = {
    "follows": PLAIN,
    "compacted": PLAIN,
    "plain": PLAIN,
    "whole": PLAIN,
    "numbers": "id bigserial PRIMARY KEY, a numeric(30), b numeric, w numeric(8, 2), t timestamp",
    "paired": "id serial, a text, b int, w real, t date, PRIMARY KEY (a, b)",
    "halved": "id serial, a int, b int NOT NULL, w int, t timestamp(3), PRIMARY KEY (a, id)",
    "keyless": "id serial, a int, b int, w int, t timestamptz",
    "avro": "id serial PRIMARY KEY, a numeric(30) NOT NULL DEFAULT 5, b numeric, w numeric(8, 2), t timestamp",
    "avro_paired": "id serial, a text, b numeric(9), w real, t date, PRIMARY KEY (a, b)",
    "avro_rewritten": "id serial PRIMARY KEY, a int NOT NULL, b int NOT NULL, w numeric, t timestamptz",
    "rewritten": "id serial PRIMARY KEY, a numeric(9) NOT NULL, b int NOT NULL, w numeric(8, 2), t timestamp",
    "flattened": PLAIN,
}
FLATTENING = {"transforms": "flat", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState"}
REWRITING = FLATTENING | {"transforms.flat.delete.tombstone.handling.mode": "rewrite"}
FIELDS = {"envelope": "debezium", "source": "a", "target": "b", "weight": "w", "time": "t"}
VARIABLES = {f"HOPED_FIELDS_{name.upper()}": value for name, value in FIELDS.items()}
ROWS = "INSERT INTO {0} (a, b, w, t) SELECT n % 37, n % 23, n % 7 + 1.25, '2024-01-01'::date + n FROM generate_series"
FILL = ROWS + "(1, 300) n;"
CHANGES = [
    # A follow, an unfollow and a follow again are two rows, which may lie in different partitions.
    "DELETE FROM {0} WHERE id % 2 = 0;" + ROWS + "(2, 300, 2) n;",
    "UPDATE {0} SET b = b + 100 WHERE id % 5 = 0; UPDATE {0} SET w = 9 WHERE id % 7 = 0;",
    "UPDATE {0} SET id = id + 10000 WHERE id % 11 = 0; DELETE FROM {0} WHERE id % 3 = 0 AND b > 0;",
    "BEGIN; TRUNCATE {0};" + ROWS + "(250, 400) n; COMMIT;",
]


def in_avro(registry):
    """The converters' settings from the manual's page on Avro."""
    page = (
        (Path(__file__).parents[2] / "docs" / "avro.md").read_text().replace("http://registry:8080", registry.address)
    )
    lines = re.search(r"```properties\n(.*?)```", page, re.DOTALL)[1].splitlines()
    return dict(line.replace("value", part, 1).split("=") for line in lines for part in ("key", "value"))


@pytest.fixture(scope="module")
def database(broker, registry, tmp_path_factory):
    prefix, avro = unique_name(), in_avro(registry)
    groups = {
        "enveloped": (list(TABLES)[:8], {}),
        "avro": (["avro", "avro_paired"], avro),
        "avro_rewritten": (["avro_rewritten"], avro | REWRITING),
        "rewritten": (["rewritten"], REWRITING),
        "flattened": (["flattened"], FLATTENING),
    }

    def connector(name, tables, settings):
        own = {"name": name, "slot.name": name, "topic.prefix": prefix + name}
        return CONNECTOR | own | {"table.include.list": ",".join(f"public.{table}" for table in tables)} | settings

    def topic(table):
        return next(f"{prefix}{name}.public.{table}" for name, (tables, _) in groups.items() if table in tables)

    connectors = [connector(name, *group) for name, group in groups.items()]
    with Postgres() as postgres:
        for table, columns in TABLES.items():
            postgres.sql(f"CREATE TABLE {table} ({columns}); {FILL.format(table)}")
        postgres.sql("ALTER TABLE whole REPLICA IDENTITY FULL; ALTER TABLE keyless REPLICA IDENTITY FULL;")
        postgres.sql("CREATE PUBLICATION dbz_publication FOR ALL TABLES")  # or the connectors would race to make it
        with connect(tmp_path_factory.mktemp("connect"), broker, postgres, *connectors):
            with broker.admin() as admin:
                wait_for(lambda: set(map(topic, TABLES)) <= set(admin.list_topics()), "the snapshots")
            yield SimpleNamespace(sql=postgres.sql, topic=topic)


def edges_of(database, table, value="sum(w)"):
    return {(a, b): float(w) for a, b, w in database.sql(f"SELECT a, b, {value} FROM {table} GROUP BY a, b")}


class Follower:
    def __init__(self, url, **settings):
        settings = Settings(**settings)
        self.graph, self.source = Graph(GraphRules.of(settings)), KafkaSource(KafkaAddress.parse(url), settings)
        self.source.open(None)

    def close(self):
        self.source.close()

    def reach(self, expected):
        def equal():
            delivery = self.source.poll(0.1)
            assert delivery.rejections == []
            self.graph.apply(delivery.events)
            return not delivery.lag and self.graph.edges and weights_of(self.graph) == pytest.approx(expected)

        wait_for(equal, lambda: f"the table; these differ: {weights_of(self.graph).items() ^ expected.items()}", 60)


@pytest.mark.parametrize("table", list(TABLES)[2:])
def test_after_each_kind_of_change_and_a_rebuild_the_graph_is_the_table(broker, registry, database, table):
    url = broker.url(database.topic(table))
    settings = {"fields": FIELDS, "repeats": "set" if table == "keyless" else "sum"}
    settings["schema_registry"] = registry.url if table.startswith("avro") else None
    with closing(Follower(url, **settings)) as live:
        live.reach(edges_of(database, table))
        for statements in CHANGES[: -1 if table.endswith(("rewritten", "flattened")) else None]:
            database.sql(statements.format(table))
            live.reach(edges_of(database, table))
    with closing(Follower(url, **settings, window="10000d")) as rebuilt:
        rebuilt.reach(edges_of(database, table))
        store = rebuilt.graph.store
        times = store.time[: store.used][store.ends[: store.used, 0] >= 0]
        assert sorted(times) == sorted(edges_of(database, table, "extract(epoch FROM max(t))").values())


def follow(daemon, database, table):
    """Until the daemon has every change, which it has once it has a row that is added last."""
    [[last]] = database.sql(f"INSERT INTO {table} (a, b, w) VALUES (-nextval('{table}_id_seq'), 1, 1) RETURNING a")
    expected = edges_of(database, table)
    wait_for(lambda: daemon.node(last) and daemon.status()["edges"] == len(expected), lambda: daemon.status())
    status = daemon.settle()
    assert (status["problems"], status["rejected"]) == ([], 0)
    assert daemon.stop() == 0
    assert saved_weights(daemon).keys() == expected.keys()


def test_the_daemon_follows_a_table_across_restarts(broker, database, tmp_path):
    arguments = "--input", broker.url(database.topic("follows")), "--dim", 4, "--refresh-every", "300ms"
    with Daemon(tmp_path, *arguments, env=VARIABLES) as daemon:
        daemon.settle(300)
        database.sql((CHANGES[0] + FILL).format("follows"))
        follow(daemon, database, "follows")
        database.sql("".join(CHANGES[1:3]).format("follows"))
        follow(daemon.start(), database, "follows")


def test_rows_deleted_while_the_daemon_is_down_leave_by_their_tombstones(broker, database, tmp_path):
    topic = database.topic("compacted")
    with Daemon(
        tmp_path, "--input", broker.url(topic), "--dim", 4, "--refresh-every", "300ms", env=VARIABLES
    ) as daemon:
        follow(daemon, database, "compacted")
        database.sql("DELETE FROM compacted WHERE id <= 100")
        configure(broker, topic, EAGER_COMPACTION | {"cleanup.policy": "compact", "delete.retention.ms": "3600000"})

        def only_tombstones():
            # Only an append rolls a segment, and so many keys reach every partition.
            database.sql("UPDATE compacted SET w = w WHERE id BETWEEN 101 AND 160")
            values = [record.value for record in consume(broker, topic)]
            return values.count(None) == 100 and not any(b'"op":"d"' in value for value in values if value)

        wait_for(only_tombstones, "compaction")
        follow(daemon.start(), database, "compacted")


def test_a_delete_that_a_state_of_format_1_cannot_place_is_a_problem_until_a_snapshot(broker, tmp_path):
    topic, sample = broker.create_topic(), Path(__file__).parents[1] / "daemon/checkpoint/checkpoint-format-1.zip"
    (tmp_path / "state").mkdir()
    shutil.copy(sample, tmp_path / "state" / "checkpoint-000000001.zip")
    rules = StateFolder(tmp_path / "state").load().engine.rules
    variables = VARIABLES | {f"HOPED_{name.upper()}": str(value) for name, value in asdict(rules).items() if value}
    with Daemon(tmp_path, "--input", broker.url(topic), "--accept-gap", env=variables) as daemon:
        assert daemon.settle()["edges"] > 1
        produce(broker, topic, [None], key=b'{"id": 7}')
        assert "snapshot the table again" in daemon.wait_until(lambda status: status["problems"])["problems"][0]
        assert daemon.metric("hoped_unplaced_changes") == 1
        row = {"id": 1, "a": 1, "b": 2, "t": time.time()}
        produce(broker, topic, [change("r", after=row, snapshot="last")], key=b'{"id": 1}')
        daemon.wait_until(lambda status: status["nodes"] == 2 and not status["problems"])
