"""Edges a second from a topic into the daemon's graph, in JSON and Avro, beside a loop that only counts records."""

import io
import json
import tempfile
import time
from contextlib import closing
from itertools import batched

import fastavro
import numpy as np
from kafka import KafkaConsumer, TopicPartition

from hoped.engine import Engine
from hoped.ingest.avro import headers_in
from hoped.ingest.decode import Decoder
from hoped.kafka.address import KafkaAddress
from hoped.kafka.schemas import SchemaCache
from hoped.kafka.source import KafkaSource
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support.broker import Broker
from tests.support.registry import header, record
from tests.support.registry_front import Front
from tests.support.topics import produce

PARTITIONS, ROUNDS = 3, 3
EDGE = record("Edge", source="string", target="string")


def records(front, edges, per_record):
    """The same values in each encoding."""
    graph = social_graph(edges // 10, edges)
    ids = graph.ids()
    values, schema = [{"source": ids[a], "target": ids[b]} for a, b in graph.pairs.tolist()], EDGE
    if per_record > 1:
        values, schema = list(batched(values, per_record, strict=True)), {"type": "array", "items": EDGE}
    start, parsed = header(front.register(schema)), fastavro.parse_schema(schema)

    def in_avro(value):
        fastavro.schemaless_writer(stream := io.BytesIO(), parsed, value)
        return start + stream.getvalue()

    in_json = [json.dumps(value, separators=(",", ":")).encode() for value in values]
    return {"JSON": in_json, "Avro": list(map(in_avro, values))}


def filled_topic(broker, values):
    topic = broker.create_topic(partitions=PARTITIONS)
    for partition in range(PARTITIONS):
        produce(broker, topic, values[partition::PARTITIONS], partition)
    return topic


def decode_rate(values, per_record, settings):
    """By the processor's time, which other work on the machine changes less."""
    decoder, schemas = Decoder(settings), SchemaCache(settings).get(headers_in(values))
    began = time.process_time()
    batches = batched(values, 5000 // per_record, strict=True)
    edges = sum(len(decoder.decode(batch, dict, schemas=schemas)[0]) for batch in batches)
    assert edges == len(values) * per_record
    return edges / (time.process_time() - began)


def bare_rate(broker, topic, total, per_poll):
    config = {"auto_offset_reset": "earliest", "metrics_enabled": False, "retry_backoff_ms": 10}
    with KafkaConsumer(bootstrap_servers=broker.address, max_poll_records=per_poll, **config) as consumer:
        consumer.assign([TopicPartition(topic, partition) for partition in range(PARTITIONS)])
        began, count = time.perf_counter(), 0
        while count < total:
            count += sum(map(len, consumer.poll(100).values()))
        return total / (time.perf_counter() - began)


def ingest_rates(broker, topic, edges, settings):
    """By the clock, and by the processor's time."""
    engine = Engine(settings)
    with closing(KafkaSource(KafkaAddress.parse(broker.url(topic)), settings)) as source:
        source.open(None)
        began, used = time.perf_counter(), time.process_time()
        while engine.state.events < edges:
            if len((delivery := source.poll(0.1)).events):
                engine.apply(delivery.events, delivery.lag)
        seconds = time.perf_counter() - began, time.process_time() - used
    assert engine.size.edges == edges
    return edges / np.array(seconds)


def median(measure, *arguments):
    return np.median([measure(*arguments) for _ in range(ROUNDS)], axis=0)


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker, Front() as front:
        settings = Settings(schema_registry=front.url)
        for edges, per_record in ((2_000_000, 100), (300_000, 1)):
            for encoding, values in records(front, edges, per_record).items():
                topic = filled_topic(broker, values)
                decoded = median(decode_rate, values, per_record, settings)
                ingested, by_processor = median(ingest_rates, broker, topic, edges, settings)
                print(f"{encoding}, {per_record} a record: {ingested:,.0f} edges/s")
                print(f"  in a second of the processor: {by_processor:,.0f} ingested, {decoded:,.0f} only decoded")
                if per_record == 1:
                    bare = max(median(bare_rate, broker, topic, edges, size) for size in (500, 5000))
                    print(f"  bare loop: {bare:,.0f} records/s, of which ingest reaches {ingested / bare:.0%}")


if __name__ == "__main__":
    main()
