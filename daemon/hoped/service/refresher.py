"""The threads that refresh the embedding, and analyse it afterwards."""

import logging
import time
from collections.abc import Callable

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.metrics import Metrics
from hoped.model.retry import StoppedError
from hoped.service.intake import Intake
from hoped.service.memory import return_freed_memory
from hoped.service.saver import Saver
from hoped.service.worker import Worker
from hoped_solver import ClusterError, InputError

log = logging.getLogger(__name__)

_SHORTEST_REST = 1.0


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
        if wanted and not self._intake.lag and time.monotonic() > self._rested_at:
            self.worker.wake()

    def _refresh(self) -> None:
        started, engine = time.monotonic(), self._engine
        version = engine.state.version
        engine.expire(self._intake.active_partitions())
        announce = self._saver.folder.begin_version
        self._attempt("refresh", lambda: engine.refresh(lambda _step, _residual: self.worker.beat(), announce))
        if engine.state.version != version and (record := engine.state.last_refresh):
            self._rested_at = time.monotonic() + max(_SHORTEST_REST, time.monotonic() - started)
            log.log(
                logging.INFO if record.converged else logging.WARNING,
                f"version {record.version}: {record.nodes:,} nodes, {record.edges:,} edges, {record.steps} steps in "
                f"{record.seconds:.2f} s, error {record.approximation_error:.3f}, drift {record.drift:.1%}"
                + ("" if record.converged else f", NOT converged (residual {record.residual:.1e})"),
            )
            if not record.warm:  # new coordinates, which nothing on disk could continue
                self._saver.worker.wake()
        self.analyst.wake()

    def _attempt(self, stage: str, work: Callable[[], object]) -> None:
        try:
            work()
        except StoppedError:
            raise
        except Exception as error:
            expected = isinstance(error, (HopedError, InputError, ClusterError))
            log.error("the %s failed, and the last good one is kept: %s", stage, error, exc_info=not expected)
            reason = str(error) if isinstance(error, (InputError, ClusterError)) else "the log says why"
            self.failed[stage] = f"the last {stage} failed: {reason}"
            self._metrics.refresh_failures.inc()
        else:
            self.failed.pop(stage, None)
        return_freed_memory()
