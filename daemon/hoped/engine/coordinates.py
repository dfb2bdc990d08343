"""Whether a refresh has kept the coordinates, can get them back, or must start an epoch.

Rotating each version onto the one before fails when that one has little to say: it was empty, or zero, or of other
nodes. So the landmarks from before each abrupt change are kept, for the graph to return to.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hoped.engine.landmarks import Fit, Landmarks
from hoped.graph.kernels import Words
from hoped_solver import Embedding

_SMOOTH = 0.9  # a version that is less like the one before is an abrupt change
_CLEARLY_BETTER = 0.05
_LEAST_COSINE, _LEAST_CARRIED = 0.4, 0.1
_LEAST_KEPT = 0.5  # of the earlier vectors, for a change to count as growth
_MOST_EARLIER = 8
_SAVED_AS = "landmarks/{}/"


@dataclass(frozen=True)
class Coordinates:
    """What is known of the present epoch's."""

    latest: Landmarks | None = None  # of the vectors that readers hold; None before the first
    earlier: tuple[Landmarks, ...] = ()  # from before abrupt changes, oldest first

    def follow(
        self, embedding: Embedding, keys: Words, version: int, grew: bool
    ) -> tuple[Embedding, Coordinates, bool]:
        """Take `version`, which is aligned to the latest. Returns it as it is to be used, and if the epoch goes on.

        `grew` says that it has many more edges than the latest.
        """
        new, latest = Landmarks.of_embedding(embedding, keys), self.latest
        if latest is None:
            return embedding, Coordinates(new), True
        fit = latest.fit(embedding, keys)
        if (likeness := _likeness(fit, latest, new)) >= _SMOOTH:
            return embedding, replace(self, latest=new), True
        best = None
        for marks in self.earlier:
            other = marks.fit(embedding, keys, rotated=True)
            if other.cosine >= _LEAST_COSINE and _likeness(other, marks, new) > likeness + _CLEARLY_BETTER:
                best, fit, likeness = marks, other, _likeness(other, marks, new)
        if best:
            embedding = best.rotate(embedding, keys)
            new = Landmarks.of_embedding(embedding, keys)
        known = (*self.earlier, latest)
        most_nodes = max(marks.nodes for marks in known)
        # A graph that grows in one leap ends where it would have drifted to in many steps.
        if grew and latest.nodes == most_nodes and fit.kept > _LEAST_KEPT:
            goes_on = True
        # New nodes need no coordinates carried over, but those that an earlier version had room for do.
        elif needed := min(new.covered, most_nodes):
            goes_on = fit.cosine >= _LEAST_COSINE and fit.carried >= _LEAST_CARRIED * needed
        else:  # only a first version that was empty proves that readers never had vectors
            goes_on = not new.covered or version <= 2
        earlier = tuple(marks for marks in known if marks.covered)[-_MOST_EARLIER:] if goes_on else ()
        return embedding, Coordinates(new, earlier), goes_on

    def overtaken_by(self, published: Landmarks, nodes: int) -> Coordinates:
        """The output is ahead of the state, and holds so many `nodes`. `published` are drawn from some of them."""
        latest = published.scaled(nodes / published.nodes) if published.nodes else published
        return replace(self, latest=replace(latest, nodes=max(nodes, self.latest.nodes if self.latest else 0)))

    def to_arrays(self, erased: Words) -> dict[str, np.ndarray]:
        """The latest are left out, since the saved embedding gives them."""
        return {
            _SAVED_AS.format(index) + name: array
            for index, marks in enumerate(self.earlier)
            for name, array in marks.without(erased).to_arrays().items()
        }

    @classmethod
    def restored(cls, embedding: Embedding, keys: Words, arrays: Mapping[str, np.ndarray]) -> Coordinates:
        groups = (
            {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            for prefix in map(_SAVED_AS.format, range(_MOST_EARLIER))
        )
        return cls(Landmarks.of_embedding(embedding, keys), tuple(map(Landmarks.from_arrays, filter(None, groups))))


def _likeness(fit: Fit, old: Landmarks, new: Landmarks) -> float:
    """1 if the same nodes have vectors, and those point the same way."""
    return fit.carried / max(old.covered, new.covered, 1)
