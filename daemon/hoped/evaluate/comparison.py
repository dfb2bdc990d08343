"""Other proximities, dimensions and trends on one split, and the settings that come out best."""

from collections.abc import Callable
from typing import NamedTuple

from hoped.engine.refresh import refuse_zero
from hoped.evaluate.advice import best_or, clearly_better, least_dim
from hoped.evaluate.ranking import Scorer, average_precisions, baselines, inner_products, mean, recommended_hits
from hoped.evaluate.report import RECENT_POPULARITY, Advice, Alternative, TrendRanking
from hoped.evaluate.splits import Split, TimeSplit
from hoped.evaluate.trends import as_duration, half_lives_to_try, next_edge_ranks
from hoped.progress import Update
from hoped.settings import Settings
from hoped_solver import Embedding, InputError, Proximity
from hoped_solver.arrays import Floats, Rows
from hoped_solver.proximity import CATALOG, proximity_named


class Comparison(NamedTuple):
    map_by_dim: list[float]  # of the settings' own proximity
    proximities: list[Alternative]
    trends: list[TrendRanking]
    advice: Advice


def compare(
    settings: Settings,
    task: tuple[Split, Rows],
    widest: Embedding,
    dims: list[int],
    embed: Callable[[Proximity, int], Embedding],
    update: Update,
) -> Comparison:
    """`widest` is the seen graph's embedding under `settings` at the last of `dims`, and `embed` gives it others."""
    split, sources = task

    def precisions(scorer: Scorer) -> Floats:
        return average_precisions(recommended_hits(scorer, sources, split.hidden, split.seen, 10), 10)

    def by_dim(embedding: Embedding) -> dict[int, Floats]:
        return {dim: precisions(inner_products(*embedding.leading(dim), split.targets)) for dim in dims}

    own = figures = by_dim(widest)
    found, problems = {settings.proximity: own[settings.dim]}, {}
    for place, name in enumerate(name for name in CATALOG if name != settings.proximity):
        update(f"Trying {name}", 0.6 + 0.3 * place / len(CATALOG))
        try:
            refuse_zero(other := embed(proximity_named(name), settings.dim), name)
            found[name] = precisions(inner_products(other.source, other.target, split.targets))
        except InputError as error:
            problems[name] = str(error)
    proximities = [
        Alternative(name, mean(found[name]) if name in found else None, problems.get(name)) for name in CATALOG
    ]

    update("Choosing the settings", 0.9)
    if (name := best_or(settings.proximity, found)) != settings.proximity:
        widest = embed(proximity_named(name), dims[-1])
        figures = by_dim(widest)
    dim = least_dim(settings.dim, figures)
    trends, trend, is_behind = _trends(inner_products(*widest.leading(dim), split.targets), split, settings)
    behind = [
        rival
        for rival, scorer in baselines(split.seen, split.targets).items()
        if clearly_better(precisions(scorer), figures[dim])
    ]
    if is_behind:
        behind.append(RECENT_POPULARITY)
    advice = Advice(name, dim, trend, _options(settings, name, dim, trend), behind)
    return Comparison([mean(own[dim]) for dim in dims], proximities, trends, advice)


def _options(settings: Settings, proximity: str, dim: int, trend: float | None) -> str:
    """With the types and the direction, since a command may refuse the file or the proximity without them."""
    parameter = CATALOG[proximity].parameter if proximity == settings.proximity else None
    options = (
        settings.types and f"--types {settings.types}",
        settings.undirected and "--undirected",
        f"--proximity {proximity}",
        parameter and getattr(settings, parameter) and f"--{parameter} {getattr(settings, parameter)}",
        f"--dim {dim}",
        trend and f"--trend {as_duration(trend)}",
    )
    return " ".join(option for option in options if option)


def _trends(scorer: Scorer, split: Split, settings: Settings) -> tuple[list[TrendRanking], float | None, bool]:
    """The table, the half-life to use, and whether recent popularity clearly beats it."""
    if not isinstance(split, TimeSplit):
        return [], settings.trend or None, False
    half_lives = half_lives_to_try(split, settings.trend)
    ranks = next_edge_ranks(scorer, split, half_lives, settings.undirected)
    rows = map(TrendRanking, half_lives, map(mean, ranks.with_trend), map(mean, ranks.recent_popularity), strict=True)
    figures: dict[float | None, Floats] = {None: ranks.plain, **dict(zip(half_lives, ranks.with_trend, strict=True))}
    own = settings.trend or None
    advised = best_or(own if mean(figures[own]) >= mean(ranks.plain) else None, figures)
    is_behind = any(clearly_better(rival, figures[advised]) for rival in ranks.recent_popularity)
    return [TrendRanking(None, mean(ranks.plain), None), *rows], advised, is_behind
