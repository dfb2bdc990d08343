"""The compiled loop that finds the kind in each id."""

from hoped.graph.kernels import Bytes, Int64
from hoped_solver.kernels.jit import kernel

_COLON = ord(":")


@kernel
def measure_kinds(spans: Int64, heap: Bytes, lengths: Int64) -> None:
    """Set lengths[i] to the number of bytes before the first colon of id i, if it has one."""
    for i in range(len(spans)):
        for k in range(spans[i, 1]):
            if heap[spans[i, 0] + k] == _COLON:
                lengths[i] = k
                break
