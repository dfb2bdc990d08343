import pytest

from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress


@pytest.mark.parametrize(
    ("text", "servers", "name"),
    [
        ("kafka://localhost:9093/edges", ("localhost:9093",), "edges"),
        ("kafka://a:1,b.example:2/db.public.follows", ("a:1", "b.example:2"), "db.public.follows"),
        (" KAFKA://a:1, b/Edges/ ", ("a:1", "b:9092"), "Edges"),
        ("kafka://[::1]:9092/e", ("[::1]:9092",), "e"),
    ],
)
def test_parses(text, servers, name):
    address = KafkaAddress.parse(text)
    assert address == KafkaAddress(servers, name) == KafkaAddress.parse(str(address))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("localhost:9092/edges", "starts with kafka://"),
        ("kafka://localhost:9092", "names no topic"),
        ("kafka:///edges", "bad host or port"),
        ("kafka://a:0/edges", "bad host or port"),
        ("kafka://a:65536/edges", "bad host or port"),
        ("kafka://a:1,/edges", "bad host or port"),
        ("kafka://a:1/two/parts", "bad topic name"),
        ("kafka://a:1/..", "bad topic name"),
        ("kafka://a:1/é", "bad topic name"),
        ("kafka://a:1/" + "x" * 250, "bad topic name"),
        ("kafka://ann:hunter2@a:1/edges", "no credentials"),
        ("kafka://ann:hunter2/x@a:1/edges", "no credentials"),
        ("kafka://a:1/edges?password=hunter2", "no credentials"),
        ("kafka://ann:hunter2/edges", "bad host or port"),
    ],
)
def test_names_the_fault_and_echoes_nothing(text, cause):
    with pytest.raises(HopedError, match=cause) as caught:
        KafkaAddress.parse(text)
    assert "hunter2" not in str(caught.value)


def test_a_prefix_leaves_room_for_the_topics():
    with pytest.raises(HopedError, match="249"):
        KafkaAddress.parse("kafka://a:1/" + "x" * 245).output_topic("embeddings")
