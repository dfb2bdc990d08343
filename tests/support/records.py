"""Output records, written out as plain JSON after docs/subscribing.md."""

import json

from kafka import KafkaProducer

from hoped.model.records import TOPICS, Message
from tests.support.broker import unique_name


def message(topic, key, /, **value):
    return Message(topic, key, json.dumps(value).encode() if value else None)


def embedding(node, source, target, version=1, epoch=1, provisional=False):
    vectors = {"source": [float(x) for x in source], "target": [float(x) for x in target]}
    return message("embeddings", node, id=node, **vectors, version=version, epoch=epoch, provisional=provisional)


def refresh(version=1, epoch=1):
    return message(
        "refreshes", None, version=version, epoch=epoch, time=1.7e9, offsets={"0": 9}, nodes=3, edges=9, dim=2,
        proximity="katz", beta=0.1, singular_values=[2.0, 1.0], approximation_error=0.5, residual=1e-4,
        converged=True, steps=2, warm=True, seconds=0.1, drift=0.01, moved=2,
    )  # fmt: skip


class Topics:
    """The output topics of a new prefix, written by a plain producer."""

    def __init__(self, broker):
        self.prefix = unique_name()
        self.url = broker.url(self.prefix)
        self._broker = broker
        self._producer = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._producer:
            self._producer.close()

    def create(self):
        for topic in TOPICS:
            self._broker.create_topic(f"{self.prefix}.{topic}", partitions=2 if topic == "embeddings" else 1)
        self._producer = KafkaProducer(bootstrap_servers=self._broker.address)

    def delete(self):
        self._producer.close()
        for topic in TOPICS:
            self._broker.delete_topic(f"{self.prefix}.{topic}")

    def send(self, *messages):
        send = self._producer.send
        for future in [send(f"{self.prefix}.{topic}", value, key and key.encode()) for topic, key, value in messages]:
            future.get(60)
