"""Doing what a refusal says, again and again, must end in the right graph."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from hoped.errors import HopedError
from hoped.files.reading import read_edges
from hoped.settings import Settings
from tests.support.events import listed

EDGES = {("ka", "lo"): 3, ("lo", "mi"): 2, ("mi", "ka"): 1, ("nu", "ka"): 4, ("nu", "mi"): 5}
NUMBERS = {"ka": "11", "lo": "12", "mi": "13", "nu": "14"}
PLAIN = dict.fromkeys(EDGES, 1)
NUMBERED = {(NUMBERS[source], NUMBERS[target]): weight for (source, target), weight in EDGES.items()}
_OPTION = re.compile(r"--(header|no-header|skip-bad-rows)\b|--(columns|separator|types|weight-scale) (\S*[^\s,;.])")


def followed(path, choose=0, **settings):
    """The graph after taking each refusal's converting line, or else its option number `choose`."""
    for _ in range(5):
        try:
            return {event[:2]: event[3] for event in listed(*read_edges(path, Settings(**settings)))}
        except HopedError as error:
            message = str(error)
        if line := re.search(r"Convert it with\n  (.* > (\S+))", message):
            tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
            subprocess.run(["sh", "-c", line[1]], cwd=path.parent, env=tools, check=True)
            path = path.parent / line[2]
        else:
            flag, option, value = _OPTION.findall(message)[choose]
            name = (flag or option).removeprefix("no-").replace("-", "_")
            settings[name], choose = shlex.split(value)[0] if option else flag != "no-header", 0
    pytest.fail(f"the advice leads nowhere: {message}")


def rows(form, edges=EDGES):
    return "".join(form.format(*ends, weight, n=n) + "\n" for n, (ends, weight) in enumerate(edges.items()))


