import bz2
import csv
import gzip
import io
import lzma
import os
import random
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from hoped.errors import HopedError
from hoped.files import text
from hoped.files.reading import read_edges
from hoped.ingest import limits
from hoped.model.events import ADD, DELETE, ERASE
from hoped.settings import Settings, load_settings
from tests.support import graphs
from tests.support.events import listed
from tests.support.needs import data_file

CODECS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstandard, ".lz4": lz4.frame}


def edges(*pairs):
    return [(source, target, ADD, 1, None) for source, target in pairs]


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("name", graphs.FILES)
def test_public_graphs_load_as_published(name):
    columns = {"mathoverflow": "time", "college": "time", "bitcoin": "weight,time"}.get(name)
    settings = Settings(columns=columns and f"source,target,{columns}", header=name == "condmat")
    fractions = []
    batches = list(read_edges(data_file(graphs.FILES[name]), settings, fractions.append))
    parts = ["source", "target", *(columns.split(",") if columns else [])]
    found = [np.concatenate([pa.array(getattr(b, part)).cast(pa.float64()) for b in batches]) for part in parts]
    assert np.array_equal(np.column_stack(found), graphs.rows(name))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("name", ["edges.txt", "edges.CSV", "edges.tsv"])
@pytest.mark.parametrize(
    "content",
    [
        "007,NA\n1e5,Zoë\n",
        "007;NA\r\n1e5;Zoë",
        "007\tNA\r1e5\tZoë\r",
        "007|NA\n1e5|Zoë\n",
        "% asym\n  007 NA \n\n# more\n1e5   Zoë\n",
        '"007" "NA"\n"1e5" "Zoë"\n',
        "\ufeffSource,Target\n007,NA\n   \n1e5,Zoë\n,\n\n",
        'sep=;\n"FROM";"to";\n"007";"NA";\n1e5;Zoë;\n',
        'src , dst\n007 , "NA"\n 1e5, Zoë \n',
        "id_1,id_2\n007,NA\n1e5,Zoë\n",
        "Node1 Node2\n007 NA\n1e5\tZoë\n",
        "source\ttarget\n007\tNA\n1e5 Zoë\n",
        "# FromNodeId\tToNodeId\n007\tNA\n1e5\tZoë\n",
        "#target,source\nNA,007\nZoë,1e5\n",
        ',to_user_id,note,from_user_id\n0,NA,"two\n# lines",007\n1,Zoë,,1e5\n',
        "source,target\n007,NA\nsource,target\n1e5,Zoë\n",
        '{"source": "007", "target": "NA"}\n\n[{"source": "1e5", "target": "Zoë"}]',
    ],
)
def test_forms_of_one_graph(read, content, name):
    assert read(content, name) == edges(("007", "NA"), ("1e5", "Zoë"))


