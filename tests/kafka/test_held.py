"""Which of the fetched records are delivered, and in what order. No broker is needed."""

import random
from types import SimpleNamespace

import pytest
from kafka import TopicPartition

from hoped.kafka import held
from hoped.kafka.held import HeldRecords


def topic_of(rng, wild):
    def records(partition):
        stamps = sorted(rng.randrange(10**6) for _ in range(rng.randrange(1, 400)))
        if wild:
            stamps = [rng.choice([-1, 10**15, stamp - 5000]) if rng.random() < 0.05 else stamp for stamp in stamps]
        for index, stamp in enumerate(stamps):
            value = f"{partition} {2 * index}".encode()
            parts = {"timestamp": stamp, "offset": 2 * index, "key": value, "value": value, "leader_epoch": 0}
            yield SimpleNamespace(partition=partition, serialized_value_size=rng.randrange(-1, 50), **parts)

    return {TopicPartition("edges", partition): list(records(partition)) for partition in range(4)}


@pytest.mark.parametrize("lead", [None, 0, 30])
@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_each_record_goes_once_in_its_partition_s_order_and_never_far_ahead(seed, wild, lead, monkeypatch):
    monkeypatch.setattr(held, "MOST_BYTES", 500)
    rng = random.Random(seed)
    unread, records = topic_of(rng, wild), HeldRecords(lead)
    due = {part.partition: list(own) for part, own in unread.items()}
    while any(due.values()):
        if (taken := records.take([part for part, own in unread.items() if own])) is None:
            part = rng.choice([part for part, own in unread.items() if own and part not in records.cursors])
            size = rng.randint(1, 150)
            records.add({part: unread[part][:size]})
            del unread[part][:size]
            continue
        size = 0
        for index, (key, value) in enumerate(zip(taken.keys, taken.values, strict=True)):
            record = due[taken.partitions[index]].pop(0)
            assert key == value == record.value == b"%d %d" % tuple(taken.place_of(index).values())
            size += record.serialized_value_size
            if lead is not None and not wild:
                assert all(record.timestamp <= own[0].timestamp + 1000 * lead for own in due.values() if own)
        assert size <= 500
        for part, cursor in records.cursors.items():
            assert due[part.partition][0].offset - 1 <= cursor.offset <= due[part.partition][0].offset
    assert (len(records), records.cursors) == (0, {})
