"""What other programs write, against the graph that they were given."""

import io
import json
import logging

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

from hoped.errors import HopedError
from hoped.files import text
from hoped.files.parts import as_one
from hoped.files.reading import read_edges
from hoped.graph import Graph, GraphRules
from hoped.settings import Settings
from tests.support.events import listed

EDGES = {("ka", "lo"): 3, ("lo", "mi"): 2, ("mi", "ka"): 1, ("nu", "ka"): 4, ("nu", "mi"): 5}
GENERAL = np.array([[0, 3, 0], [0, 7, 2], [1, 0, 0]])
SYMMETRIC = GENERAL + GENERAL.T


def weights(events):
    assert len({event[:2] for event in events}) == len(events)
    return {(source, target): weight for source, target, _, weight, _ in events}


def entries(matrix, first=0):
    return {(str(i + first), str(j + first)): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)}


def table(header, row):
    return header + "\n" + "".join(row.format(*ends, weight) + "\n" for ends, weight in EDGES.items())


def written(write, *arguments, **options):
    write(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (":START_ID(Person),:END_ID(Person),weight:float,:TYPE", "{},{},{},PAYS"),
        (":TYPE,to:END_ID,weight:int,by:START_ID", "PAYS,{1},{2},{0}"),
        ("~id,~from,~to,~label,weight:Double(single)", "e,{},{},pays,{}"),
        ("Source,Target,Type,Id,Label,Weight", "{},{},Directed,0,,{}"),
        ("src,dst,weight,features", "{},{},{},0.5,0.25,0.1"),
        ("src dst weight features", "{} {} {} 0.5 0.25 0.1"),
        ("src,dst,weight", "{},{},{},x,y"),
        ("# by NetworkX", "{}, {}, {{'weight': {}}}"),
        ("# by NetworkX", "{} {} {{'color': 'red, dark', 'weight': np.float64({}), 'max_weight': 9}} "),
    ],
)
def test_tables_of_other_programs(read, header, row):
    assert weights(read(table(header, row))) == EDGES


@pytest.mark.parametrize("delimiter", " ,\t")
def test_a_networkx_edge_list(read, delimiter):
    graph = nx.DiGraph([("a", "ka"), *((*ends, {"weight": weight}) for ends, weight in EDGES.items())])
    content = written(lambda file: nx.write_edgelist(graph, file, delimiter=delimiter))
    assert weights(read(content)) == EDGES | {("a", "ka"): 1}
    assert weights(read(content, columns="target,source,skip")) == dict.fromkeys(graph.reverse().edges, 1)
    with pytest.raises(HopedError, match=r"line 7.*not two ids and a dictionary"):
        read(content + b"x y {'wei")


def test_one_json_array_over_many_lines(read):
    records = [{"source": source, "target": target, "weight": weight} for (source, target), weight in EDGES.items()]
    for content in (json.dumps(records, indent=2), json.dumps(records).replace("}, ", "},\r\n")):
        assert weights(read(content, "edges.json")) == EDGES


@pytest.mark.parametrize("form", [np.array, sp.coo_array])
@pytest.mark.parametrize(
    ("matrix", "symmetry"), [(GENERAL, "general"), (SYMMETRIC, "symmetric"), (GENERAL - GENERAL.T, "skew-symmetric")]
)
def test_matrix_market(read, form, matrix, symmetry):
    content = written(scipy.io.mmwrite, form(matrix), comment="a b", symmetry=symmetry)
    assert weights(read(content)) == entries(matrix, 1)
    assert weights(read(content, header=True, columns="source,target")) == entries(matrix != 0, 1)


def test_matrix_market_as_people_write_it(read):
    content = "% by me\n\n%matrixmarket matrix coordinate INTEGER general\n2 2 1\n1 2 2.5"
    assert weights(read(content)) == {("1", "2"): 2.5}


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.bsr_array, sp.dia_array])
def test_scipys_npz(read, form):
    assert weights(read(written(sp.save_npz, form(GENERAL)), "m.npz")) == entries(GENERAL)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 3\n", "Matrix Market: Truncated"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 3 3\n", "Line 3"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 99999999999\n", "too short"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 0\n", "no edges"),
        ("m.mtx", "%%MatrixMarket matrix coordinate complex general\n2 2 1\n1 2 3 4\n", "real values"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n% a, b\n2 2 1\n1 2 2,5\n", "line 4.*decimal points"),
        ("m.npz", written(np.savez, edges=GENERAL), "save_npz"),
        ("m.npz", written(sp.save_npz, sp.csr_array(GENERAL))[:-30], "save_npz"),
        ("m.npz", written(sp.save_npz, sp.csr_array([[0, np.nan], [0, 0]])), "entry 1: the weight is nan"),
    ],
    ids=range(9),
)
def test_faulty_matrices(read, name, content, message):
    with pytest.raises(HopedError, match=message):
        read(content, name)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate integer symmetric\n3 3 3\n2 1 3\n2 2 7\n3 2 2\n",
        "% sym positive\n2 1 3\n2 2 7\n3 2 2\n",
        "Source,Target,Weight,Type\n2,1,3,Undirected\n2,2,7,undirected\n3,2,2,Undirected\n",
    ],
)
def test_declared_symmetry_counts_each_direction_once(tmp_path, content, undirected):
    (path := tmp_path / "edges").write_text(content)
    settings = Settings(columns="source,target,weight", undirected=undirected, repeats="sum")
    graph = Graph(GraphRules.of(settings))
    for batch in read_edges(path, settings):
        graph.apply(batch)
    assert sorted(graph.snapshot().adjacency.data) == [2, 2, 3, 3, 7]


