"""`hoped evaluate`."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from hoped.evaluate.evaluation import evaluate
from hoped.evaluate.report import RECENT_POPULARITY, ByMethod, Report
from hoped.evaluate.trends import as_duration
from hoped.ingest import dates
from hoped.progress import activity
from hoped.settings import Settings

_LABELS = {
    "hope": "HOPE",
    "popularity": "Popularity",
    "common-neighbors": "Common neighbours",
    "adamic-adar": "Adamic-Adar",
}


def run(path: Path, settings: Settings, *, as_json: bool, seed: int = 0) -> None:
    with activity(f"Reading {path}") as update:
        report = evaluate(path, settings, seed=seed, update=update)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        _print(report, Console(markup=False, highlight=False))


def _print(report: Report, console: Console) -> None:
    beta = "" if report.beta is None else f", beta {report.beta:.4g}"
    console.print(f"{report.nodes:,} nodes, {report.edges:,} edges; {report.proximity}{beta}, dim {report.dim}")
    if report.split_time is None:
        console.print(
            f"Split at random, since {report.split_reason}: {report.hidden_share:.0%} of the edges are hidden."
        )
    else:
        console.print(
            f"Split by time: the {report.hidden_share:.0%} of the edges that first appear from "
            f"{_date(report.split_time)} on are hidden. "
            f"{report.unscored_edges:,} of them reach a new node, and are not scored."
        )
    if report.target_type:
        console.print(
            f"Only nodes of the type {report.target_type} are ranked. "
            "Common neighbours and Adamic-Adar count paths of three edges."
        )
    if not report.converged:
        console.print("A solve did not reach its tolerance, so HOPE's figures are approximate.")

    known, hidden, each = report.reconstruction, report.link_prediction, report.recommendation
    for title, task, figures in (
        ("Reconstruction: precision among the top k pairs", known, {"P": known.precision}),
        ("Link prediction: precision among the top k new pairs", hidden, {"P": hidden.precision}),
        ("Recommendation: each source's top k new targets", each, {"MAP": each.map, "Recall": each.recall}),
    ):
        console.print(f"\n{title}", style="bold")
        console.print(f"{task.sources:,} sources, {task.relevant:,} edges to find")
        if task.relevant:
            console.print(_by_method(figures))

    console.print("\nBy dimension", style="bold")
    table = _table("dim", "Approximation error", "RMSE", "MAP@10")
    for row in report.dimensions:
        cells = str(row.dim), f"{row.approximation_error:.4f}", f"{row.rmse:.3g}", f"{row.map_at_10:.4f}"
        table.add_row(*cells, style="bold" if row.dim == report.dim else None)
    console.print(table)
    _print_comparison(report, console)


def _print_comparison(report: Report, console: Console) -> None:
    console.print(f"\nBy proximity, at dim {report.dim}", style="bold")
    table, advice = _table("", "MAP@10"), report.advice
    for other in report.proximities:
        figure = "-" if other.map_at_10 is None else f"{other.map_at_10:.4f}"
        table.add_row(other.proximity, figure, style="bold" if other.proximity == report.proximity else None)
    console.print(table)
    for problem in filter(None, (other.problem for other in report.proximities)):
        console.print(problem)
    if report.trends:
        console.print(f"\nBy --trend, for {advice.proximity} at dim {advice.dim}", style="bold")
        console.print("The mean reciprocal rank of the next new edge")
        table = _table("Half-life", "HOPE", "Recent popularity")
        for row in report.trends:
            rival = "" if row.recent_popularity is None else f"{row.recent_popularity:.4f}"
            table.add_row(as_duration(row.half_life) if row.half_life else "none", f"{row.vectors:.4f}", rival)
        console.print(table)
    if rivals := ", ".join(label for name, label in _LABELS.items() if name in advice.behind):
        console.print(f"\nBy MAP@10, and without a trend, these baselines beat even the best settings: {rivals}.")
    if RECENT_POPULARITY in advice.behind:
        console.print("\nOn the next new edge, recent popularity beats even the best settings.")
    if advice.trend:
        console.print("\n--trend is for `hoped run`. It changes no vector, so leave it out of `hoped embed`.")
    console.print(f"\nSettings to use: {advice.options}", style="bold", soft_wrap=True)


def _date(seconds: float) -> str:
    """A small number may be a count or a date like 20240131, so it is shown as it came."""
    if seconds < dates.SMALL:
        return f"time {seconds:.15g}"
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _by_method(figures: dict[str, ByMethod]) -> Table:
    table = _table("", *(f"{name}@{k}" for name, by_method in figures.items() for k in by_method["hope"]))
    for method, label in _LABELS.items():
        table.add_row(
            label, *(f"{value:.4f}" for by_method in figures.values() for value in by_method[method].values())
        )
    return table


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in others:
        table.add_column(name, justify="right")
    return table
