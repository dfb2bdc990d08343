"""What the sink's transactions cost beside a plain producer, and how fast a backlog of vectors drains."""

import argparse
import tempfile
import time
from contextlib import closing

import numpy as np

from hoped.kafka.address import KafkaAddress
from hoped.kafka.sink import KafkaSink
from hoped.model.records import EMBEDDINGS, Message
from hoped.settings import KafkaSettings
from tests.support.broker import Broker
from tests.support.topics import producer

VALUE = b"x" * 1500


def seconds_per_write(write, size, count):
    seconds = []
    for index in range(count):
        messages = [Message(EMBEDDINGS, f"user{index * size + row}", VALUE) for row in range(size)]
        began = time.perf_counter()
        write(messages)
        seconds.append(time.perf_counter() - began)
    return np.array(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backlog", type=int, default=1_000_000)
    backlog = parser.parse_args().backlog
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder) as broker,
        closing(KafkaSink(KafkaAddress.parse(broker.url("out")), KafkaSettings())) as sink,
        producer(broker, batch_size=512 << 10) as plain,
    ):
        sink.open(None)
        sink.claim()
        topic = broker.create_topic()

        def write_plainly(messages):
            for sent in [plain.send(topic, message.value, message.key.encode()) for message in messages]:
                sent.get(30)

        for name, write in (("plain producer", write_plainly), ("sink", sink.write)):
            median, p99 = np.percentile(seconds_per_write(write, 20, 600)[100:], [50, 99]) * 1000
            print(f"{name}: 20 vectors a write, back to back: p50 {median:.1f} ms, p99 {p99:.1f} ms")
        seconds = seconds_per_write(sink.write, 2000, backlog // 2000).sum()
        print(f"sink: {backlog:,} vectors, 2,000 a write: {seconds:.1f} s, {backlog / seconds:,.0f} a second")


if __name__ == "__main__":
    main()
