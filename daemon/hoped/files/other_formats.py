"""Graph formats that hoped does not read. Each is refused by name, with a line that converts it."""

import re

from hoped.files.advice import FILE, adjacency_list, python_line
from hoped.files.text import FileFaultError, TextBlock


def _by_networkx(reading: str) -> str:
    edges = "[(s, t, e.get('weight', e.get('value', 1))) for s, t, e in g.to_directed().edges(data=True)]"
    return python_line(f"g = {reading}; edges = {edges}", ", networkx as nx")


# NetworkX needs a line for each vertex, and reads *Edges as directed once it has met *Arcs.
_PAJEK = (
    r"""awk 'function id(v) {return (v in n) ? n[v] : v} BEGIN {OFS = "\t"; print "source", "target", "weight"} """
    r"""{sub(/\r$/, "")} /^%/ || !NF {next} /^\*/ {s = tolower($1); next} """
    r"""s == "*vertices" {split($0, q, "\""); if (NF > 1) n[$1] = $2 ~ /^"/ ? q[2] : $2; next} """
    r"""s != "*arcs" && s != "*edges" {print "cannot convert " s > "/dev/stderr"; exit 1} """
    r"""{w = $3 ~ /^[-+.0-9]/ ? $3 : 1; print id($1), id($2), w; """
    r"""if (s == "*edges" && $1 != $2) print id($2), id($1), w}' """
    f"{FILE} > converted.tsv"
)
_NODE_LINK = (
    rb'\{\s*("(directed|multigraph)"\s*:\s*\w+\s*,\s*"(directed|multigraph|graph|nodes)"'
    rb'|("directed"\s*:\s*\w+\s*,\s*)?"(nodes|links|edges)"\s*:\s*\[\s*\{)'
)
_GML = rb"((Creator|Version) .*\s*)*graph\s*\["

# The name, how the file starts, and the line that converts it.
_FORMATS = [
    ("GraphML", rb"(?s:<[?!].*?)?<graphml\b", _by_networkx("nx.read_graphml(f)")),
    ("GEXF", rb"(?s:<[?!].*?)?<gexf\b", _by_networkx("nx.read_gexf(f)")),
    ("GML", _GML + rb"(?s:.*?)\bnode\s*\[[^]]*\blabel\b", _by_networkx("nx.read_gml(f)")),
    ("GML", _GML, _by_networkx("nx.read_gml(f, 'id')")),
    ("Pajek", rb"(?i:\*(network\b|vertices\s+\d))", _PAJEK),
    ("Graphviz DOT", rb'(strict +)?(di)?graph( +\w+| +"[^"]*")?\s*\{\s', _by_networkx("nx.nx_pydot.read_dot(f)")),
    (
        "node-link JSON",
        _NODE_LINK,
        _by_networkx(
            "nx.node_link_graph(d := __import__('json').load(open(f, 'rb')), True, "
            "edges='links' if 'links' in d else 'edges')"
        ),
    ),
]
_COMMENTS = re.compile(rb"\A(\s*([#%]|//).*\n)*+\s*")


def refuse_other_format(first: TextBlock, suffix: str) -> None:
    head = _COMMENTS.sub(b"", first.data[: 2**16])
    for name, start, line in _FORMATS:
        if re.match(start, head):
            raise FileFaultError("line 1", f"this is {name}, which hoped does not read. Convert it with\n  {line}")
    if suffix == ".adjlist":
        raise FileFaultError("line 1", f"this is {adjacency_list(None)}")
