"""Connected components, by union and find."""

from typing import Any

from hoped_solver.kernels.jit import kernel


@kernel
def _root(parents: Any, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def join_edges(indptr: Any, indices: Any, weights: Any, sources: Any, targets: Any, parents: Any) -> None:
    """For each edge i → j of nonzero weight, join sources[i] and targets[j], unless one of them is -1.

    Afterwards each entry of `parents` is the smallest member of its component.
    """
    for i in range(len(indptr) - 1):
        if sources[i] >= 0:
            own = _root(parents, int(sources[i]))
            for edge in range(indptr[i], indptr[i + 1]):
                target = targets[indices[edge]]
                if weights[edge] != 0 and target >= 0:
                    other = _root(parents, int(target))
                    if other != own:
                        parents[max(own, other)] = min(own, other)
                        own = min(own, other)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
