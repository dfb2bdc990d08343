"""The decorators that compile kernels. Every kernel releases the GIL and is cached on disk."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with exact floating-point rules."""
    return cast(Function, njit(nogil=True, cache=True, error_model="numpy")(function))


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with sums free to be reordered, so that they vectorise. NaN and infinity still propagate."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    return cast(Function, njit(nogil=True, cache=True, error_model="numpy", fastmath=flags)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into each kernel that calls it, so that constant arguments shape its loops."""
    return cast(Function, njit(inline="always")(function))
