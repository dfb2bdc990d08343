"""HOPE's proximities, each S = Mg⁻¹ Ml (Ou, Cui, Pei, Zhang and Zhu, KDD 2016).

A proximity is one module with a subclass of `Proximity`, and one entry in `CATALOG`. The modules load numba, so they
are imported on first use, and a program can read the catalog without that wait.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hoped_solver.proximity.base import Proximity


class Entry(NamedTuple):
    module: str
    class_name: str
    parameter: str | None = None


CATALOG = {
    "balanced-katz": Entry("balanced_katz", "BalancedKatz"),
    "katz": Entry("katz", "Katz", "beta"),
    "rooted-pagerank": Entry("rooted_pagerank", "RootedPageRank", "alpha"),
    "common-neighbors": Entry("common_neighbors", "CommonNeighbors"),
    "adamic-adar": Entry("adamic_adar", "AdamicAdar"),
}


def proximity_named(name: str, **parameters: float | None) -> Proximity:
    """A parameter that is None keeps its default."""
    given = {key: value for key, value in parameters.items() if value is not None}
    proximity: Proximity = __getattr__(CATALOG[name].class_name)(**given)
    return proximity


def __getattr__(name: str) -> Any:
    for entry in (*CATALOG.values(), Entry("base", "Proximity")):
        if entry.class_name == name:
            return getattr(import_module(f"{__name__}.{entry.module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
