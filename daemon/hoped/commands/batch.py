"""`hoped embed` and `hoped export`: one refresh, written as `nodes.parquet` and `summary.json`."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hoped.engine import Engine
from hoped.engine.reader import Reader
from hoped.errors import HopedError
from hoped.files.reading import read_edges
from hoped.model.records import error_text
from hoped.progress import Update, activity
from hoped.service.refresher import doubts_about
from hoped.settings import Settings

log = logging.getLogger(__name__)

_ROW_GROUP = 100_000
_COMPILING = "the first run also compiles"


def embed(edges: Path, out: Path, settings: Settings) -> None:
    engine = Engine(settings.model_copy(update={"trend": None, "inputs": ()}))
    with activity(f"reading {edges.name} ({_COMPILING})") as update:
        for batch in read_edges(edges, settings, lambda fraction: update(fraction=fraction)):
            engine.apply(batch)
            engine.tidy()
    if engine.all_times_in_future:
        raise HopedError(f"every time in {edges} lies over a day in the future, so no window or half-life can apply")
    engine.expire()
    if not engine.size.edges:
        raise HopedError(f"no edges are left of {edges}: all were deleted, erased or expired")
    _finish(engine, out)


def export(state: Path, out: Path, settings: Settings) -> None:
    """Events that the daemon had not refreshed yet are refreshed here, so the files fit the saved graph."""
    from hoped.checkpoint.content import LEDGERS
    from hoped.checkpoint.folder import StateFolder

    with activity(f"reading {state}"):
        if (checkpoint := StateFolder(state).load(skip=LEDGERS)) is None:
            raise HopedError(f"{state} holds no checkpoint; give the folder that `hoped run` has as --state")
        engine = Engine(checkpoint.engine.own_settings(settings), checkpoint.engine)
    if not (engine.state.has_read or engine.state.events):
        raise HopedError(
            f"the daemon has saved nothing of its input in {state} yet; try again after its next checkpoint"
        )
    age = time.time() - checkpoint.time
    del checkpoint
    log.info(
        "the checkpoint is %.0f s old, and lacks any later events; the daemon writes one each --checkpoint-every", age
    )
    if engine.state.stale:
        engine.expire()
    _finish(engine, out)


def _finish(engine: Engine, out: Path) -> None:
    with _writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
    aside = f"waiting for the cluster at {cluster}" if (cluster := engine.settings.cluster) else _COMPILING
    with activity(f"solving for {engine.size.nodes:,} nodes ({aside})") as update:
        engine.refresh(
            lambda step, residual: update(f"solving: step {step}, residual {residual:.1e}" if step else None),
            force=True,  # an empty graph gets its files, too
        )
        record = engine.state.last_refresh
        assert record
        for doubt in doubts_about(record, engine.settings.tol):
            log.warning("%s", doubt)
        update(f"finding representatives and ambiguous nodes ({_COMPILING})")
        engine.analyse()
        summary = msgspec.structs.asdict(record) | {"representatives": engine.state.representatives}
        for daemon_only in ("time", "inputs", "graph_id", "seconds", "warm", "drift", "moved", "trend"):
            del summary[daemon_only]
        with _writing_to(out), _replacing(out / "summary.json") as json, _replacing(out / "nodes.parquet") as parquet:
            _write_nodes(engine.reader(), parquet, update)
            json.write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    zeros = f" ({record.zero_vectors:,} with zero vectors)" if record.zero_vectors else ""
    error = f"approximation error {error_text(record.approximation_error)}"
    print(f"{record.nodes:,} nodes{zeros}, {record.edges:,} edges, {error}: {out}")


def _write_nodes(nodes: Reader, path: Path, update: Update) -> None:
    occupied = np.flatnonzero(nodes.occupied())
    vector = pa.list_(pa.float32())
    schema = pa.schema(
        {"id": pa.string(), "source": vector, "target": vector, "rade": vector, "ambiguity": pa.float32()}
    )
    # Dense floats neither repeat nor compress, and trying takes most of the time. RaDE vectors are mostly zeros.
    compression = {"id": "zstd", "rade.list.element": "snappy"}
    with pq.ParquetWriter(
        path, schema, compression=compression, use_dictionary=False, write_statistics=["id"]
    ) as writer:
        for start in range(0, len(occupied), _ROW_GROUP):
            update(f"writing {path.parent}", start / len(occupied))
            rows = occupied[start : start + _ROW_GROUP]
            source, target = map(_lists, nodes.vectors().read(rows))
            rade = pa.nulls(len(rows), vector) if (found := nodes.rade_vectors(rows)) is None else _lists(found)
            scores = pa.nulls(len(rows)) if (found := nodes.ambiguity_scores(rows)) is None else found
            writer.write_table(pa.table([nodes.id_array(rows), source, target, rade, scores], schema=schema))


def _lists(matrix: NDArray[np.float32]) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32), matrix.ravel())


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HopedError(f"cannot write to {out}: {error.strerror or error}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A reader sees the old file or the whole new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
