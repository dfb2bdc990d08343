"""The daemon as the HTTP API sees it. Its probes, status and metrics never wait for the engine's lock."""

import math
import time

from prometheus_client import generate_latest

from hoped.engine.reader import Reader
from hoped.model.status import InputStatus, Status
from hoped.service.daemon import Daemon
from hoped.service.refresher import doubts_about

# RaDE and ambiguity report no progress while they run.
_ANALYSIS_PATIENCE = 10


class DaemonView:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._engine = daemon.engine

    def current(self) -> Reader:
        return self._engine.reader()

    def why_not_alive(self) -> list[str]:
        daemon, limit = self._daemon, self._daemon.settings.stall_after
        return [
            f"{worker.name} has made no progress for {worker.stalled_for:.0f} s"
            for worker in (*daemon.workers, *daemon.inputs.workers)
            if worker.stalled_for > limit * (_ANALYSIS_PATIENCE if worker is daemon.refresher.analyst else 1)
        ]

    def why_not_ready(self) -> list[str]:
        daemon, engine = self._daemon, self._engine
        outbox = daemon.publisher.outbox
        reasons = (
            daemon.stopping and "stopping",
            not daemon.caught_up and "catching up with the input",
            daemon.caught_up and engine.awaits_first_refresh and "waiting for the first refresh",
            *daemon.inputs.outages,
            daemon.publisher.worker.outage,
            daemon.intake.objection,
            outbox.congested
            and daemon.publisher.may_write
            and f"input is paused until {outbox.unsent_notices:,} waiting records have been sent",
            daemon.refresher.failed.get("refresh"),
        )
        return [reason for reason in reasons if reason] + self.why_not_alive()

    def status(self) -> Status:
        daemon, graph, state = self._daemon, self._engine.size, self._engine.state
        not_ready, outbox = self.why_not_ready(), daemon.publisher.outbox
        others = daemon.refresher.failed.get("analysis"), daemon.saver.problem, *daemon.intake.fidelity.problems()
        doubts = doubts_about(state.last_refresh, daemon.settings.tol) if state.last_refresh else []
        return Status.of(
            state.last_refresh,
            nodes=graph.nodes,
            edges=graph.edges,
            pending_events=state.events - state.refreshed_events,
            version=state.version,
            epoch=state.epoch,
            dim=daemon.settings.dim,
            proximity=self._engine.settings.proximity,
            trend=daemon.settings.trend or None,
            next_edges=daemon.intake.quality.latest,
            refresh_failed=bool(daemon.refresher.failed),
            events=state.events,
            rejected=state.rejected,
            input_lag=daemon.inputs.lag,
            inputs=[
                InputStatus(one.name, own.events, own.rejected, one.lag, own.offsets, one.up)
                for one in daemon.inputs.each
                for own in [state.by_input[one.number]]
            ],
            offsets=state.offsets,
            publish_backlog=self._engine.analysis_pending + outbox.backlog,
            update_latency_seconds=outbox.latency.latest,
            ready=not not_ready,
            problems=not_ready + doubts + [problem for problem in others if problem],
        )

    def metrics(self) -> bytes:
        daemon, metrics, status = self._daemon, self._daemon.metrics, self.status()
        last, pending_since = self._engine.state.last_refresh, self._engine.pending_since
        readings = {
            metrics.alive: not self.why_not_alive(),
            metrics.ready: status.ready,
            metrics.memory: daemon.intake.memory.resident,
            metrics.memory_needed: daemon.intake.memory.needed(self._engine.size),
            metrics.memory_limit: daemon.intake.memory.limit,
            metrics.unplaced_changes: daemon.intake.fidelity.unplaced_changes,
            metrics.input_lag: status.input_lag,
            metrics.input_up: not daemon.inputs.outages,
            metrics.input_paused: daemon.intake.objection is not None,
            metrics.heartbeat: time.time() - daemon.ingest.stalled_for,
            metrics.nodes: status.nodes,
            metrics.edges: status.edges,
            metrics.pending: status.pending_events,
            metrics.pending_age: time.monotonic() - pending_since if pending_since else 0,
            metrics.refresh_failing: status.refresh_failed,
            metrics.refresh_interval: daemon.settings.refresh_every,
            metrics.version: status.version,
            metrics.epoch: status.epoch,
            metrics.backlog: status.publish_backlog,
            metrics.output_up: daemon.publisher.worker.outage is None,
            metrics.checkpoint_age: daemon.saver.age,
            metrics.checkpoint_interval: daemon.settings.checkpoint_every,
            metrics.checkpoint_failing: daemon.saver.problem is not None,
        }
        readings |= {metrics.lag_by_input.labels(one.name): one.lag for one in status.inputs}
        if last:
            readings |= {
                metrics.refreshed_at: last.time,
                metrics.error: math.nan if last.approximation_error is None else last.approximation_error,
                metrics.residual: last.residual,
                metrics.converged: last.converged,
                metrics.steps: last.steps,
                metrics.drift: last.drift,
            }
            for rank in sorted({last.dim, *(2**power for power in range(last.dim.bit_length()))}):
                readings[metrics.singular_value.labels(str(rank))] = last.singular_values[rank - 1]
        for gauge, reading in readings.items():
            gauge.set(reading)
        return generate_latest(metrics.registry)