@pytest.mark.parametrize(
    ("content", "settings", "pairs"),
    [
        ("1 2\t5\n3\t4 6\n", {"columns": "source,target,skip"}, [("1", "2"), ("3", "4")]),
        ("a b\t5\nc d\t6\n", {"columns": "source,target,skip"}, [("a", "b"), ("c", "d")]),
        ("Ann Lee\tBo\nCy\tDee\n", {}, [("Ann Lee", "Bo"), ("Cy", "Dee")]),
        ("Ann Lee\tBo Chan\n", {"columns": "source,target"}, [("Ann Lee", "Bo Chan")]),
        ("a,b c\nd e\nf g\n", {}, [("a,b", "c"), ("d", "e"), ("f", "g")]),
        ("#python,ann\nbo,#rust\n# note\n%20,cy\n", {}, [("#python", "ann"), ("bo", "#rust"), ("%20", "cy")]),
        ("#3 4\n1 2\n# 3\n5 6\n", {}, [("1", "2"), ("5", "6")]),
        ("##a,b\n#,c\nd,e\n##f,g\n", {}, [("##a", "b"), ("#", "c"), ("d", "e"), ("##f", "g")]),
        ("source,target\n#a,b\n", {}, [("#a", "b")]),
        ('1,2\n"#3",4\n', {}, [("1", "2"), ("#3", "4")]),
        ("#made\n# by me, today\na,b\n# by me, today\n", {}, [("a", "b")]),
        ("# one\n1\t2\n# Nodes: 2\n#FromNodeId\tToNodeId\n3\t4\n", {}, [("1", "2"), ("3", "4")]),
        ("a\tb\n# Nodes: 2\n# FromNodeId\tToNodeId\nc\td\n", {}, [("a", "b"), ("c", "d")]),
        ("\ufeffsource,target\na,b\n\ufeffsource,target\nb,c\n", {}, [("a", "b"), ("b", "c")]),
        ("\ufeffa,b\r\n\ufeffb,c\r\n", {}, [("a", "b"), ("b", "c")]),
        ("buyer,seller\na,b\n" * 2, {"header": True}, [("a", "b")] * 2),
        ("node1,node2\na,b\n" * 2, {}, [("a", "b")] * 2),
        ("2 1\n2 1\n", {"header": True}, [("2", "1")]),
        ("n1,n2\nn1,n2\nn2,n3\n", {"header": True}, [("n1", "n2"), ("n2", "n3")]),
        ("from,to,start,end,subject\na,b,1,2,c\n", {}, [("a", "b")]),
        ("from,to,source,target\n1,2,a,b\n", {}, [("a", "b")]),
        ("subject,predicate,object,start\na,p,b,1\n", {}, [("a", "b")]),
        (",:START_ID,:END_ID,:TYPE\n0,a,b,c\n", {}, [("a", "b")]),
        ("from,to,source\n1,2,a\n", {"fields": {"source": "source"}}, [("a", "2")]),
        ("caller,callee,start,end\na,b,1,2\n", {"columns": "source,target"}, [("a", "b")]),
        ("userId,movieId\nu1,m1\nu2,m1\n", {}, [("u1", "m1"), ("u2", "m1")]),
        (",Source Node,Target Node\n0,a b,c d\n", {}, [("a b", "c d")]),
        ("a;1\t\tb;2\n", {}, [("a;1", "b;2")]),
        ("#a,b,\nb,c,\n", {}, [("#a", "b"), ("b", "c")]),
        ("x,y,5\n" + "a,b,1\n" * 4, {"columns": "source,target"}, [("x", "y")] + [("a", "b")] * 4),
        ("source,target\na,b\n", {"header": False}, [("a", "b")]),
        ("a p b {'weight': 3}\nc p d {'weight': 4}\n", {"columns": "source,skip,target"}, [("a", "b"), ("c", "d")]),
        ("PAR1 F2\n", {}, [("PAR1", "F2")]),
        ("1\t\t2\n3\t\t4\n", {}, [("1", "2"), ("3", "4")]),
        ("1\t9\t2\t\n3\t\t4\t9\n", {"columns": "source,skip,target"}, [("1", "2"), ("3", "4")]),
        ("2 1\n7 8\n", {"header": True}, [("7", "8")]),
        ("9 9 1\n7 8\n", {"header": True, "columns": "source,target"}, [("7", "8")]),
        ("source,target\n1,2\n", {"columns": "target,source"}, [("2", "1")]),
        ("node1 node2\nnode2 node3\n", {"columns": "source,target"}, [("node1", "node2"), ("node2", "node3")]),
        ("user1,user3\nuser1,user2\n", {}, [("user1", "user3"), ("user1", "user2")]),
        ("payee,x,payer\n1,2,3\n", {"fields": {"source": "payer", "target": "payee"}}, [("3", "1")]),
    ],
)
def test_small_tables(read, content, settings, pairs):
    assert read(content, **settings) == edges(*pairs)


def test_a_faulty_row_does_not_turn_a_csv_file_into_a_list_with_spaces(read):
    with pytest.raises(HopedError, match="line 3"):
        read("Ann Lee,Bo\nCy Wu,Bo\nEd Wu\n", "edges.csv")


