"""What to tell the user of a table that its header and the options leave open. Nothing here decides how it is read."""

import shlex

from hoped.files.first_row import NUMBER
from hoped.ingest.values import shown

FILE = "\0"  # stands for the file's name in a line to run
SKIPPING = "to leave such rows out and count them, give --skip-bad-rows"


def python_line(code: str, imports: str = "") -> str:
    """A command that converts the file. `code` reads the path `f`, and sets `edges` to triples."""
    return (
        f'python -c "import csv, sys{imports}; f = sys.argv[1]; {code}; '
        f"csv.writer(sys.stdout).writerows([('source', 'target', 'weight'), *edges])\" {FILE} > converted.csv"
    )


def adjacency_list(separator: str | None) -> str:
    option = f"-F {shlex.quote(separator)} " if separator else ""
    program = (
        'BEGIN {print "source\\ttarget"} '
        '/ \\{/ {print "this is a multiline adjacency list: use NetworkX" > "/dev/stderr"; exit 1} '
        '!/^[#%]/ {sub(/:$/, "", $1); for (i = 2; i <= NF; i++) if ($i != "") print $1 "\\t" $i}'
    )
    line = f"awk {option}'{program}' {FILE} > converted.tsv"
    return f"an adjacency list, which hoped does not read. Convert it with\n  {line}"


def refuse_matrix(rows: list[list[str]], separator: str | None) -> None:
    """Raises ValueError if the names of the columns are those of the rows."""
    labels = [row[0] for row in rows[1:]]
    if len(labels) > 2 and rows[0][-len(labels) :] == labels and all(map(NUMBER.fullmatch, filter(None, rows[1][1:]))):
        code = (
            f"top, *rows = filter(None, csv.reader(open(f, encoding='utf-8-sig'), delimiter={separator or ' '!r})); "
            "edges = [(r[0], t, w) for r in rows for t, w in zip(top[-len(rows):], r[1:]) if float(w or 0)]"
        )
        raise ValueError(
            f"this is an adjacency matrix, which hoped does not read. Convert it with\n  {python_line(code)}"
        )


def ask_for_columns(rows: list[list[str]], width: int, separator: str | None) -> str:
    """Each place that the ends may have, with the edge that it gives, and the likeliest first."""
    first, full = rows[0], [row for row in rows if len(row) >= width]
    column = [[row[index] for row in full] for index in range(3)]
    places = {"source,target": (0, 1), "source,skip,target": (0, 2), "skip,source,target": (1, 2)}
    likeliest, middle = "source,target", set(column[1])
    if len(full) > 2 and column[0] == [str(row) for row in range(len(full))]:
        likeliest = "skip,source,target"
    elif not NUMBER.match(first[2]) and len(middle) <= len(set(column[2])) and middle.isdisjoint(column[0]):
        likeliest = "source,skip,target"
    ways = []
    for start in dict.fromkeys([likeliest, *places]):
        source, target = places[start]
        further = [cell for cell in first[target + 1 : min(width, target + 3)] if cell[:2].strip("-+.")[:1].isdigit()]
        tails = [",weight,time", ",weight", ",time", ",skip"][2 - len(further) :] if further else [""]
        options = " or ".join(f"--columns {start}{tail}" for tail in tails)
        ways.append(f"  {options}, for an edge from {shown(first[source])} to {shown(first[target])}")
    if len({len(row) for row in rows}) > 1:
        return f"the rows differ in length, so this may be {adjacency_list(separator)}\nOr else, give\n" + "\n".join(
            ways
        )
    if len(rows) == width and all(row[index].strip("0.e+") == "" for index, row in enumerate(rows)):
        code = f"m = np.loadtxt(f, delimiter={separator!r}); edges = zip(*m.nonzero(), m[m != 0])"
        line = python_line(code, ", numpy as np")
        return f"this may be an adjacency matrix. Convert it with\n  {line}\nOr else, give\n{ways[0]}"
    return (
        f"{width} columns have no header; say what each holds:\n" + "\n".join(ways) + "\n"
        "Add --types user,item if the two ends are different kinds of things"
    )
