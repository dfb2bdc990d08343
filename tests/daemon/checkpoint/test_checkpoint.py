"""The state folder: damage, refusals, failed writes, and stored formats."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hoped.checkpoint.content import Checkpoint
from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.model.events import DELETE, EventBatch
from hoped.settings import Settings
from tests.support.changes import change, decoded
from tests.support.graphs import weights_of
from tests.support.rig import Rig, people

PAIRS = people(60, 240)


@pytest.fixture
def rig(tmp_path):
    """With two checkpoints, of 200 and of 240 events."""
    rig = Rig(tmp_path)
    for part in (PAIRS[:100], PAIRS[100:200], PAIRS[200:]):
        rig.apply(part)
        rig.settle()
        rig.save()
    return rig


def files(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("checkpoint*"))}


def as_bytes(checkpoint):
    content, arrays = checkpoint.encode()
    return content, {name: array.tobytes() for name, array in arrays.items()}


def test_two_are_kept_and_numpy_alone_reads_them(rig, tmp_path):
    assert list(files(tmp_path)) == ["checkpoint-000000003.zip", "checkpoint-000000004.zip"]
    with np.load(tmp_path / "checkpoint-000000004.zip", allow_pickle=False) as stored:
        assert json.loads(stored["manifest.json"])["format"] == 4
        offsets, text = stored["graph/id_offsets"], stored["graph/id_text"].tobytes()
        pairs = [tuple(text[offsets[row] : offsets[row + 1]].decode() for row in ends) for ends in stored["graph/ends"]]
    assert sorted(pairs) == sorted(PAIRS)


def test_any_damage_is_harmless_or_falls_back_loudly(rig, tmp_path, caplog):
    newest = tmp_path / "checkpoint-000000004.zip"
    whole, truth, rng = newest.read_bytes(), StateFolder(tmp_path).load(), np.random.default_rng(0)
    fallbacks = 0
    for trial in range(300):
        damaged = bytearray(whole)
        at = int(rng.integers(len(whole) - 3000 if trial % 3 == 1 else 0, len(whole)))
        damaged[at] ^= 1 << rng.integers(8)
        newest.write_bytes(damaged[:at] if trial % 3 == 0 else damaged)
        caplog.clear()
        loaded = (folder := StateFolder(tmp_path)).load()
        if folder.damaged:
            fallbacks += 1
            assert loaded.engine.state.events == 200 and "000000004.zip is damaged" in caplog.text
        else:
            assert as_bytes(loaded) == as_bytes(truth)
    assert fallbacks > 200


def test_the_good_checkpoint_outlives_a_damaged_newer_one(rig, tmp_path):
    (tmp_path / "checkpoint-000000004.zip").write_bytes(b"")
    rig.restart()
    rig.save()
    assert list(files(tmp_path)) == ["checkpoint-000000003.zip", "checkpoint-000000005.zip"]


def test_with_every_checkpoint_damaged_it_does_not_start_empty(rig, tmp_path):
    for path in tmp_path.iterdir():
        path.write_bytes(b"junk")
    with pytest.raises(HopedError, match="every checkpoint"):
        rig.restart()


def test_a_newer_format_is_refused_and_not_passed_over(rig, tmp_path):
    with zipfile.ZipFile(tmp_path / "checkpoint-000000005.zip", "w") as archive:
        archive.writestr("manifest.json", '{"format": 5}')
    with pytest.raises(HopedError, match="has checkpoint format 5"):
        rig.restart()


@pytest.mark.parametrize("change", [{"undirected": True}, {"repeats": "sum"}, {"window": "1d"}, {"half_life": "1d"}])
def test_settings_that_contradict_the_graph_are_refused(rig, tmp_path, change):
    before = files(tmp_path)
    with pytest.raises(HopedError, match=f"{next(iter(change))} was .* and is now"):
        rig.restart(**change)
    assert files(tmp_path) == before


def test_a_checkpoint_is_of_its_moment_though_ingest_goes_on(rig):
    with rig.engine.frozen() as engine:
        checkpoint = Checkpoint(0, engine, rig.outbox.saved())
    rig.apply(PAIRS[:50], op=1)
    rig.apply([("x", "y")])
    rig.settle()
    rig.folder.save(checkpoint)
    restored = Engine(rig.engine.settings, rig.folder.load().engine)
    assert (restored.size.edges, restored.state.events) == (240, 240)


def sample(name, folder):
    shutil.copy(Path(__file__).with_name(f"checkpoint-format-{name}.zip"), folder / "checkpoint-000000001.zip")
    return StateFolder(folder).load().engine


def test_format_1_opens_whole_and_goes_on(tmp_path):
    """The fixture is 30 people in a ring, under every rule at once. Never write it again."""
    saved = sample("1", tmp_path)
    graph, state, embedding = saved.restore(settings := saved.own_settings(Settings()))
    assert (state.events, state.version, state.epoch, state.offsets) == (61, 1, 1, {"0": 61})
    assert (graph.nodes, graph.edges, len(graph.erasures.to_array()), len(state.representatives)) == (29, 56, 1, 4)
    matrix, (first, second) = graph.snapshot().adjacency, graph.find(["pé1", "pé2"])
    assert matrix[first, second] == matrix[second, first] == pytest.approx(1.5)
    engine = Engine(settings.model_copy(update={"tol": settings.tol / 2}), saved)
    engine.refresh()
    record = engine.state.last_refresh
    assert record.version == 2 and record.warm and record.drift < 0.01
    assert (record.proximity, record.epoch) == ("katz", 1)
    assert record.singular_values == pytest.approx(embedding.singular_values, rel=1e-3)


@pytest.mark.parametrize("name", ["1-unsent", "2"])
def test_a_stored_format_keeps_its_ledgers_its_unsent_records_and_its_terms(tmp_path, name):
    """The fixtures were saved before a tombstone and a refresh record had gone out. Never write them again.

    Each of 20 edges has a term of 1 at time 60, and an earlier one. That of p0 -> p1 was deleted and made again as 7.
    """
    sample(name, tmp_path)
    rig = Rig(tmp_path, dim=4, rade_dim=4, repeats="sum", window=100)
    lines = rig.settle()
    assert {line["topic"] for line in lines if line["key"] == "leaver" and not line["value"]} == {
        "embeddings",
        "rade",
        "ambiguity",
    }
    assert sum(line["topic"] == "embeddings" for line in lines) < 21
    assert [line["value"]["version"] for line in lines if line["topic"] == "refreshes"] == [2, 3]
    assert (rig.engine.state.last_refresh.proximity, rig.engine.state.epoch) == ("katz", 1)
    rig.apply([("p1", "p0"), ("p2", "p0"), ("p3", "p0")], time=101.5)
    rig.engine.expire()
    rig.save()
    graph = rig.folder.load().engine.restore(rig.engine.settings)[0]
    assert sorted(graph.snapshot().adjacency.data) == [1] * 22 + [8]


def test_format_3_keeps_its_table_and_its_erases(tmp_path):
    """Rows 0 to 19 are n -> n + 1, and row 20 is 0 -> 1 again. They follow a truncate. Never write it again."""
    saved = sample("3", tmp_path)
    graph = saved.restore(saved.own_settings(Settings()))[0]
    late = {"id": 30}, change("c", after={"a": "before", "b": "the truncate"}, sequence=1), 1
    graph.apply(decoded([({"id": 0}, None, 0), ({"id": 5}, None, 0), late])[0])
    graph.apply(EventBatch.of(["erased"], ["1"], record_time=130, partition=1))
    assert weights_of(graph).keys() == {(str(n), str(n + 1)) for n in range(20) if n != 5}


def test_format_4_keeps_each_inputs_part(tmp_path):
    """Users 0 to 9 viewed items n and n + 1, and bought item n at a weight of 5. Never write it again."""
    saved = sample("4", tmp_path)
    graph, state, _ = saved.restore(saved.own_settings(Settings()))
    assert [(one.name, one.types, one.weight) for one in state.by_input] == [
        ("views", "user,item", 1),
        ("buys", "user,item", 5),
    ]
    assert state.offsets == {"views/0": 20, "buys/0": 10}
    graph.apply(EventBatch.of(["user:0"], ["item:0"], op=DELETE), 0)
    expected = {(f"user:{n}", f"item:{n + step}"): 1 if step else 6 for n in range(10) for step in (0, 1)}
    assert weights_of(graph) == expected | {("user:0", "item:0"): 5}
