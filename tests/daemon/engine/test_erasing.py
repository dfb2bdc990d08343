"""An erased id leaves the checkpoints, the output and the answers, whether or not refreshes and analyses succeed."""

import json
from contextlib import suppress

import numpy as np
import pytest

from hoped.engine import engine, refresh
from hoped.model.events import DELETE, ERASE
from tests.support.rig import Rig, people

# No id is part of another, so a search of the bytes finds only the node itself.
PAIRS = [(f"<{source}>", f"<{target}>") for source, target in people()]
STAGES = {"refresh": (refresh, "hope"), "analysis": (engine, "analyse")}


@pytest.fixture(params=STAGES)
def rig(request, tmp_path, monkeypatch):
    """One whose stage fails from now on."""
    rig = Rig(tmp_path)
    rig.apply(PAIRS)
    rig.settle()
    rig.save()
    monkeypatch.setattr(*STAGES[request.param], lambda *_, **__: 1 / 0)
    return rig


def named_everywhere(rig):
    splits = json.dumps([record.get("split") for record in rig.topic("ambiguity").values()])
    return next(node for node in rig.engine.state.representatives if node in splits)


def tick(rig):
    with suppress(ZeroDivisionError):
        rig.refresh()
    rig.publish()


def assert_forgotten(rig, node):
    rig.save()
    rig.save()
    files = list(rig.folder.path.glob("checkpoint-*"))
    assert files and not [file.name for file in files if node.encode() in file.read_bytes()]
    topics = "embeddings", "rade", "representatives", "ambiguity"
    assert not [topic for topic in topics if node in json.dumps(rig.topic(topic))]
    reader = rig.engine.reader()
    splits = [reader.split(row) for row in np.flatnonzero(reader.occupied())]
    assert node not in json.dumps([reader.representatives(), splits, rig.engine.state.representatives])


def test_an_erased_representative_is_forgotten(rig):
    node = named_everywhere(rig)
    rig.apply([(node, node)], ERASE)
    tick(rig)
    assert_forgotten(rig, node)


def test_so_is_one_that_had_lost_its_edges_before(rig):
    node = named_everywhere(rig)
    rig.apply([pair for pair in PAIRS if node in pair], DELETE)
    tick(rig)
    rig.apply([(node, node)], ERASE)
    tick(rig)
    assert_forgotten(rig, node)


def test_so_is_one_whose_erase_is_read_at_a_start(rig):
    node = named_everywhere(rig)
    rig.source.add([(node, node)], ERASE)
    rig.restart()
    tick(rig)
    assert_forgotten(rig, node)


def test_a_rebuild_does_not_take_the_id_over_from_the_output(rig, tmp_path):
    node = named_everywhere(rig)
    rig.source.add([(node, node)], ERASE)
    rebuilt = Rig(tmp_path / "rebuilt", rig.source, rig.sink)
    tick(rebuilt)
    assert_forgotten(rebuilt, node)


def test_the_engine_saves_no_erased_id_even_at_once(rig):
    node = named_everywhere(rig)
    rig.apply([(node, node)], ERASE)
    with rig.engine.frozen() as saved:
        assert node not in saved.state.representatives and node.encode() not in saved.graph["id_text"].tobytes()
