"""Graph formats that hoped does not read. Each is refused by name, with a line that converts it."""

import re

from hoped.files.advice import adjacency_list, python_line
from hoped.files.text import FileFaultError, TextBlock

# The name, how the file starts, and how NetworkX reads it.
_FORMATS = [
    ("GraphML", rb"(?s:<[?!].*?)?<graphml\b", "nx.read_graphml(f)"),
    ("GEXF", rb"(?s:<[?!].*?)?<gexf\b", "nx.read_gexf(f)"),
    ("GML", rb"((Creator|Version) .*\s*)*graph\s*\[", "nx.read_gml(f, label={label!r})"),
    ("Pajek", rb"(?i:\*(network\b|vertices\s+\d))", "nx.read_pajek(f)"),
    (
        "node-link JSON",
        rb'\{\s*("(directed|multigraph)"\s*:\s*\w+\s*,\s*"(directed|multigraph|graph|nodes)"'
        rb'|("directed"\s*:\s*\w+\s*,\s*)?"(nodes|links|edges)"\s*:\s*\[\s*\{)',
        "nx.node_link_graph(d := __import__('json').load(open(f, 'rb')), True, "
        "edges='links' if 'links' in d else 'edges')",
    ),
]
_COMMENTS = re.compile(rb"(\s*([#%]|//).*\n)*+\s*")


def refuse_other_format(first: TextBlock, suffix: str) -> None:
    top = _COMMENTS.match(head := first.data[: 2**16])
    assert top
    for name, start, reading in _FORMATS:
        if re.match(start, head[top.end() :]):
            graph = reading.format(label="label" if re.search(rb"\bnode\s*\[[^]]*\blabel\b", head) else "id")
            line = python_line(f"edges = {graph}.to_directed().edges(data='weight', default=1)", ", networkx as nx")
            raise FileFaultError("line 1", f"this is {name}, which hoped does not read. Convert it with\n  {line}")
    if suffix == ".adjlist":
        raise FileFaultError("line 1", f"this is {adjacency_list(None)}")
