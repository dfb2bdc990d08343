"""Several topics as one graph, on a real broker."""

import random
import time

from hoped.checkpoint.folder import StateFolder
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.daemon import Daemon, hoped
from tests.support.graphs import weights_of
from tests.support.stored import as_before_format_4
from tests.support.topics import encoded, expire, produce, producer, values

QUICK = "--dim", 4, "--no-rade", "--no-ambiguity", "--refresh-every", "300ms"


def stored_weights(daemon):
    saved = StateFolder(daemon.state).load().engine
    return weights_of(saved.restore(saved.own_settings(Settings()))[0])


def test_each_topic_has_its_own_fields_types_weight_rejections_and_gaps(broker, tmp_path):
    views, buys, prefix = broker.create_topic(partitions=2), broker.create_topic(), unique_name()
    config = tmp_path / "hoped.toml"
    config.write_text(f"""
        output = "{broker.url(prefix)}"
        [[inputs]]
        input = "{broker.url(views)}"
        types = "user,item"
        fields = {{ source = "user_id", target = "item_id" }}
        [[inputs]]
        input = "{broker.url(buys)}"
        types = ["user", "item"]
        weight = 5
        fields.source = "buyer"
        fields.target = "sku"
    """)
    produce(broker, views, [{"user_id": user, "item_id": item} for user in (1, 2, 3) for item in (1, 2)], partition=1)
    produce(broker, buys, [{"buyer": user, "sku": 1} for user in (1, 2, 3)])
    with Daemon(tmp_path, "--config", config, *QUICK) as daemon:
        assert daemon.settle(9)["nodes"] == 5
        later = [{"op": "delete", "buyer": 2, "sku": 1}, *({"op": "erase", "node": node} for node in (3, "user:3"))]
        produce(broker, buys, later)
        status = daemon.settle(11)
        assert status["offsets"] == {f"{views}/0": 0, f"{views}/1": 6, f"{buys}/0": 6}
        assert [(one["name"], one["events"], one["rejected"]) for one in status["inputs"]] == [
            (views, 6, 0),
            (buys, 5, 1),
        ]
        assert daemon.stop() == 0
        (rejected,) = values(broker, f"{prefix}.rejected")
        assert rejected["position"]["topic"] == buys and "as user:ID or item:ID" in rejected["reason"]
        assert stored_weights(daemon) == {
            ("user:1", "item:1"): 6,
            ("user:1", "item:2"): 1,
            ("user:2", "item:1"): 1,
            ("user:2", "item:2"): 1,
        }
        assert "4 nodes, 4 edges" in hoped("export", daemon.state, "--out", tmp_path / "out").stdout
        produce(broker, buys, [{"buyer": 4, "sku": 1}] * 2)
        expire(broker, buys, before=7)
        assert daemon.start().ended() == 1
        assert f"offsets 6 to 6 of {buys} partition 0 were deleted" in daemon.log
        assert daemon.start("--accept-gap").settle(12)["nodes"] == 5


def test_a_second_topic_joins_a_state_from_before_inputs_had_names(broker, tmp_path):
    old, new = broker.create_topic(), broker.create_topic()
    produce(broker, old, [{"source": "a", "target": "b"}] * 2)
    produce(broker, new, [{"source": "a", "target": "b", "weight": 10}] * 3)
    with Daemon(tmp_path, "--input", broker.url(old), "--repeats", "sum", *QUICK) as daemon:
        daemon.settle(2)
        assert daemon.stop() == 0
        as_before_format_4(daemon.state)
        daemon.arguments = "--input", broker.url(new), *daemon.arguments
        daemon.start().settle(5)
        assert daemon.stop() == 0
        assert stored_weights(daemon) == {("a", "b"): 32}


def test_a_rebuild_of_sums_puts_each_erase_between_the_other_topics_events(broker, tmp_path):
    topics, rng = [broker.create_topic(partitions=2) for _ in range(3)], random.Random(0)
    expected, count, start = {}, 30_000, int(time.time() * 1000) - 3 * 86_400_000
    with producer(broker, linger_ms=20, batch_size=1 << 18) as client:
        for step in range(count):
            source, target = f"u{rng.randrange(5)}", f"i{rng.randrange(5)}"
            start += 1000
            if step % 1000 == 900:
                event, topic = {"op": "erase", "node": source}, rng.choice(topics)
                expected = {pair: weight for pair, weight in expected.items() if source not in pair}
            else:
                event, topic = {"source": source, "target": target}, rng.choices(topics, (10, 3, 1))[0]
                expected[source, target] = expected.get((source, target), 0) + 1
            client.send(topic, encoded(event), None, None, rng.randrange(2), start)
            start += 120_000 * ("op" in event)
    inputs = [word for topic in topics for word in ("--input", broker.url(topic))]
    with Daemon(tmp_path, *inputs, "--repeats", "sum", *QUICK) as daemon:
        daemon.settle(count)
        assert daemon.metric("hoped_incomplete_erases_total") == 0
        assert daemon.stop() == 0
        assert stored_weights(daemon) == expected
