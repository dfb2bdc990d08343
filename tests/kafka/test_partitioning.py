from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.partitioner import murmur2

from hoped.kafka.partitioning import by_partition


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.binary(max_size=40) | st.binary(min_size=250, max_size=260) | st.none(), min_size=1),
    st.integers(1, 1000),
)
def test_keys_go_where_the_default_partitioner_puts_them(keys, count):
    partitions = [TopicPartition("edges", index) for index in range(count)]
    records = [(index, key, None) for index, key in enumerate(keys)]
    expected = {}
    for record in records:
        place = 0 if record[1] is None else (murmur2(record[1]) & 0x7FFFFFFF) % count
        expected.setdefault(partitions[place], []).append(record)
    assert by_partition(records, partitions) == expected
