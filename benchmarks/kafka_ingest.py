"""Edges a second from a topic into the daemon's graph, beside a poll loop that only counts records."""

import json
import statistics
import tempfile
import time
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from hoped.engine import Engine
from hoped.kafka.address import KafkaAddress
from hoped.kafka.source import KafkaSource
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support.broker import Broker
from tests.support.topics import produce

PARTITIONS, ROUNDS = 3, 3


def filled_topic(broker, edges, per_record):
    graph = social_graph(edges // 10, edges)
    ids = graph.ids()
    events = [f'{{"source":{json.dumps(ids[a])},"target":{json.dumps(ids[b])}}}' for a, b in graph.pairs.tolist()]
    if per_record > 1:
        events = [f"[{','.join(events[start : start + per_record])}]" for start in range(0, edges, per_record)]
    topic = broker.create_topic(partitions=PARTITIONS)
    for partition in range(PARTITIONS):
        produce(broker, topic, [event.encode() for event in events[partition::PARTITIONS]], partition)
    return topic


def bare_rate(broker, topic, records, per_poll):
    config = {"auto_offset_reset": "earliest", "metrics_enabled": False, "retry_backoff_ms": 10}
    with KafkaConsumer(bootstrap_servers=broker.address, max_poll_records=per_poll, **config) as consumer:
        consumer.assign([TopicPartition(topic, partition) for partition in range(PARTITIONS)])
        began, count = time.perf_counter(), 0
        while count < records:
            count += sum(map(len, consumer.poll(100).values()))
        return records / (time.perf_counter() - began)


def ingest_rate(broker, topic, edges):
    settings = Settings()
    engine = Engine(settings)
    with closing(KafkaSource(KafkaAddress.parse(broker.url(topic)), settings)) as source:
        source.open(None)
        began = time.perf_counter()
        while engine.state.events < edges:
            if len((delivery := source.poll(0.1)).events):
                engine.apply(delivery.events, delivery.lag)
        seconds = time.perf_counter() - began
    assert engine.size.edges == edges
    return edges / seconds


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        edges = 2_000_000
        topic = filled_topic(broker, edges, per_record=100)
        rate = statistics.median(ingest_rate(broker, topic, edges) for _ in range(ROUNDS))
        print(f"arrays of 100 edges: {rate:,.0f} edges/s")

        edges = 300_000
        topic = filled_topic(broker, edges, per_record=1)
        rounds = [
            [*(bare_rate(broker, topic, edges, size) for size in (500, 5000)), ingest_rate(broker, topic, edges)]
            for _ in range(ROUNDS)
        ]
        *bare, rate = map(statistics.median, zip(*rounds, strict=True))
        print(f"bare loop, 500 and 5,000 records a poll: {bare[0]:,.0f} and {bare[1]:,.0f} records/s")
        print(f"one edge a record: {rate:,.0f} edges/s, {rate / max(bare):.0%} of the faster bare loop")


if __name__ == "__main__":
    main()
