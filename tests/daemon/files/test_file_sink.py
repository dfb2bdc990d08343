import errno
import json
import os

import pytest

from hoped.errors import HopedError, UnavailableError
from hoped.files.sink import FileSink
from hoped.model.records import Message

FIRST = [Message("embeddings", 'a"\né', b'{"x":1.50}'), Message("refreshes", None, b"{}")]
SECOND = [Message("embeddings", "b", None)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "out.jsonl"


@pytest.fixture
def sink(path):
    sink = FileSink(path)
    assert sink.open(None) is False
    yield sink
    sink.close()


def read_back(sink):
    return [message for messages in sink.read_back() for message in messages]


def test_lines_are_plain_json(sink, path):
    sink.write(FIRST + SECOND)
    assert [json.loads(line) for line in path.read_bytes().splitlines()] == [
        {"topic": "embeddings", "key": 'a"\né', "value": {"x": 1.5}},
        {"topic": "refreshes", "key": None, "value": {}},
        {"topic": "embeddings", "key": "b", "value": None},
    ]


def test_a_restart_drops_a_torn_line_and_reads_back_what_followed_the_position(sink, path):
    position = sink.write(FIRST)
    assert sink.write([]) == position
    sink.write([Message("rejected", None, b"{}"), *SECOND])
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"topic":"embe')
    assert sink.open(json.loads(json.dumps(position))) is True
    assert path.read_bytes() == whole
    assert read_back(sink) == SECOND
    assert sink.open({"offsets": {}}) is False
    assert read_back(sink) == FIRST + SECOND


def test_a_deleted_or_rewritten_file_is_noticed(sink, path):
    position = sink.write(SECOND)
    path.unlink()
    with pytest.raises(HopedError, match="deleted"):
        sink.write(FIRST)
    assert sink.open(position) is False
    sink.write(FIRST)
    assert sink.open(position) is False


def test_a_second_writer_is_refused(sink, path):
    with pytest.raises(HopedError, match="another hoped"):
        FileSink(path).open(None)


def test_a_file_of_other_content_is_left_alone(tmp_path):
    (path := tmp_path / "edges.jsonl").write_text(edge := '{"source": 1, "target": 2}')
    with pytest.raises(HopedError, match="choose another"):
        FileSink(path).open(None)
    assert path.read_text() == edge


def test_a_damaged_line_is_named(sink, path):
    size = sink.write(FIRST)["size"]
    path.write_bytes(path.read_bytes() + b"junk\n")
    sink.open(None)
    with pytest.raises(HopedError, match=f"byte {size}"):
        read_back(sink)


def test_a_full_disk_leaves_no_torn_line(sink, path, monkeypatch):
    size, write = sink.write(FIRST)["size"], os.write

    def write_until_full(descriptor, data):
        if path.stat().st_size > size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[:9])

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        with pytest.raises(UnavailableError, match="No space"):
            sink.write(SECOND)
    assert path.stat().st_size == size
    sink.write(SECOND)
    assert read_back(sink) == FIRST + SECOND