def test_gephi_may_mix_directed_and_undirected_edges(read):
    content = "Source,Target,Type\na,b,Directed\nb,c,Undirected\n"
    assert list(weights(read(content))) == [("a", "b"), ("b", "c"), ("c", "b")]
    assert list(weights(read(content, types="u,i"))) == [("u:a", "i:b"), ("u:b", "i:c"), ("i:c", "u:b")]


def test_unusable_rows_are_skipped_and_counted_across_blocks(read, monkeypatch, caplog):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 30)
    good = [f"a{n},b,{n}\n" for n in range(12)]
    bad = ["a,,1\n", "a\n", "a,b,1,2\n", "a,b,x\n"] * 3
    events = read("src,dst,weight\n" + "".join(map(str.__add__, good, bad, strict=True)), skip_bad_rows=True)
    assert weights(events) == {(f"a{n}", "b"): n for n in range(12)}
    assert "skipped 12 unusable rows" in caplog.text and "line 3: the target is empty" in caplog.text
    assert len(read('{"source": 1, "target": 2}\njunk\n[{"source": 1}, 5]\n', skip_bad_rows=True)) == 1
    assert "skipped 3 unusable rows" in caplog.text
    with pytest.raises(HopedError, match="--weight-scale"):
        read("src,dst,weight\na,b,1\na,,1\nb,c,1e18\n", skip_bad_rows=True)


def test_a_year_first_date_may_have_slashes(read):
    for times in (["1970/01/02 00:01", "1970/01/03 00:00"], ["1970/01/02 00:01", "172800"]):
        events = read("src,dst,time\n" + "".join(f"a,b,{time}\n" for time in times))
        assert [event[4] for event in events] == [86460, 172800]


def test_one_line_says_what_was_understood(read, caplog):
    caplog.set_level(logging.INFO, "hoped")
    read("when;to;from;w\n60;b;a;2.5\n", columns="time,target,source,weight")
    (line,) = caplog.messages
    assert "source 'from', target 'to', weight 'w', time 'when'" in line
    assert "'a' -> 'b', weight 2.5, at 1970-01-01T00:01:00Z" in line


@pytest.mark.parametrize("suffix", [".csv", ".snappy.parquet"])
def test_a_folder_a_pattern_and_a_list_are_read_in_order(tmp_path, suffix):
    (folder := tmp_path / "edges" / "day=1").mkdir(parents=True)
    for junk in ("_SUCCESS", f".part-1{suffix}.crc"):
        (folder / junk).write_text("x,y\n")
    parts = [folder / f"part-{number}{suffix}" for number in (1, 2, 10)]
    for part, sources in zip(parts, ([], ["a"], ["b"]), strict=True):
        if suffix == ".csv":
            part.write_text("src,dst\n" + "".join(f"{source},z\n" for source in sources))
        else:
            pq.write_table(pa.table({"src": sources, "dst": ["z"] * len(sources)}), part)
    for path in (folder.parent, folder / "part-*", tmp_path / "**" / f"*{suffix}", as_one(parts)):
        shares = []
        assert list(weights(listed(*read_edges(path, Settings(), shares.append)))) == [("a", "z"), ("b", "z")]
        assert shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"_SUCCESS": ""}, {}, "holds no files"),
        ({"a.csv": "src,dst\n", "b.csv": ""}, {}, "holds no edges"),
        ({"a.csv": "src,dst\na,b\n", "b.csv": "src,dst\na,\n"}, {}, r"b\.csv, line 2"),
        ({"a.csv": "src,dst\na,b\n", "README.md": "two words\n"}, {}, "several kinds"),
        ({"a.csv": "src,dst\na,b\n", "_delta_log": ""}, {}, "deleted rows"),
        ({"a.csv": "src,dst\na,b\n", "b.csv": "dst,src\na,b\n"}, {"columns": "source,target"}, "alike"),
        ({"xaa": "x,y\na,b\n", "xab": "c,d\ne,f\n"}, {"header": True}, "join them with cat"),
        ({"a.csv": "user,item\n1,2\n", "b.csv": "user,item\n2,3\n"}, {}, "both sides"),
    ],
)
def test_parts_that_are_not_one_table(tmp_path, files, settings, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(HopedError, match=message):
        list(read_edges(tmp_path, Settings(**settings)))


def test_a_name_with_brackets_is_a_file_before_it_is_a_pattern(read, tmp_path):
    assert len(read("a,b\n", "edges[1].csv")) == 1
    with pytest.raises(HopedError, match="matches no files"):
        list(read_edges(tmp_path / "*.tsv", Settings()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target,weight\n0,10,11,3\n1,11,12,4\n0,12,10,5\n", "--columns skip,source,target,weight"),
        (":START_ID(User){id-type:long},:END_ID(Film){id-type:long}\n1,1\n", "--types User,Film"),
        ("user_id:token\titem_id:token\n1\t1\n", "--types user,item"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 1\n1 2 7.0D+01\n", "line 3: .* E before an exponent"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, message):
    with pytest.raises(HopedError, match=message):
        read(content)


def test_a_header_that_starts_like_a_hashtag_is_asked_about_and_costs_no_edge(read):
    content = "#Drug\tGene\n" + "".join(f"DB{n % 3}\tP{n}\n" for n in range(9))
    with pytest.raises(HopedError, match="could be a header or an edge"):
        read(content)
    assert (len(read(content, header=True)), len(read(content, header=False))) == (9, 10)


def test_a_part_that_is_only_a_header_is_not_passed_over(tmp_path):
    (tmp_path / "header.csv").write_text(":END_ID,:START_ID\n")
    (tmp_path / "part.csv").write_text("1,2\n2,3\n")
    with pytest.raises(HopedError, match="join them with cat"):
        list(read_edges(tmp_path, Settings()))