def test_weights_times_and_ops(read):
    assert read("op,src,dst,w,timestamp\n,a,b,-2.5,1970-01-02\ndelete,a,b,,5\nerase,a,,,\n") == [
        ("a", "b", ADD, -2.5, 86400),
        ("a", "b", DELETE, 1, 5),
        ("a", "a", ERASE, 1, None),
    ]
    for time in ("1970-01-01 00:01:00", "1970-01-01T01:01:00+01:00", "60000"):
        assert read(f"from,to,time\na,b,{time}\n", fields={"time_unit": "ms"}) == [("a", "b", ADD, 1, 60)]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "holds no edges"),
        ("# nothing\n\n", {}, "holds no edges"),
        ("source,target\n", {}, "holds no edges"),
        ("source,target\na,\n", {"skip_bad_rows": True}, "no edges, but 1 unusable row.*line 2: the target is empty"),
        ("# c\n1 2 3\n", {}, "line 2: 3 columns have no header.*\n  --columns source,target,weight or"),
        ("1,2,3,4\n", {}, "--columns source,target,weight,time"),
        ("1 2\n3 4\n5", {}, "line 3: '5' has 1 columns.*cut short"),
        ("a,b,1\nc,d", {"columns": "source,target,weight"}, "line 2.*cut short"),
        ("a,b,1\nc,d,", {"columns": "source,target,weight"}, "line 2: the weight is null or empty"),
        ("a,b\nc,", {}, "line 2: the target is empty"),
        ("source,target\na,b\nc,d,e\n", {}, "line 3.*3 columns"),
        ('a,b\nc,"d\ne,f\n', {}, "line 2: a stray quote"),
        ('a,b\nc,"d\ne,f"\n', {}, "line 2: an id holds a line break"),
        ("src;dst;weight\n\na;b;1,5\n", {}, "line 3: the weight is '1,5'"),
        ("src,dst,weight\na,b,1\na,b,NaN\n", {}, "line 3: the weight is nan"),
        ("src,dst,time\na,b,1700000000000\n", {}, "line 2.*milliseconds"),
        ("a,b\n", {"window": "1d"}, "line 1: the time is missing"),
        ("payer,payee\n1,2\n", {}, "--header"),
        ("source,friend\nann,bo\n", {}, "--header"),
        ("node1 node2\nnode2 node3\n", {}, "header or an edge"),
        ("start end\nstart middle\n", {}, "header or an edge"),
        ("a," * 200_000, {}, "line 1: over the limit"),
        ("Exported,today\nsource,target\na,b\n", {}, "line 1.*line 2, which looks like the header"),
        ("src,from,to\n1,2,3\n", {}, "could be the source"),
        ("x,y,z\n1,2,3\n", {"header": True}, "--columns"),
        ("source,target\n1,2\n", {"fields": {"weight": "amount"}}, "no column is named 'amount'"),
        ("Ann Lee\tBo Chan\n", {}, "could be.*--separator tab"),
        ("a,b,2024-01-01 10:00\n", {"columns": "source,target"}, "--separator ','"),
        ("a,date,b\nb,P31,c\n", {"columns": "source,skip,target"}, "header or an edge"),
        ("digraph G {\n a -> b;\n}\n", {}, "this is Graphviz DOT"),
        ("ann bo\n#python ann\n", {}, "line 2.*comment or an edge"),
        ("ann\nbo\n", {}, "one column"),
        ("1 2\n#3 4\n", {}, "line 2.*comment or an edge"),
        ("a,b\n# of kids,cy\n", {}, "line 2.*comment or an edge.*double quotes"),
        ("1,2\n" * 300 + "#N/A,3\n", {}, "line 301.*comment or an edge"),
        ("source,target\na,b\ntarget,source\n", {}, "line 3.*ends swapped"),
        ("from,to,weight,timestamp,source\n1,2,1,5,web\n", {}, "'from', 'source' could be the source.*--columns"),
        ("follower_id,followee_id,source,created_at\n1,2,web,5\n", {}, "could be the source"),
        ("source,target,date,time\na,b,2024-01-01,35\n", {}, "could be the time"),
        ("caller,callee,start,end\na,b,1,2\n", {}, "clearly the source.*--columns"),
        ("author,recipient,subject\na,b,c\n", {}, "clearly the source"),
        ("from,subject,date\na,b,5\n", {}, "clearly the target"),
        ("user,source,created_at\na,web,5\n", {}, "clearly the target"),
        ("head,end,x\na,b,c\n", {}, "clearly the source"),
        ("userId,movieId,rating\n1,2,5\n2,3,5\n", {}, "'2' is on both sides.*--types user,movie"),
        ("% bip unweighted\n1 1\n", {}, "both sides"),
        ("% bip positive\n1 1 5\n", {"columns": "source,target,weight"}, "both sides"),
        (parquet(item=[1], user=[1]), {}, "both sides"),
        ("to,x,from,Date\na,,b,1/31/2024\n", {}, "line 2: the Date is.*--columns target,skip,source$"),
        ('{"source": 1, "target": 2, "time": "1/31/2024"}', {}, 'fields.time = ""'),
        ('{"source": 1, "target": 2}', {"columns": "target,source"}, "no columns"),
        ('{"source": 1, "target": 2, "amt": 5}', {"fields": {"weight": "amount"}}, "no event has the key 'amount'"),
        ('{"source": 1, "target": 2, "at": {}}', {"fields": {"time": "at.s"}}, "no event has the key 'at.s'"),
        (parquet(src=[1, 1], dst=[2, 2], time=pa.array([None, 2**62], pa.timestamp("us"))), {}, "row 2.*out of range"),
        (parquet(src=[1, 1], dst=[2, 2], time=pa.array([None, 2**30], pa.date32())), {}, "row 2.*out of range"),
        (parquet(src=[1], dst=[2], time=pa.array([1], pa.duration("ns"))), {}, "row 1: the time is.*duration"),
        (parquet(src=[1], dst=[2], weight=pa.array([1], pa.time64("ns"))), {}, "row 1: the weight is"),
        (parquet(src=pa.array([2**62], pa.timestamp("us")), dst=[2]), {}, "row 1: the source is"),
        ("a,b\n", {"columns": "source,target,time"}, "2 columns"),
        ("a,b\n", {"columns": "src,dst"}, "'src'"),
        ("a,b\n", {"columns": "source,source,target"}, "twice"),
        ("a,b\nJosé,c\n".encode("latin-1"), {}, "line 2: not UTF-8"),
        ("a,b\n".encode("utf-16-le"), {}, "line 1.*not UTF-8"),
        ("a,b\n" + "c" * (limits.RECORD_BYTES + 1), {}, "line 2: over the limit"),
        ('{"source": 1, "target": 2}\n\n[{"source": 1}]\n', {}, "line 3, index 0: target is missing"),
        ('[\n {"source": 1, "target": 2},\n {"source": 1}\n]\n', {}, "item 2: target is missing"),
        ('[\n {"source": 1, "target": 2},\n', {}, "as one array.*truncated"),
        ('{"source": 1,\n"target": 2}\n', {}, "line 1.*each line must hold"),
        (parquet(source=[1, None], target=[1, 2]), {}, "row 2: the source is missing"),
        (parquet(source=[1.0], target=[1]), {}, "row 1.*text or an integer"),
        (parquet(x=[1], y=[1], z=[1]), {}, "--columns"),
        (parquet(source=[1], target=[1])[:-9], {}, "truncated"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_name_the_place_and_the_cause(read, content, settings, message):
    with pytest.raises(HopedError, match=message):
        read(content, **settings)


@pytest.mark.parametrize("name", ["edges.txt", "edges.csv", "edges.tsv"])
def test_separators_that_split_equally_evenly(read, name):
    for content in ("1;2;0,5\n2;3;1,5\n", "ann;Wu, Bo\n"):
        with pytest.raises(HopedError, match=r"line 1: the columns could be.*--separator ';'"):
            read(content, name)
    assert read("ann;Wu, Bo\n", name, separator=";") == edges(("ann", "Wu, Bo"))
    assert read("1;2;0,5\n", name, columns="source,target,skip") == edges(("1", "2"))
    for content in ("ann\tWu, Bo\n", "sep=;\nann;Wu, Bo\n", 'ann;"Wu, Bo"\n'):
        assert read(content, name, columns="source,target") == edges(("ann", "Wu, Bo"))
    assert read('a,"b;c"\n', name) == edges(("a", "b;c"))
    assert read("a,\tb\n", "edges.csv") == edges(("a", "b"))


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("cell", ['"Weird Al" Yankovic', '"a" and "b"', 'Al "Weird" Y', '5" disk', '""x'])
def test_quotes_that_enclose_no_cell_are_kept(read, separator, cell):
    content = f'source,target\n{cell},"b ""c""" \nd,{cell}\n'.replace(",", separator)
    assert read(content) == edges((cell, 'b "c"'), ("d", cell))
    assert read(f"source,target\n{cell},{cell}\n".replace(",", separator)) == edges((cell, cell))


@pytest.mark.parametrize(
    "content",
    [
        "source,target,time\na,b,20240131\nb,c,20231201\n",
        "source,target,Date\na,b,2024-01-31\nb,c,45000\n",
        '{"source": 1, "target": 2, "time": 20240131}',
        '{"source": 1, "target": 2, "time": 5}\n{"source": 1, "target": 2, "time": "20240131"}',
        parquet(source=[1], target=[2], date=[45000]),
    ],
    ids=range(5),
)
def test_numbers_that_may_be_dates_are_refused_where_times_matter(read, tmp_path, monkeypatch, content):
    events = read(content)
    with pytest.raises(HopedError, match=r"could be a date.*TIME_UNIT=s"):
        read(content, window="1d")
    with pytest.raises(HopedError, match="could be a date"):
        list(read_edges(tmp_path / "edges.txt", load_settings(), passes_time_on=True))
    monkeypatch.setenv("HOPED_FIELDS_TIME_UNIT", "s")
    assert listed(*read_edges(tmp_path / "edges.txt", load_settings(window="1d"))) == events


def test_other_times_are_not_doubted(read):
    for name, times in (("time", [5, 45000, 20240131]), ("date", [1700000000, "1970-01-02"])):
        content = f"source,target,{name}\n" + "".join(f"a,b,{time}\n" for time in times)
        assert len(read(content, window="1d")) == len(times)


def test_an_id_on_both_sides_is_found_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 50)
    for last in ("m,x", "x,u"):
        with pytest.raises(HopedError, match="both sides"):
            read("user,item\nu,m\n" + "a,b\n" * 99 + last)


