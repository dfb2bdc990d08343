import json

import pytest

from hoped.commands.watch import json_line, text_line
from hoped.model.records import EMBEDDINGS, REJECTED, TOPICS, Message

HOSTILE = "a\x1b[2J\x9b\n\u202e[red]é"


def embedding(key):
    value = {"id": key, "source": [3, 4, 0, 0], "target": [0] * 4, "version": 7, "epoch": 1, "provisional": True}
    return Message(EMBEDDINGS, key, json.dumps(value).encode())


def test_summarises_a_vector_and_a_tombstone():
    assert text_line(embedding("é")) == (
        'embeddings      "é"  version 7 provisional  source [3, 4, 0, ...] length 5  target [0, 0, 0, ...] length 0'
    )
    assert text_line(Message(EMBEDDINGS, "a", None)) == 'embeddings      "a"  removed'


def test_ids_stay_text():
    rejected = Message(REJECTED, None, json.dumps({"position": {}, "reason": HOSTILE}).encode())
    assert text_line(embedding(HOSTILE)).isprintable()
    assert text_line(rejected).isprintable()
    line = json_line(embedding(HOSTILE))
    assert line.isprintable()
    assert json.loads(line)["key"] == json.loads(line)["value"]["id"] == HOSTILE


@pytest.mark.parametrize("value", [b"\xff", b"[]", b"{}", b""])
def test_foreign_records_do_not_stop_it(value):
    for topic in TOPICS:
        assert "not a record of hoped" in text_line(Message(topic, None, value))
        assert json.loads(json_line(Message(topic, None, value)))["topic"] == topic
