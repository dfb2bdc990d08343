"""The command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hoped.commands import options as o
from hoped.errors import HopedError
from hoped_solver import ClusterError, InputError

if TYPE_CHECKING:
    from hoped.settings import Settings

app = typer.Typer(
    help="Keeps the embeddings of a changing directed graph current. Start with `hoped demo`.\n\n"
    "Each option can also be a HOPED_* variable, or a key in the TOML file given with --config.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _settings(context: typer.Context) -> Settings:
    """The command's options that are settings, over the variables and the file."""
    from hoped.settings import Settings, load_settings

    given: dict[str, Any] = {name: value for name, value in context.params.items() if name in Settings.model_fields}
    given["input"] = given.get("input") or None  # an option that may be repeated is empty when it is not given
    return load_settings(Path(config) if (config := context.params["config"]) else None, **given)


def _one(paths: list[Path]) -> Path:
    from hoped.files.parts import as_one

    return as_one(paths)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hoped {version('hoped')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


# fmt: off
@app.command()
def demo(
    context: typer.Context,
    duration: Annotated[str | None, typer.Option(metavar="DURATION", help="Stop after this long, such as 1m.")] = None,
    listen: o.Listen = None, refresh_every: o.RefreshEvery = None,
    dim: o.Dim = None, proximity: o.Proximity = None, beta: o.Beta = None, alpha: o.Alpha = None,
    trend: o.Trend = None, config: o.Config = None,
) -> None:
    """Run the whole daemon on a synthetic stream, with no broker."""
    from hoped.commands.demo import demo
    from hoped.settings import parse_duration

    demo(_settings(context), parse_duration("--duration", duration) if duration else None)


@app.command()
def run(
    context: typer.Context,
    input: o.Input = None, output: o.Output = None, state: o.State = None, backfill: o.Backfill = None,
    schema_registry: o.SchemaRegistry = None,
    columns: o.Columns = None, header: o.Header = None, separator: o.Separator = None,
    skip_bad_rows: o.SkipBadRows = None, weight_scale: o.WeightScale = None, types: o.Types = None,
    undirected: o.Undirected = None, repeats: o.Repeats = None, window: o.Window = None, half_life: o.HalfLife = None,
    dim: o.Dim = None, proximity: o.Proximity = None, beta: o.Beta = None, alpha: o.Alpha = None, tol: o.Tol = None,
    trend: o.Trend = None, rade: o.Rade = None, ambiguity: o.Ambiguity = None, cluster: o.Cluster = None,
    refresh_every: o.RefreshEvery = None, checkpoint_every: o.CheckpointEvery = None,
    memory_limit: o.MemoryLimit = None, accept_gap: o.AcceptGap = None,
    listen: o.Listen = None, auth: o.Auth = None, config: o.Config = None,
) -> None:
    """Run the daemon: edges in, vectors out."""
    settings = _settings(context)
    from hoped.commands.run import run

    run(settings)


@app.command()
def embed(
    context: typer.Context, edges: o.Edges, out: o.Out,
    columns: o.Columns = None, header: o.Header = None, separator: o.Separator = None,
    skip_bad_rows: o.SkipBadRows = None, weight_scale: o.WeightScale = None, types: o.Types = None,
    undirected: o.Undirected = None, repeats: o.Repeats = None, window: o.Window = None, half_life: o.HalfLife = None,
    dim: o.Dim = None, proximity: o.Proximity = None, beta: o.Beta = None, alpha: o.Alpha = None, tol: o.Tol = None,
    rade: o.Rade = None, ambiguity: o.Ambiguity = None, cluster: o.Cluster = None, config: o.Config = None,
) -> None:
    """Embed a file's edges: write nodes.parquet and summary.json."""
    settings = _settings(context)
    from hoped.commands.batch import embed

    embed(_one(edges), out, settings)


@app.command()
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="STATE", help="The daemon's state folder.")],
    out: o.Out, config: o.Config = None,
) -> None:
    """Write nodes.parquet and summary.json from a checkpoint, also while the daemon runs."""
    from hoped.commands.batch import export

    export(folder, out, _settings(context))


@app.command()
def send(
    context: typer.Context, edges: o.Edges,
    topic: Annotated[str, typer.Argument(metavar="kafka://HOST:PORT/TOPIC", help="Created if it is missing.")],
    rate: Annotated[float | None, typer.Option(min=0.001, help="Edges a second; by default no limit.")] = None,
    columns: o.Columns = None, header: o.Header = None, separator: o.Separator = None,
    skip_bad_rows: o.SkipBadRows = None, weight_scale: o.WeightScale = None, types: o.Types = None,
    undirected: o.Undirected = None, config: o.Config = None,
) -> None:
    """Produce a file's edges to a topic."""
    from hoped.commands.send import send
    from hoped.kafka.address import KafkaAddress

    send(_one(edges), KafkaAddress.parse(topic), _settings(context), rate)


@app.command()
def watch(
    context: typer.Context, prefix: o.Prefix,
    from_start: Annotated[bool, typer.Option("--from-start", help="Print what the topics already hold, too.")] = False,
    as_json: o.Json = False, config: o.Config = None,
) -> None:
    """Print updates as they come."""
    from hoped.commands.watch import watch
    from hoped.kafka.address import KafkaAddress

    watch(KafkaAddress.parse(prefix), _settings(context), from_start=from_start, as_json=as_json)


@app.command()
def serve(
    context: typer.Context, prefix: o.Prefix,
    listen: o.Listen = None, auth: o.Auth = None, rade: o.Rade = None, ambiguity: o.Ambiguity = None,
    trend: o.ReaderTrend = None, config: o.Config = None,
) -> None:
    """Run a read replica: the query API, fed by the output topics alone."""
    from hoped.commands.serve import serve
    from hoped.kafka.address import KafkaAddress

    serve(KafkaAddress.parse(prefix), _settings(context))


@app.command()
def evaluate(
    context: typer.Context, edges: o.Edges,
    columns: o.Columns = None, header: o.Header = None, separator: o.Separator = None,
    skip_bad_rows: o.SkipBadRows = None, weight_scale: o.WeightScale = None, types: o.Types = None,
    undirected: o.Undirected = None, repeats: o.Repeats = None, window: o.Window = None, half_life: o.HalfLife = None,
    dim: o.Dim = None, proximity: o.Proximity = None, beta: o.Beta = None, alpha: o.Alpha = None, tol: o.Tol = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the hidden edges and the sampled nodes.")] = 0,
    trend: o.Trend = None, cluster: o.Cluster = None, as_json: o.Json = False, config: o.Config = None,
) -> None:
    """Measure link prediction and recommendation on your graph, beside baselines."""
    from hoped.commands.evaluate import run

    run(_one(edges), _settings(context), as_json=as_json, seed=seed)
# fmt: on


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    logging.getLogger("hoped").setLevel(logging.INFO)
    # During an outage kafka-python repeats, many times a second, what hoped says once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    # A container's first process ignores a signal for which it has no handler. A daemon replaces this one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = 1
    try:
        app(prog_name="hoped")
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else 0
    except (HopedError, InputError, ClusterError) as error:
        print(f"hoped: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A kernel or a Kafka client on another thread cannot be interrupted, and a normal exit would wait for it.
        os._exit(status)
