"""The commands that need no broker, as processes."""

import io
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.balanced import balanced_katz
from tests.support.daemon import HOPED, hoped
from tests.support.promises import assert_factorises, dense
from tests.support.rig import people

PAIRS = [*people(), ("007", "NA"), ("NA", "é/1e5")]


@pytest.fixture
def edges(tmp_path):
    (path := tmp_path / "edges.csv").write_text("Source,Target\n" + "".join(f"{a},{b}\n" for a, b in PAIRS))
    return path


def embedded(edges, *options):
    out = edges.parent / "out"
    result = hoped("embed", edges, "--out", out, *options)
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in out.iterdir()) == ["nodes.parquet", "summary.json"]
    nodes = {row["id"]: row for row in pq.read_table(out / "nodes.parquet").to_pylist()}
    return nodes, json.loads((out / "summary.json").read_text())


def test_embed_writes_the_factorisation(edges):
    nodes, summary = embedded(edges, "--dim", 8)
    assert_factorises(nodes, dict.fromkeys(PAIRS, 1))
    values = np.linalg.svd(balanced_katz(dense(dict.fromkeys(PAIRS, 1))[1])[0], compute_uv=False)
    assert summary["singular_values"] == pytest.approx(values[:8], rel=1e-3)
    assert summary["approximation_error"] == pytest.approx(
        np.linalg.norm(values[8:]) / np.linalg.norm(values), abs=0.01
    )
    assert (summary["nodes"], summary["edges"]) == (153, 902)
    assert set(summary["representatives"]) <= {None, *nodes} and len(summary["representatives"]) == 128
    assert np.linalg.norm(nodes["n3"]["rade"]) == pytest.approx(1, abs=1e-3)
    assert max(node["ambiguity"] for node in nodes.values()) > 0


def test_embed_gives_a_shuffled_file_the_same_vectors(edges):
    first = embedded(edges, "--dim", 8)[0]
    header, *rows = edges.read_text().splitlines(keepends=True)
    edges.write_text(header + "".join(np.random.default_rng(0).permutation(rows)))
    for node, row in embedded(edges, "--dim", 8)[0].items():
        assert (row["source"], row["target"]) == (first[node]["source"], first[node]["target"])


def test_embed_refuses_a_proximity_that_is_zero(tmp_path):
    (path := tmp_path / "likes.csv").write_text("source,target\n" + "".join(f"u{a},i{b}\n" for a, b in PAIRS))
    ended = hoped("embed", path, "--out", tmp_path / "out", "--proximity", "adamic-adar")
    assert ended.returncode == 1 and "adamic-adar is zero for this graph" in ended.stderr
    assert not (tmp_path / "out" / "nodes.parquet").exists()


@pytest.mark.parametrize("proximity", ["rooted-pagerank", "common-neighbors", "adamic-adar"])
def test_embed_takes_each_proximity(edges, proximity):
    nodes, summary = embedded(
        edges, "--dim", 8, "--proximity", proximity, "--undirected", "--no-rade", "--no-ambiguity"
    )
    row = {node: index for index, node in enumerate(nodes)}
    a = np.zeros((len(row), len(row)))
    for source, target in PAIRS:
        a[row[source], row[target]] = a[row[target], row[source]] = 1
    matrix = {
        "rooted-pagerank": 0.5 * np.linalg.inv(np.eye(len(a)) - 0.5 * a / a.sum(axis=1, keepdims=True)),
        "common-neighbors": a @ a,
        "adamic-adar": a / (2 * a.sum(axis=0)) @ a,
    }[proximity]
    assert summary["singular_values"] == pytest.approx(np.linalg.svd(matrix, compute_uv=False)[:8], rel=1e-3)
    assert nodes["NA"]["rade"] is nodes["NA"]["ambiguity"] is None


def test_embed_takes_the_files_that_a_shell_lists_and_standard_input(tmp_path):
    (tmp_path / "a.csv").write_text("src,dst,weight\n1,1,3e18\n1,,1\n")
    pq.write_table(pa.table({"src": [2], "dst": [1], "weight": [4e18]}), piped := io.BytesIO())
    options = "--out out --types user,item --skip-bad-rows --weight-scale 1e-18 --proximity katz --beta 0.5 --dim 1"
    command = [HOPED, "embed", "a.csv", "-", *options.split()]
    result = subprocess.run(command, input=piped.getvalue(), capture_output=True, cwd=tmp_path, check=True)
    assert b"first edge is 'user:1' -> 'item:1', weight 3" in result.stderr and b"skipped 1 unusable" in result.stderr
    assert result.stdout.startswith(b"3 nodes, 2 edges")
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["singular_values"] == pytest.approx([2.5])


@pytest.mark.parametrize("rows", ["", "a,b,add\na,b,delete\n"])
def test_embed_of_no_edges_is_an_error(edges, rows):
    edges.write_text(f"source,target,op\n{rows}")
    result = hoped("embed", edges, "--out", edges.parent / "out")
    assert result.returncode == 1 and "no edges" in result.stderr and not (edges.parent / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("embed {0}/none.csv --out {0}/out", "none.csv"),
        ("embed {0}/edges.csv --out {0}/out --beta 5", "beta"),
        ("embed {0}/edges.csv --out {0}/edges.csv", "cannot write to"),
        ("embed {0}/edges.csv --out {0}/out --proximity kats", "'katz', 'rooted-pagerank'"),
        ("export {0} --out {0}/out", "holds no checkpoint"),
        ("run --state {0}/state --input -", "standard input"),
        ("run --state {0}/state", "give --input"),
        ("run --state {0}/state --input {0}/a.jsonl --output {0}/a.jsonl", "both the input and the output"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(edges, arguments, message):
    result = hoped(*arguments.format(edges.parent).split())
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_the_demo_prints_its_address_and_progress():
    result = hoped("demo", "--duration", "4s", "--listen", "127.0.0.1:0", "--dim", 8)
    assert result.returncode == 0 and "http://127.0.0.1:" in result.stderr and "version 1: " in result.stderr


def test_help_loads_nothing_heavy():
    script = "import sys, hoped.cli; print({'numpy', 'pydantic', 'kafka'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
