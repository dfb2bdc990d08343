"""Plain Kafka clients for tests. They share no code with the project."""

import json
import subprocess

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType, NewPartitions

from tests.support.broker import java
from tests.support.waiting import wait_for


def producer(broker, **config):
    return KafkaProducer(bootstrap_servers=broker.address, retry_backoff_ms=10, metrics_enabled=False, **config)


def encoded(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def produce(broker, topic, values, partition=0, key=None, timestamp_ms=None, **config):
    """Each value is bytes, None, or something to write as JSON."""
    with producer(broker, **{"linger_ms": 5, "batch_size": 1 << 18, **config}) as client:
        sent = [client.send(topic, encoded(value), key, None, partition, timestamp_ms) for value in values]
        for one in sent:
            one.get(30)


def consume(broker, topic, isolation="read_uncommitted"):
    """Every record that the topic holds now."""
    with broker.admin() as admin:
        count = len(admin.describe_topics([topic])[0]["partitions"])
    partitions = [TopicPartition(topic, index) for index in range(count)]
    with KafkaConsumer(
        bootstrap_servers=broker.address,
        auto_offset_reset="earliest",
        isolation_level=isolation,
        max_poll_records=10_000,
        fetch_max_wait_ms=20,
        retry_backoff_ms=10,
        metrics_enabled=False,
    ) as consumer:
        consumer.assign(partitions)
        ends, records = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            records += [record for part in consumer.poll(50).values() for record in part]
    return records


def values(broker, topic, isolation="read_uncommitted"):
    return [json.loads(record.value) for record in consume(broker, topic, isolation)]


def table(records):
    """The last value of each key that has not been removed."""
    latest = {record.key.decode(): record.value for record in records}
    return {key: json.loads(value) for key, value in latest.items() if value is not None}


def add_partitions(broker, topic, total):
    with broker.admin() as admin:
        admin.create_partitions({topic: NewPartitions(total)})
        wait_for(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == total)


def configure(broker, topic, configs):
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, configs)
    with broker.admin() as admin:
        admin.alter_configs([resource])
        wait_for(
            lambda: all(
                admin.describe_configs([resource])["topic"][topic].get(name, {}).get("value") == value
                for name, value in configs.items()
            )
        )


def expire(broker, topic, before, partition=0):
    """Delete the records before an offset, as retention would."""
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, partition): before})


def set_quota(broker, client_id, quota):
    """`quota` is written like `producer_byte_rate=1000`. kafka-python has no call for it."""
    arguments = "--bootstrap-server", broker.address, "--alter", "--client", client_id, "--add-config", quota
    subprocess.run(java("org.apache.kafka.tools.ConfigCommand", *arguments), check=True, capture_output=True)


# A topic with these settings is compacted as soon as an append rolls its segment.
EAGER_COMPACTION = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0.0"}