@pytest.mark.parametrize(
    ("content", "settings", "warning"),
    [
        ("% sym unweighted\n1 2\n", {"undirected": True}, ""),
        ("% asym unweighted\n1 2\n", {}, ""),
        ("source,target,amount\n1,2,5\n", {}, "ignoring the columns 'amount'"),
        ('{"source": 1, "target": 2, "Weight": 5, "timestamp": 9}', {}, "'Weight', 'timestamp'"),
        ('{"source": 1, "target": 2, "weight": 5, "time": 9, "note": 1}', {}, ""),
        ('{"by": {"id": 1}, "target": 2}', {"fields": {"source": "by.id"}}, ""),
    ],
)
def test_warnings(read, caplog, content, settings, warning):
    caplog.set_level("WARNING", "hoped")
    assert len(read(content, **settings)) == 1
    assert warning in caplog.text if warning else not caplog.text


def test_a_renamed_key_may_first_occur_late(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 50)
    content = '{"source": 1, "target": 2}\n' * 9 + '{"source": 1, "target": 2, "amount": 5}'
    assert [event[3] for event in read(content, fields={"weight": "amount"})] == [1] * 9 + [5]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(HopedError, match=r"absent\.csv: No such file"):
        next(read_edges(tmp_path / "absent.csv", Settings()))


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("kind", [".csv", ".jsonl", ".parquet"])
def test_compressed_files_are_read_whole_or_refused(read, suffix, kind):
    pairs = [(str(i), str(i * i)) for i in range(500)]
    content = {
        ".csv": "".join(f"{a},{b}\n" for a, b in pairs).encode(),
        ".jsonl": "".join(f'{{"source": {a}, "target": {b}}}\n' for a, b in pairs).encode(),
        ".parquet": parquet(source=[a for a, _ in pairs], target=[b for _, b in pairs]),
    }[kind]
    packed = CODECS[suffix].compress(content[:999]) + CODECS[suffix].compress(content[999:])
    assert read(packed, f"edges{kind}{suffix}") == edges(*pairs)
    for cut in (1, 5, len(packed) // 3, len(packed) - 8):
        with pytest.raises(HopedError, match="truncated"):
            read(packed[:-cut], f"edges{kind}{suffix}")


def test_parquet_types(read):
    content = parquet(
        note=[[1]],
        DST=pa.array(["007"]).dictionary_encode(),
        SRC=pa.array([2**64 - 1], pa.uint64()),
        weight=[Decimal("2.5")],
        ts=pa.array([datetime.fromtimestamp(60, UTC)], pa.timestamp("ns", "Asia/Tokyo")),
    )
    assert read(content, "e.parquet.gzip") == [(str(2**64 - 1), "007", ADD, 2.5, 60)]
    content = parquet(
        by=[{"id": Decimal(7), "x": 1}], to=pa.array([UUID(int=1).bytes], pa.uuid()), date=[date(1970, 1, 2)]
    )
    assert read(content, "e.parquet", fields={"source": "by.id"}) == [("7", str(UUID(int=1)), ADD, 1, 86400)]
    content = parquet(src=[1, 1], dst=[2, 2], time=pa.array([60 * 10**9 + 1, None], pa.timestamp("ns")))
    assert [event[4] for event in read(content)] == [pytest.approx(60), None]
    assert read(parquet(x=[1], y=[2], z=[3]), "e.pq", columns="target,skip,source") == edges(("3", "1"))


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a,b\n"], daemon=True).start()
    assert listed(*read_edges(pipe, Settings(), lambda fraction: None)) == edges(("a", "b"))


@pytest.mark.parametrize("seed", range(20))
def test_what_the_csv_module_writes_is_read_back_across_blocks(read, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", rng.randint(100, 300))
    odd = ["a b", 'say "hi"', "x,y", "p;q", "é", "#tag", "NA", "t\tu"]

    def cell(choices):
        return rng.choice(choices) if rng.random() < 0.1 else str(rng.randrange(99)) + "n"

    rows = [(cell(odd), cell(odd), cell([*odd, "", "one\ntwo\n" * 30])) for _ in range(200)]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(out := io.StringIO(), delimiter=rng.choice(",;\t"), quoting=quoting).writerows(
        [("source", "target", "note"), *rows]
    )
    assert read(out.getvalue()) == edges(*(row[:2] for row in rows))
    with pytest.raises(HopedError, match=f"line {out.getvalue().count(chr(10)) + 1}:"):
        read(out.getvalue() + "short")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("8,54.0\n54,8.0\n", "written as floats"),
        ("8.0,54\n54.0,8\n", "written as floats"),
        ("7,8\n1.23451E+17,7\n", "rounded by a spreadsheet"),
        ('7,8\n7,"1,2E+11"\n', "rounded by a spreadsheet"),
    ],
)
def test_ids_that_an_export_has_spoilt_are_refused_unless_the_columns_are_given(read, caplog, rows, cause):
    with pytest.raises(HopedError, match=f"{cause}.*--columns"):
        read(f"src,dst\n{rows}", "edges.csv")
    assert len(read(f"src,dst\n{rows}", "edges.csv", columns="source,target")) == 2
    assert cause in caplog.text


@pytest.mark.parametrize("rows", ["1.0,2.0\n2.0,3.0\n", "1,1.0\n1e5,2.0\n", "1,1.0\n2,2.5\n"])
def test_other_ids_like_floats_keep_their_spelling(read, caplog, rows):
    assert read(rows, "edges.csv") == edges(*(row.split(",") for row in rows.split()))
    assert not caplog.text


@pytest.mark.parametrize("null", ["NULL", "\\N"])
def test_a_databases_null_is_a_node_with_a_warning(read, caplog, null):
    assert read(f"1,2\n2,{null}\n", "edges.csv") == edges(("1", "2"), ("2", null))
    assert "marks a missing id" in caplog.text


@pytest.mark.parametrize("form", ["acct{}", "{}@example.org"])
def test_plain_words_above_ids_of_another_form_could_be_a_header(read, form):
    pairs = [(form.format(letter + "1"), form.format("z2")) for letter in "abcdefghij"]
    content = "payer,payee\n" + "".join(f"{source},{target}\n" for source, target in pairs)
    with pytest.raises(HopedError, match="could be a header or an edge"):
        read(content)
    assert read(content, header=True) == edges(*pairs)
    assert read(content, header=False) == edges(("payer", "payee"), *pairs)
