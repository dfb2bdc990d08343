"""Events a second out of files and JSON records, with text ids."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp

from hoped.files.reading import read_edges
from hoped.graph import Graph, GraphRules
from hoped.ingest.decode import Decoder
from hoped.ingest.encode import encode_events
from hoped.model.events import EventBatch, as_text
from hoped.settings import Fields, Settings
from hoped.synthetic import social_graph

NODES, EDGES, SMALL = 1_000_000, 10_000_000, 2_000_000


def report(name, events, started):
    print(f"{name:<42}{events / (time.perf_counter() - started) / 1e6:6.2f} million events/s", flush=True)


def write_table(table, path, separator=",", quoting="none"):
    with pa.output_stream(path) as stream:
        csv.write_csv(table, stream, csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting))


def measure_files(table, records, folder):
    small = table[:SMALL]
    write_table(table, folder / "edges.csv")
    write_table(small, folder / "quoted.csv", quoting="all_valid")
    write_table(small, folder / "spaces.txt", " ")
    write_table(small, folder / "edges.csv.zst")
    pq.write_table(small, folder / "edges.parquet")
    (folder / "edges.jsonl").write_bytes(b"\n".join(records))
    (folder / "parts").mkdir()
    for part, start in enumerate(range(0, SMALL, SMALL // 20)):
        write_table(small[start : start + SMALL // 20], folder / "parts" / f"part-{part}.csv")
    ends = [small[end].dictionary_encode().combine_chunks().indices.to_numpy() for end in ("source", "target")]
    matrix = sp.coo_array((np.ones(SMALL), ends), shape=(NODES, NODES))
    scipy.io.mmwrite(folder / "edges.mtx", matrix)
    sp.save_npz(folder / "edges.npz", matrix.tocsr())
    for path in sorted(folder.iterdir()):
        started = time.perf_counter()
        report(f"read {path.name}", sum(map(len, read_edges(path, Settings()))), started)

    Graph(GraphRules()).apply(EventBatch.of(["a"], ["b"]))  # loads the kernels
    for types in (None, "user,user"):
        graph, started = Graph(GraphRules()), time.perf_counter()
        for batch in read_edges(folder / "edges.csv", Settings(types=types)):
            graph.apply(batch)
        report("edges.csv into the store" + ", with types" * bool(types), EDGES, started)
        assert (graph.nodes, graph.edges) == (NODES, EDGES)


def measure_records(records):
    arrays = [b"[" + b",".join(records[start : start + 1000]) + b"]" for start in range(0, len(records), 1000)]
    changes = [b'{"before":null,"after":%b,"source":{"ts_ms":1700000000000},"op":"c"}' % record for record in records]
    for name, fields, values, step in (
        ("one edge a record, 500 a call", Fields(), records, 500),
        ("one edge a record, 5 a call", Fields(), records[:50_000], 5),
        ("arrays of 1,000 edges", Fields(), arrays, 10),
        ("Debezium changes, 500 a call", Fields(envelope="debezium"), changes, 500),
    ):
        decode, started = Decoder(Settings(fields=fields)).decode, time.perf_counter()
        events = sum(len(decode(values[start : start + step], dict)[0]) for start in range(0, len(values), step))
        report(f"decode {name}", events, started)


def main():
    synthetic = social_graph(NODES, EDGES)
    ids = as_text(synthetic.ids())
    source, target = (ids.take(pa.array(synthetic.pairs[:, side])) for side in (0, 1))
    records = encode_events(EventBatch.of(source[:SMALL], target[:SMALL]), Fields())
    with tempfile.TemporaryDirectory() as folder:
        measure_files(pa.table({"source": source, "target": target}), records, Path(folder))
    measure_records(records[:200_000])


if __name__ == "__main__":
    main()
