"""The choice between float32 and float64, and the BLAS setting for the solver's small matrices."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hoped_solver.arrays import Array

SINGLE_PRECISION_TOL = 2e-5
SINGLE_PRECISION_SPREAD = 2e3
"""Past this σ₁/σ_K, rounding in float32 hides the last triplets."""
SINGLE_PRECISION_RANGE = (1e-12, 1e24)
"""Where θ₁ must lie for the squares of all products to fit."""

_FLOAT64_CHECK: ContextVar[Callable[[], None] | None] = ContextVar("float64_check", default=None)


class PrecisionError(ArithmeticError):
    """The solve cannot be finished in its floating-point type."""


@contextmanager
def before_float64(check: Callable[[], None]) -> Iterator[None]:
    """Within this, a solve or an error estimate calls `check` before it takes the memory for float64. It may raise."""
    with _FLOAT64_CHECK.set(check):
        yield


def checked_float64() -> type[np.float64]:
    if check := _FLOAT64_CHECK.get():
        check()
    return np.float64


def precisions(tol: float, singular_values: Array | None) -> Iterator[type[np.floating[Any]]]:
    """The types to try in turn, given the singular values of a similar graph if there are any."""
    spread = singular_values is not None and singular_values[0] > SINGLE_PRECISION_SPREAD * singular_values[-1] > 0
    if not spread and tol >= SINGLE_PRECISION_TOL:
        yield np.float32
    yield checked_float64()


def fits_single_precision(theta: Array) -> bool:
    low, high = SINGLE_PRECISION_RANGE
    return bool(low < theta[0] < min(high, SINGLE_PRECISION_SPREAD**2 * theta[-1]))


class _OneBlasThread:
    """The limit is one for the whole process, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas().limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def one_blas_thread() -> AbstractContextManager[None]:
    """Idle BLAS threads would spin on the cores that the kernels need."""
    return _ONE_BLAS_THREAD


@cache
def _blas() -> Any:
    return ThreadpoolController()
