"""What the daemon says about itself: probes, status and metrics. Nothing here waits for the engine's lock."""

import time

from prometheus_client import generate_latest

from hoped.serve.view import Status
from hoped.service.daemon import Daemon

# RaDE and ambiguity report no progress while they run.
_ANALYSIS_PATIENCE = 10


class Health:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._engine = daemon.engine

    def why_not_alive(self) -> list[str]:
        daemon, limit = self._daemon, self._daemon.settings.stall_after
        return [
            f"{worker.name} has made no progress for {worker.stalled_for:.0f} s"
            for worker in daemon.workers
            if worker.stalled_for > limit * (_ANALYSIS_PATIENCE if worker is daemon.refresher.analyst else 1)
        ]

    def why_not_ready(self) -> list[str]:
        daemon, engine = self._daemon, self._engine
        awaits_vectors = engine.live is None and (engine.state.stale or engine.embedding is not None)
        reasons = (
            daemon.stopping.is_set() and "stopping",
            not daemon.intake.caught_up and "catching up with the input",
            daemon.intake.caught_up and awaits_vectors and "waiting for the first refresh",
            daemon.ingest.outage,
            daemon.publisher.worker.outage,
            daemon.intake.objection,
            daemon.refresher.failed.get("refresh"),
        )
        return [reason for reason in reasons if reason] + self.why_not_alive()

    def status(self) -> Status:
        daemon, graph, state = self._daemon, self._engine.graph, self._engine.state
        not_ready, outbox = self.why_not_ready(), daemon.publisher.outbox
        unusable = "every event so far was rejected: see the log" if state.rejected and not state.events else None
        others = daemon.refresher.failed.get("analysis"), daemon.saver.problem, unusable
        status = Status(
            nodes=graph.nodes,
            edges=graph.edges,
            pending_events=state.events - state.refreshed_events,
            version=state.version,
            epoch=state.epoch,
            dim=daemon.settings.dim,
            proximity=daemon.settings.proximity,
            refresh_failed=bool(daemon.refresher.failed),
            events=state.events,
            rejected=state.rejected,
            input_lag=daemon.intake.lag,
            offsets=state.offsets,
            publish_backlog=self._engine.analysis_pending + outbox.backlog,
            update_latency_seconds=outbox.latency.latest,
            ready=not not_ready,
            problems=not_ready + [problem for problem in others if problem],
        )
        if last := state.last_refresh:
            status.approximation_error, status.drift = last.approximation_error, last.drift
            status.residual, status.converged = last.residual, last.converged
            status.singular_values, status.beta = last.singular_values, last.beta
            status.refresh_seconds, status.refreshed_at = last.seconds, last.time
        return status

    def metrics(self) -> bytes:
        daemon, metrics, status = self._daemon, self._engine.metrics, self.status()
        last, pending_since = self._engine.state.last_refresh, self._engine.pending_since
        readings = {
            metrics.alive: not self.why_not_alive(),
            metrics.ready: status.ready,
            metrics.memory: daemon.intake.memory.resident,
            metrics.memory_needed: daemon.intake.memory.needed(self._engine.graph),
            metrics.memory_limit: daemon.intake.memory.limit,
            metrics.input_lag: status.input_lag,
            metrics.input_up: daemon.ingest.outage is None,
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
        if last:
            readings |= {
                metrics.refreshed_at: last.time,
                metrics.error: last.approximation_error,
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
