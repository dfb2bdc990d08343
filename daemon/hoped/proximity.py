"""From settings to the solver's proximity."""

from hoped.settings import Settings
from hoped_solver import AdamicAdar, CommonNeighbors, Katz, Proximity, RootedPageRank


def proximity_of(settings: Settings) -> Proximity:
    match settings.proximity:
        case "katz":
            return Katz(beta=settings.beta)
        case "rooted-pagerank":
            return RootedPageRank() if settings.alpha is None else RootedPageRank(alpha=settings.alpha)
        case "common-neighbors":
            return CommonNeighbors()
        case "adamic-adar":
            return AdamicAdar()
