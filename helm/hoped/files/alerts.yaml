# The chart narrows these rules to its release by adding labels to each hoped_* name, so none may carry a selector.
groups:
  - name: hoped
    rules:
      - alert: HopedDown
        expr: up{job=~".*hoped.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          runbook: docs/runbook.md#hopeddown

      # Only a writer has this metric. A pod that cannot be scheduled is no target, so `up` says nothing of it.
      - alert: HopedMissing
        expr: absent(hoped_refresh_interval_seconds) unless on () up{job=~".*hoped.*"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus finds no hoped writer.
          runbook: docs/runbook.md#hopedmissing

      # It looks back, because the liveness probe restarts a stalled daemon within a minute or two.
      - alert: HopedNoProgress
        expr: min_over_time(hoped_alive[10m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} stalled in the last 10 minutes."
          runbook: docs/runbook.md#hopednoprogress

      - alert: HopedRestarting
        expr: changes(process_start_time_seconds{job=~".*hoped.*"}[30m]) >= 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          runbook: docs/runbook.md#hopedrestarting

      - alert: HopedNotReady
        expr: hoped_ready == 0 or hoped_replica_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 30 minutes."
          runbook: docs/runbook.md#hopednotready

      - alert: HopedBrokerUnreachable
        expr: hoped_input_up == 0 or hoped_output_up == 0 or hoped_replica_input_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its input or its output."
          runbook: docs/runbook.md#hopedbrokerunreachable

      - alert: HopedStaleVectors
        expr: hoped_pending_age_seconds > 2 * hoped_refresh_interval_seconds + 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An event on {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for a refresh."
          runbook: docs/runbook.md#hopedstalevectors

      - alert: HopedSlowUpdates
        expr: histogram_quantile(0.9, rate(hoped_update_latency_seconds_bucket[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the updates from {{ $labels.instance }} take over {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#hopedslowupdates

      - alert: HopedLagRising
        expr: hoped_input_lag_records > 1000 and hoped_input_lag_records >= hoped_input_lag_records offset 5m
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanize }} records behind and is not catching up."
          runbook: docs/runbook.md#hopedlagrising

      # A refresh sends its vectors in a burst, so only a lag that never clears counts.
      - alert: HopedReplicaBehind
        expr: min_over_time(hoped_replica_lag_records[10m]) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} stays at least {{ $value | humanize }} records behind."
          runbook: docs/runbook.md#hopedreplicabehind

      - alert: HopedRefreshFailing
        expr: hoped_refresh_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Refreshes fail on {{ $labels.instance }}, which keeps its last good embedding."
          runbook: docs/runbook.md#hopedrefreshfailing

      - alert: HopedRefreshUnconverged
        expr: hoped_solver_residual_ratio and hoped_solver_converged == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The solver on {{ $labels.instance }} stops at a residual of {{ $value | printf \"%.2g\" }}."
          runbook: docs/runbook.md#hopedrefreshunconverged

      # The error's level belongs to the graph and says little; its change does. It reads 0 before the first refresh.
      - alert: HopedErrorJump
        expr: |
          abs(
            (hoped_approximation_error_ratio and hoped_last_refresh_timestamp_seconds > 0)
            - quantile_over_time(0.5, (hoped_approximation_error_ratio > 0)[1h:1m] offset 10m)
          ) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The approximation error of {{ $labels.instance }} moved by {{ $value | printf \"%.2f\" }}."
          runbook: docs/runbook.md#hopederrorjump

      # Drift is that of one refresh, so a jump may show in a single scrape.
      - alert: HopedDriftJump
        expr: |
          max_over_time(hoped_drift_ratio[10m]) > 0.25
          and max_over_time(hoped_drift_ratio[10m])
            > 3 * quantile_over_time(0.9, (hoped_drift_ratio and hoped_version > 1)[1h:1m] offset 10m)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "One refresh moved the vectors of {{ $labels.instance }} by {{ $value | humanizePercentage }}."
          runbook: docs/runbook.md#hopeddriftjump

      # The ratios keep their value on a quiet stream, and a few samples say little.
      - alert: HopedVectorsBehindPopularity
        expr: |
          hoped_next_edge_hit_ratio{method="vectors"}
            / ignoring (method) (hoped_next_edge_hit_ratio{method="popularity"} > 0.02) < 0.9
          and increase(hoped_next_edge_samples_total[6h]) >= 500
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The vectors of {{ $labels.instance }} foresee {{ $value | humanizePercentage }} as many edges as popularity."
          runbook: docs/runbook.md#hopedvectorsbehindpopularity

      # increase() misses what was counted before the first scrape.
      - alert: HopedRejectedRecords
        expr: |
          (hoped_rejected_total > 0 unless hoped_rejected_total offset 10m)
          or increase(hoped_rejected_total[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected about {{ $value | printf \"%.0f\" }} records in 10 minutes."
          runbook: docs/runbook.md#hopedrejectedrecords

      - alert: HopedEraseIncomplete
        expr: increase(hoped_incomplete_erases_total[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An erase on {{ $labels.instance }} left some of its node's edges."
          runbook: docs/runbook.md#hopederaseincomplete

      - alert: HopedGraphDiffersFromTable
        expr: hoped_unplaced_changes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not place {{ $value }} changes of its table."
          runbook: docs/runbook.md#hopedgraphdiffersfromtable

      - alert: HopedCheckpointOld
        expr: hoped_checkpoint_age_seconds > 2 * hoped_checkpoint_interval_seconds + 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A change on {{ $labels.instance }} has gone unsaved for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#hopedcheckpointold

      - alert: HopedCheckpointFailing
        expr: hoped_checkpoint_failing == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its checkpoint."
          runbook: docs/runbook.md#hopedcheckpointfailing

      # The gauge keeps its value until the next start, so the alert ends by itself after an hour.
      - alert: HopedCheckpointDamaged
        expr: hoped_checkpoints_damaged > 0 unless hoped_checkpoints_damaged offset 1h > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} passed over {{ $value }} damaged checkpoint(s) when it started."
          runbook: docs/runbook.md#hopedcheckpointdamaged

      # The memory guard pauses the input when this same figure reaches 95%.
      - alert: HopedMemoryHigh
        expr: max_over_time(hoped_memory_needed_bytes[5m]) / (hoped_memory_limit_bytes > 0) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} needs {{ $value | humanizePercentage }} of its memory limit."
          runbook: docs/runbook.md#hopedmemoryhigh

      - alert: HopedInputPaused
        expr: hoped_input_paused == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no input, for lack of memory."
          runbook: docs/runbook.md#hopedinputpaused