@pytest.mark.parametrize(
    ("content", "choose", "graph"),
    [
        ('"V1","V2"\n' + rows('"{}","{}"'), 0, PLAIN),
        ("0,1\n" + rows("{},{}"), 0, PLAIN),
        ("0,1\n" + rows("{},{}", NUMBERED), 0, dict.fromkeys(NUMBERED, 1)),
        ("payer,payee\n" + rows("{},{}"), 0, PLAIN),
        ("X1 X2\n" + rows("n{} n{}", NUMBERED), 0, {(f"n{a}", f"n{b}"): 1 for a, b in NUMBERED}),
        ("ann,bo\n" + rows("{},{}"), 1, PLAIN | {("ann", "bo"): 1}),
        ("a,b\nfrom,to\n", 0, {("a", "b"): 1, ("from", "to"): 1}),
        ("202 201\n" + "".join(f"{n} {n + 1}\n" for n in range(200)), 0, {(f"{n}", f"{n + 1}"): 1 for n in range(200)}),
        ("4 5\n" + rows("{} {} {}", NUMBERED), 0, NUMBERED),
        ("0,1,2\n" + rows("{},{},{}"), 0, EDGES),
        ("Q1 P31 Q5\nQ2 P31 Q5\n", 0, {("Q1", "Q5"): 1, ("Q2", "Q5"): 1}),
        ("ka: lo\nlo: mi\nmi: ka\nnu: ka mi\n", 0, PLAIN),
        ('*Vertices 3\n1 "a b"\n*Arcs\n1 2 5\n*Edges\n2 3\n', 0, {("a b", "2"): 5, ("2", "3"): 1, ("3", "2"): 1}),
        ("graph [ directed 1 node [ id 0 ] edge [ source 0 target 0 value 2 ] ]", 0, {("0", "0"): 2}),
        (rows("{} {} {}"), 0, EDGES),
        (rows("{},{},{},170000000{n}"), 0, EDGES),
        (rows("{}\tknows\t{}"), 0, PLAIN),
        (rows("{} knows {} ."), 0, PLAIN),
        (rows("{n},{},{}", NUMBERED), 0, dict.fromkeys(NUMBERED, 1)),
        (rows("{n},{},{},{}"), 0, EDGES),
        (rows("{}::{}::{}::1700000000"), 0, EDGES),
        ("ann;Wu, Bo\n", 0, {("ann", "Wu, Bo"): 1}),
        (rows("{} x\t{} x"), 0, {(f"{source} x", f"{target} x"): 1 for source, target in EDGES}),
        (rows("{} {}\t{}"), 1, EDGES),
        ('"from" "to" "weight"\n' + rows('"{n}" "{}" "{}" {}'), 0, EDGES),
        ("from,to,weight\nka,lo,3,x\nlo,mi,2,y\n", 1, {("ka", "lo"): 3, ("lo", "mi"): 2}),
        ("from,to,weight,note\n" + rows("{},{},{},x") + "ka,lo,3,x,y\n", 0, EDGES),
        ("from,to,weight\n" + rows("{},{},{}") + "ka,,1\n", 0, EDGES),
        ("from,to,weight\n" + rows("{},{},{}") + "ka\n", 0, EDGES),
        ("from,to,weight\n" + rows("{},{},{}000000000000000000"), 0, pytest.approx(EDGES)),
        ("to,date,from\n" + rows("{1},1/31/2024,{0}"), 0, PLAIN),
        (rows('{{"source": "{}", "target": "{}", "weight": {}}}') + "junk\n", 0, EDGES),
        ("ka lo\nlo mi\nmi ka\nnu ka mi\n", 0, PLAIN),
        ("nu,ka,mi\nka,lo\nlo,mi\nmi,ka\n", 0, PLAIN),
        (",ka,lo,mi,nu\nka,0.0,3.0,0,0\nlo,0,0,2,0\nmi,1,0,0,0\nnu,4,0,5,0\n", 0, EDGES),
        ('"ka" "lo" "mi" "nu"\n"ka" 0 3 0 0\n"lo" 0 0 2 0\n"mi" 1 0 0 0\n"nu" 4 0 5 0\n', 0, EDGES),
        ("0 3 0\n0 0 2\n1.5e+00 0 0.0e+00\n", 0, {("0", "1"): 3, ("1", "2"): 2, ("2", "0"): 1.5}),
        ("userId,movieId\n1,2\n2,1\n", 0, {("user:1", "movie:2"): 1, ("user:2", "movie:1"): 1}),
        ("userId,movieId\n1,2\n2,1\n", 1, {("1", "2"): 1, ("2", "1"): 1}),
        ("customer_id,sku_id\n1,1\n", 0, {("customer:1", "sku:1"): 1}),
        (":START_ID(User),:END_ID(Short film)\n1,1\n", 0, {("User:1", "Short_film:1"): 1}),
        ("% bip unweighted\n1 1\n", 0, {("user:1", "item:1"): 1}),
        ("%%MatrixMarket matrix coordinate real general\n1 2 1\n1 1 5\n", 0, {("row:1", "column:1"): 5}),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_advice_on_a_table(tmp_path, content, choose, graph):
    (path := tmp_path / "my edges.txt").write_text(content)
    assert followed(path, choose) == graph


def test_advice_on_two_kinds_in_json_and_in_a_matrix(tmp_path):
    (path := tmp_path / "edges.jsonl").write_text('{"user_id": 1, "item_id": 1}\n')
    assert followed(path, fields={"source": "user_id", "target": "item_id"}) == {("user:1", "item:1"): 1}
    sp.save_npz(path := tmp_path / "edges.npz", sp.csr_array(np.array([[2, 0]])))
    assert followed(path) == {("row:0", "column:0"): 2}


def test_advice_on_a_matrix_without_its_banner(tmp_path):
    (path := tmp_path / "edges.mtx").write_text("14 14 5\n" + rows("{} {} {}", NUMBERED))
    assert followed(path, columns="source,target,weight") == NUMBERED


def write_node_link(graph, path):
    path.write_text(json.dumps(nx.node_link_data(graph, edges="edges" if graph.is_directed() else "links"), indent=1))


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("GraphML", nx.write_graphml, nx.DiGraph),
        ("GEXF", nx.write_gexf, nx.Graph),
        ("GML", nx.write_gml, nx.DiGraph),
        ("Pajek", nx.write_pajek, nx.Graph),
        ("node-link JSON", write_node_link, nx.DiGraph),
        ("node-link JSON", write_node_link, nx.Graph),
    ],
)
def test_other_formats_are_named_and_converted(tmp_path, name, write, kind):
    graph = kind([(*ends, {"weight": weight}) for ends, weight in EDGES.items()])
    write(graph, path := tmp_path / "graph")
    with pytest.raises(HopedError, match=f"this is {name},"):
        list(read_edges(path, Settings(columns="source,target", skip_bad_rows=True)))
    reverse = {} if graph.is_directed() else {ends[::-1]: weight for ends, weight in EDGES.items()}
    assert followed(path) == EDGES | reverse


def test_an_adjacency_list_is_known_by_its_name(tmp_path):
    nx.write_adjlist(graph := nx.circulant_graph(6, [1, 2]).to_directed(), path := tmp_path / "graph.adjlist")
    assert followed(path) == {(str(source), str(target)): 1 for source, target in graph.edges}
