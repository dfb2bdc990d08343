"""The state folder: damage, refusals, failed writes, and stored formats."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hoped.checkpoint.content import Checkpoint
from hoped.checkpoint.folder import StateFolder
from hoped.errors import HopedError
from hoped.settings import Settings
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
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def test_two_are_kept_and_numpy_alone_reads_them(rig, tmp_path):
    assert list(files(tmp_path)) == ["checkpoint-000000002.zip", "checkpoint-000000003.zip"]
    with np.load(tmp_path / "checkpoint-000000003.zip", allow_pickle=False) as stored:
        assert json.loads(stored["manifest.json"])["format"] == 1
        offsets, text = stored["graph/id_offsets"], stored["graph/id_text"].tobytes()
        pairs = [tuple(text[offsets[row] : offsets[row + 1]].decode() for row in ends) for ends in stored["graph/ends"]]
    assert sorted(pairs) == sorted(PAIRS)


def test_any_damage_is_harmless_or_falls_back_loudly(rig, tmp_path, caplog):
    newest = tmp_path / "checkpoint-000000003.zip"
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
            assert loaded.content.engine.events == 200 and "000000003.zip is damaged" in caplog.text
        else:
            assert loaded.content == truth.content
            assert {k: v.tobytes() for k, v in loaded.arrays.items()} == {
                k: v.tobytes() for k, v in truth.arrays.items()
            }
    assert fallbacks > 200


def test_the_good_checkpoint_outlives_a_damaged_newer_one(rig, tmp_path):
    (tmp_path / "checkpoint-000000003.zip").write_bytes(b"")
    rig.restart()
    rig.save()
    assert list(files(tmp_path)) == ["checkpoint-000000002.zip", "checkpoint-000000004.zip"]


def test_with_every_checkpoint_damaged_it_does_not_start_empty(rig, tmp_path):
    for path in tmp_path.iterdir():
        path.write_bytes(b"junk")
    with pytest.raises(HopedError, match="every checkpoint"):
        rig.restart()


def test_a_newer_format_is_refused_and_not_passed_over(rig, tmp_path):
    with zipfile.ZipFile(tmp_path / "checkpoint-000000004.zip", "w") as archive:
        archive.writestr("manifest.json", '{"format": 2}')
    with pytest.raises(HopedError, match="has checkpoint format 2"):
        rig.restart()


@pytest.mark.parametrize("change", [{"undirected": True}, {"repeats": "sum"}, {"window": "1d"}, {"half_life": "1d"}])
def test_settings_that_contradict_the_graph_are_refused(rig, tmp_path, change):
    before = files(tmp_path)
    with pytest.raises(HopedError, match=f"{next(iter(change))} was .* and is now"):
        rig.restart(**change)
    assert files(tmp_path) == before


def test_a_checkpoint_is_of_its_moment_though_ingest_goes_on(rig):
    checkpoint = Checkpoint.capture(rig.engine, rig.outbox, rig.publisher.position)
    rig.apply(PAIRS[:50], op=1)
    rig.apply([("x", "y")])
    rig.settle()
    rig.folder.save(checkpoint)
    rig.restart()
    assert (rig.engine.graph.edges, rig.engine.state.events) == (240, 240)


def test_format_1_opens_whole_and_goes_on(tmp_path):
    """The fixture is 30 people in a ring, under every rule at once. Never write it again."""
    shutil.copy(Path(__file__).with_name("checkpoint-format-1.zip"), tmp_path / "checkpoint-000000001.zip")
    checkpoint = StateFolder(tmp_path).load()
    engine = checkpoint.engine(checkpoint.own_settings(Settings()))
    state, graph = engine.state, engine.graph
    assert (state.events, state.version, state.epoch, state.offsets) == (61, 1, 1, {"0": 61})
    assert (graph.nodes, graph.edges, len(graph.erased), len(state.representatives)) == (29, 56, 1, 4)
    matrix, (first, second) = graph.snapshot().adjacency, graph.find(["pé1", "pé2"])
    assert matrix[first, second] == matrix[second, first] == pytest.approx(1.5)
    saved = engine.embedding
    state.revision += 1
    engine.refresh()
    assert state.last_refresh.warm and state.last_refresh.drift < 0.01
    assert engine.embedding.singular_values == pytest.approx(saved.singular_values, rel=1e-3)
