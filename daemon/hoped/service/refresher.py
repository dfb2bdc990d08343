"""The threads that refresh the embedding, and analyse it afterwards."""

import logging
import time
from collections.abc import Callable

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.metrics import Metrics
from hoped.model.records import RefreshRecord, error_text
from hoped.model.retry import StoppedError
from hoped.service.intake import Intake
from hoped.service.memory import MemoryLimitError, return_freed_memory
from hoped.service.saver import Saver
from hoped.service.worker import Worker
from hoped_solver import ClusterError, InputError
from hoped_solver.spaces.precision import before_float64

log = logging.getLogger(__name__)

_SHORTEST_REST = 1.0
_WITHOUT_NODE_IDS = InputError, ClusterError, MemoryLimitError


class Refresher:
    """A failure keeps the last good result, is reported in `failed`, and is tried again at the next tick."""

    def __init__(
        self, engine: Engine, intake: Intake, saver: Saver, metrics: Metrics, on_crash: Callable[[BaseException], None]
    ) -> None:
        self._engine, self._intake, self._saver, self._metrics = engine, intake, saver, metrics
        self.worker = Worker("refreshing", self._refresh, on_crash, background=True)
        self.analyst = Worker("analysing", lambda: self._attempt("analysis", engine.analyse), on_crash, background=True)
        self.failed: dict[str, str] = {}  # by stage; the texts hold no node ids
        self._rested_at = 0.0

    def hurry_if_wanted(self) -> None:
        """Refresh ahead of the tick, but never for more than half of the time, nor while input waits."""
        wanted = self._engine.refresh_wanted and "refresh" not in self.failed and self.worker.idle
        if wanted and not self._intake.inputs.readable and time.monotonic() > self._rested_at:
            self.worker.wake()

    def _refresh(self) -> None:
        started, engine = time.monotonic(), self._engine
        version, epoch = engine.state.version, engine.state.epoch
        engine.expire(self._intake.active_partitions())
        self._attempt("refresh", self._solve)
        if engine.state.version != version and (record := engine.state.last_refresh):
            self._rested_at = time.monotonic() + max(_SHORTEST_REST, time.monotonic() - started)
            _log(record, engine.settings.tol)
            if not record.warm or record.epoch != epoch:  # new coordinates, which nothing on disk could continue
                self._saver.worker.wake()
        self.analyst.wake()

    def _solve(self) -> None:
        engine, memory = self._engine, self._intake.memory
        graph, version, used_float64 = engine.size, engine.state.version, False

        def admit_float64() -> None:
            nonlocal used_float64
            used_float64 = True
            memory.admit_float64(graph)

        with before_float64(admit_float64):
            engine.refresh(lambda _step, _residual: self.worker.beat(), self._saver.folder.begin_version, memory.admit)
        if engine.state.version != version:
            memory.wants_float64 = used_float64

    def _attempt(self, stage: str, work: Callable[[], object]) -> None:
        try:
            work()
        except StoppedError:
            raise
        except Exception as error:
            expected = isinstance(error, (HopedError, InputError, ClusterError))
            log.error("the %s failed, and the last good one is kept: %s", stage, error, exc_info=not expected)
            reason = str(error) if isinstance(error, _WITHOUT_NODE_IDS) else "the log says why"
            self.failed[stage] = f"the last {stage} failed: {reason}"
            self._metrics.refresh_failures.inc()
        else:
            self.failed.pop(stage, None)
        return_freed_memory()


def doubts_about(record: RefreshRecord, tol: float) -> list[str]:
    """What the solver could not show of a refresh. Its vectors are used all the same."""
    doubts = []
    if not record.converged:
        cause = "is above tol" if record.residual > tol else "is within tol, but larger directions may be missing"
        doubts.append(f"the last solve has NOT converged: its residual of {record.residual:.1e} {cause}")
    if record.approximation_error is None:
        doubts.append("the approximation error is unknown, since beta or alpha is too near its limit to estimate it")
    return doubts


def _log(record: RefreshRecord, tol: float) -> None:
    doubts = doubts_about(record, tol)
    log.log(
        logging.WARNING if doubts else logging.INFO,
        f"version {record.version}: {record.nodes:,} nodes, {record.edges:,} edges, {record.steps} steps in "
        f"{record.seconds:.2f} s, error {error_text(record.approximation_error)}, drift {record.drift:.1%}"
        + "".join(f"; {doubt}" for doubt in doubts),
    )
