"""The options that several commands share. Each defaults to None, which leaves the value to `hoped.settings`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hoped_solver.proximity import CATALOG


def _value(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def _flag(name: str, text: str) -> Any:
    return Option(name, help=text, show_default=False)


Edges = Annotated[
    list[Path],
    Argument(
        metavar="EDGES...",
        help="CSV, TSV, SNAP, KONECT, JSON, Parquet, Matrix Market or .npz: files, a folder, a pattern, or - for "
        "standard input.",
    ),
]
Prefix = Annotated[str, Argument(metavar="kafka://HOST:PORT/PREFIX", help="The daemon's output.")]
Out = Annotated[Path, _value("DIR", "The folder for nodes.parquet and summary.json.")]
Json = Annotated[bool, _flag("--json", "Print JSON.")]
Config = Annotated[Path | None, _value("FILE", "A TOML file of settings.")]

Input = Annotated[
    list[str] | None,
    _value("SOURCE", "kafka://HOST:PORT/TOPIC, or a file; a .jsonl file is followed. Give it once for each input."),
]
SchemaRegistry = Annotated[str | None, _value("URL", "Read Avro records, with the schemas of this registry.")]
Output = Annotated[str | None, _value("SINK", "kafka://HOST:PORT/PREFIX, or a .jsonl file.")]
State = Annotated[Path | None, _value("DIR", "The folder for checkpoints.")]
Backfill = Annotated[Path | None, _value("EDGES", "A file, folder or pattern to load once, before the input.")]
AcceptGap = Annotated[bool | None, _flag("--accept-gap", "Go on although input events are lost.")]

Columns = Annotated[
    str | None, _value("NAMES", "A file's columns, such as source,target,weight,time; skip ignores one.")
]
Header = Annotated[bool | None, _flag("--header/--no-header", "Whether a file's first row is a header, if in doubt.")]
Separator = Annotated[str | None, _value("SIGN", "What separates a file's columns, such as ';', '::', tab or space.")]
SkipBadRows = Annotated[bool | None, _flag("--skip-bad-rows", "Leave out a file's unusable rows, and count them.")]
WeightScale = Annotated[float | None, _value("X", "Multiply each weight by this, such as 1e-18 for wei.")]

Types = Annotated[
    str | None, _value("KINDS", "The kinds of source and target, such as user,item. Ids become user:7 and item:7.")
]
Undirected = Annotated[bool | None, _flag("--undirected", "Each edge goes both ways.")]
Repeats = Annotated[str | None, _value("set|sum", "What a repeated edge does to its weight. Default: set.")]
Window = Annotated[str | None, _value("DURATION", "Keep only edges this recent by event time, such as 30d.")]
HalfLife = Annotated[str | None, _value("DURATION", "Halve weights at this pace of event time, such as 7d.")]

Dim = Annotated[int | None, _value("N", "Coordinates for each of source and target. Default: 64.")]
Proximity = Annotated[str | None, _value("NAME", f"One of {', '.join(CATALOG)}. Default: balanced-katz.")]
Beta = Annotated[float | None, _value("X", "Katz's decay, which by default follows the graph. It selects katz.")]
Alpha = Annotated[float | None, _value("X", "Rooted PageRank's chance to walk on. Default: 0.5.")]
Tol = Annotated[float | None, _value("X", "The solver's relative residual. Default: 0.001.")]
Trend = Annotated[
    str | None, _value("DURATION", "Favour targets with recent in-edges, which count half after this long.")
]
ReaderTrend = Annotated[
    str | None, _value("DURATION|off", "Insist on this trend, or rank without one. Default: the daemon's.")
]
Rade = Annotated[bool | None, _flag("--rade/--no-rade", "RaDE vectors and representatives. Default: on.")]
Ambiguity = Annotated[bool | None, _flag("--ambiguity/--no-ambiguity", "Ambiguous-node scores. Default: on.")]
Cluster = Annotated[str | None, _value("ADDRESS", "Solve on the Dask cluster of this scheduler.")]

RefreshEvery = Annotated[str | None, _value("DURATION", "The time between refreshes. Default: 30s.")]
CheckpointEvery = Annotated[str | None, _value("DURATION", "The time between checkpoints. Default: 5m.")]
MemoryLimit = Annotated[
    str | None, _value("SIZE", "Pause input near this much memory. Default: the container's limit.")
]
Listen = Annotated[str | None, _value("HOST:PORT", "Where HTTP is served. Default: 127.0.0.1:8080.")]
Auth = Annotated[bool | None, _flag("--auth/--no-auth", "Off loopback, ask for the token in HOPED_TOKEN. Default: on.")]
