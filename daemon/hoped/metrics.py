"""The daemon's Prometheus metrics. No name, label or value holds a node id."""

import math

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from hoped.model.records import TOPICS

STAGES = ("snapshot", "solve", "error", "adopt", "rade", "ambiguity")
_QUICK = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_SLOW = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"hoped_{name}", text, labels, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"hoped_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"hoped_{name}", text, labels, buckets=buckets, registry=registry)

        self.alive = gauge("alive", "1 while /healthz passes")
        self.ready = gauge("ready", "1 while /readyz passes")
        self.memory = gauge("memory_bytes", "Resident memory")
        self.memory_needed = gauge("memory_needed_bytes", "Resident memory, or a refresh's forecast peak if higher")
        self.memory_limit = gauge("memory_limit_bytes", "The memory that the daemon may use")

        self.events = counter("events_total", "Input events applied")
        self.rejected = counter("rejected_total", "Input records or events rejected")
        self.erased_events = counter("erased_events_total", "Events that arrived after an erase and fell to it")
        self.incomplete_erases = counter("incomplete_erases_total", "Erases that left edges with later timestamps")
        self.unplaced_changes = gauge("unplaced_changes", "Captured changes that may have made the graph differ")
        self.input_lag = gauge("input_lag_records", "Input records not yet read")
        self.input_events = counter("by_input_events_total", "Events applied, by input", "input")
        self.input_rejected = counter("by_input_rejected_total", "Events rejected, by input", "input")
        self.lag_by_input = gauge("by_input_lag_records", "Records not yet read, by input", "input")
        self.input_up = gauge("input_up", "1 while every input can be reached")
        self.input_paused = gauge("input_paused", "1 while input is held back for lack of memory")
        self.heartbeat = gauge("ingest_heartbeat_timestamp_seconds", "When the ingest loop last came round")
        self.nodes = gauge("nodes", "Nodes in the graph")
        self.edges = gauge("edges", "Distinct ordered pairs in the graph")
        self.pending = gauge("pending_events", "Events applied and not yet in a finished refresh")
        self.pending_age = gauge("pending_age_seconds", "How long the oldest pending event has waited; 0 with none")

        self.refreshes = counter("refreshes_total", "Refreshes finished")
        self.refresh_failures = counter("refresh_failures_total", "Refreshes, or their later stages, that raised")
        self.refresh_failing = gauge("refresh_failing", "1 if the last refresh, or a later stage of it, raised")
        self.refresh_duration = histogram("refresh_duration_seconds", "From the snapshot to the new vectors", _SLOW)
        self.stage_duration = histogram("refresh_stage_duration_seconds", "Each stage of a refresh", _SLOW, "stage")
        self.refreshed_at = gauge("last_refresh_timestamp_seconds", "When the last refresh finished; 0 before one")
        self.refresh_interval = gauge("refresh_interval_seconds", "The setting refresh_every")
        self.version = gauge("version", "The version of the last refresh")
        self.epoch = gauge("epoch", "The epoch of the coordinates")
        self.error = gauge(
            "approximation_error_ratio", "Frobenius error of the factorisation, relative to the proximity"
        )
        self.residual = gauge("solver_residual_ratio", "The largest relative residual of the last solve")
        self.converged = gauge("solver_converged", "0 if the last solve missed its tolerance")
        self.steps = gauge("solver_steps", "Outer steps of the last solve")
        self.singular_value = gauge("singular_value", "Singular values at ranks 1, 2, 4, ... and dim", "rank")
        self.drift = gauge("drift_ratio", "How far the last refresh moved the vectors, relative to their size")
        self.moved = gauge("moved_ratio", "The share of nodes that the last refresh sent again")
        self.zero_vectors = gauge("zero_vectors_ratio", "The share of nodes whose source and target are both zero")
        self.provisional_error = gauge(
            "provisional_error_ratio", "90th percentile of provisional vectors' distance from the next refresh"
        )
        self.next_edge_hits = gauge(
            "next_edge_hit_ratio", "The share of sampled new edges whose target was in the top 100 before", "method"
        )
        self.next_edge_samples = counter("next_edge_samples_total", "New edges whose target was ranked")
        self.representative_changes = counter(
            "representative_changes_total", "RaDE slots that got another representative"
        )
        self.rade_zero_vectors = gauge("rade_zero_vectors_ratio", "The share of nodes whose RaDE vector is zero")
        self.ambiguity = gauge("ambiguity_score", "Ambiguity scores: median, p99 and max", "statistic")

        self.update_latency = histogram(
            "update_latency_seconds", "From an edge's arrival to the acknowledgement of its endpoints' vectors", _QUICK
        )
        self.published = counter("published_total", "Output records acknowledged", "topic")
        self.backlog = gauge(
            "publish_backlog_records", "Output records that wait to be sent, or to be compared with what was sent"
        )
        self.output_up = gauge("output_up", "1 while the output can be reached")

        self.checkpoint_age = gauge(
            "checkpoint_age_seconds", "How long the oldest unsaved change has waited; 0 with none"
        )
        self.checkpoint_interval = gauge("checkpoint_interval_seconds", "The setting checkpoint_every")
        self.checkpoint_duration = gauge("checkpoint_duration_seconds", "The time that the last checkpoint took")
        self.checkpoint_size = gauge("checkpoint_size_bytes", "The size of the last checkpoint")
        self.checkpoint_failures = counter("checkpoint_failures_total", "Checkpoints that could not be written")
        self.checkpoint_failing = gauge("checkpoint_failing", "1 if the last checkpoint could not be written")
        self.checkpoints_damaged = gauge("checkpoints_damaged", "Damaged checkpoints passed over at the start")

        self.converged.set(1)
        # A labelled series exists only once it has been touched.
        for stage in STAGES:
            self.stage_duration.labels(stage)
        for method in ("vectors", "popularity"):
            self.next_edge_hits.labels(method).set(math.nan)
        for topic in TOPICS:
            self.published.labels(topic)
