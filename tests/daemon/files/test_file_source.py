import gzip
import json
import random

import pytest

from hoped.errors import HopedError, UnavailableError
from hoped.files import source as file_source
from hoped.files import text
from hoped.files.source import FileSource
from hoped.ingest import limits
from hoped.settings import Settings


def lines(*sources):
    return "".join(f'{{"source": {source}, "target": 0}}\n' for source in sources)


def rows(*sources):
    return "".join(f"{source},0\n" for source in sources)


def opened(path, position=None, **settings):
    source = FileSource(path, Settings(**settings))
    source.open(json.loads(json.dumps(position)))
    return source


def drain(source):
    """The sources of all waiting events, the lines that were rejected, and the last position."""
    sources, rejected = [], []
    while True:
        delivery = source.poll(0)
        sources += map(int, delivery.events.source.to_pylist())
        rejected += [rejection.position["line"] for rejection in delivery.rejections]
        if delivery.caught_up and not delivery.lag:
            return sources, rejected, delivery.position


def append(path, content):
    with path.open("a") as file:
        file.write(content)


def test_a_followed_file_waits_for_the_file_and_for_a_lines_end(tmp_path):
    path = tmp_path / "in.jsonl"
    with pytest.raises(UnavailableError, match=r"in\.jsonl"):
        opened(path)
    path.write_text("\ufeff" + lines(1) + "\nbroken\n" + lines(2)[:-1])
    source = opened(path)
    assert drain(source)[:2] == ([1], [3])
    assert not len(source.poll(0.02).events)
    append(path, "\r\n{}\n" + lines(3))
    assert drain(source)[:2] == ([2, 3], [5])


def test_an_endless_line_is_rejected_once_even_across_a_restart(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text(lines(1) + "x" * (limits.RECORD_BYTES + 99))
    sources, rejected, position = drain(opened(path))
    assert (sources, rejected) == ([1], [2])
    assert position["offsets"] == {"0": path.stat().st_size}
    append(path, lines(666) + lines(2) + "bad\n")
    assert drain(opened(path, position))[:2] == ([2], [4])


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.jsonl.gz"])
def test_a_restart_after_any_delivery_gives_each_event_once(tmp_path, monkeypatch, name):
    rng = random.Random(0)
    monkeypatch.setattr(file_source, "_DELIVERY_EVENTS", 7)
    content = (rows if name == "in.csv" else lines)(*range(300)).encode()
    (path := tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    position, seen, caught_up = None, [], False
    while not caught_up:
        monkeypatch.setattr(text, "_BLOCK_CHARACTERS", rng.randint(50, 500))
        source = opened(path, position)
        stop = len(seen) + rng.randint(1, 40)
        while len(seen) < stop and not caught_up:
            delivery = source.poll(0)
            assert len(delivery.events) <= 7
            seen += map(int, delivery.events.source.to_pylist())
            position, caught_up = delivery.position, delivery.caught_up
            assert not caught_up or len(seen) == 300
        source.close()
    assert seen == list(range(300))
    assert drain(opened(path, position))[0] == []


@pytest.mark.parametrize(("name", "written"), [("in.jsonl", lines), ("in.csv", rows)])
@pytest.mark.parametrize("replacement", [(1,), (1, 9, 3), (7, 8, 9, 4)])
def test_a_changed_file_is_a_gap(tmp_path, name, written, replacement):
    (path := tmp_path / name).write_text(written(1, 2, 3))
    position = drain(opened(path))[2]
    path.unlink()
    path.write_text(written(*replacement))
    with pytest.raises(HopedError, match="--accept-gap"):
        drain(opened(path, position))
    assert drain(opened(path, position, accept_gap=True))[0] == list(replacement)


def test_only_a_followed_file_may_be_empty(tmp_path):
    for name in ("in.jsonl", "in.csv"):
        (tmp_path / name).touch()
    assert drain(opened(tmp_path / "in.jsonl"))[0] == []
    with pytest.raises(HopedError, match="no edges"):
        drain(opened(tmp_path / "in.csv"))
    with pytest.raises(HopedError, match="--accept-gap"):
        opened(tmp_path / "in.jsonl", {"offsets": {"0": 5}, "mark": "00"})


@pytest.mark.parametrize(("pattern", "written", "suffix"), [("", rows, "csv"), ("*.jsonl", lines, "jsonl")])
def test_a_restart_takes_the_parts_added_since(tmp_path, pattern, written, suffix):
    (tmp_path / f"part-9.{suffix}").write_text(written(1, 2))
    position = drain(opened(tmp_path / pattern))[2]
    (tmp_path / f"part-10.{suffix}").write_text(written(3))
    sources, _, position = drain(opened(tmp_path / pattern, position))
    assert sources == [3]
    (tmp_path / f"part-9.{suffix}").unlink()
    with pytest.raises(HopedError, match="--accept-gap"):
        drain(opened(tmp_path / pattern, position))


@pytest.mark.parametrize("settings", [{"types": "a,b"}, {"weight_scale": 2}])
def test_a_finished_file_is_a_gap_when_it_is_read_in_another_way(tmp_path, settings):
    (path := tmp_path / "in.csv").write_text("source,target,weight\n1,2,3\n")
    position = drain(opened(path))[2]
    with pytest.raises(HopedError, match="--accept-gap"):
        drain(opened(path, position, **settings))


def test_a_file_that_is_replaced_while_followed_is_a_gap(tmp_path):
    (path := tmp_path / "in.jsonl").write_text(lines(1, 2))
    drain(source := opened(path))
    path.rename(tmp_path / "old")
    with pytest.raises(UnavailableError):
        source.poll(0)
    path.write_text(lines(3, 4, 5))
    with pytest.raises(HopedError, match="--accept-gap"):
        source.poll(0)


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv"])
def test_another_inputs_position_is_a_gap(tmp_path, name):
    (path := tmp_path / name).touch()
    with pytest.raises(HopedError, match="--accept-gap"):
        opened(path, {"offsets": {"0": 5}})


def test_a_table_resumes_once_a_later_row_is_mended_but_not_under_other_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 5)
    (path := tmp_path / "in.csv").write_text(rows(1, 2) + "3\n")
    source = opened(path)
    position = source.poll(0).position
    with pytest.raises(HopedError, match="line 3"):
        source.poll(0)
    path.write_text(rows(1, 2, 3))
    sources, _, position = drain(opened(path, position))
    assert sources == [3]
    with pytest.raises(HopedError, match="--accept-gap"):
        drain(opened(path, position, columns="target,source"))


def test_columns_are_refused_for_json_unless_a_table_is_given_too(tmp_path):
    (path := tmp_path / "edges.jsonl").write_text(lines(1))
    with pytest.raises(HopedError, match="no columns"):
        opened(path, input=str(path), columns="source,target")
    assert drain(opened(path, input=str(path), backfill=tmp_path / "old.csv", columns="source,target"))[0] == [1]


def test_the_first_lines_of_a_followed_file_are_checked(tmp_path, caplog):
    (path := tmp_path / "edges.jsonl").write_text('{"source": 1, "target": 2, "time": 20240131, "amt": 5}\n')
    assert drain(opened(path, fields={"weight": "amount"}))[0] == [1]
    assert "no event has the key 'amount'" in caplog.text
    with pytest.raises(HopedError, match="could be a date"):
        drain(opened(path, window="1d"))
