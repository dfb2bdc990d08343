# promtool test rules monitoring/alerts.test.yaml
# Samples lie a minute apart. A check with no exp_alerts expects silence.
rule_files: [alerts.yaml]
tests:
  - name: a dead target, but not a quick restart or another job
    interval: 1m
    input_series:
      - {series: 'up{job="hoped",instance="dead"}', values: 1x5 0x20}
      - {series: 'up{job="hoped",instance="restarted"}', values: 1x9 0x2 1x20}
      - {series: 'up{job="node",instance="stranger"}', values: 0x30}
    alert_rule_test:
      - eval_time: 12m
        alertname: HopedDown
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: dead}
            exp_annotations:
              summary: dead does not answer Prometheus.
              runbook: docs/runbook.md#hopeddown

  - name: no writer, though a replica is up
    interval: 1m
    input_series:
      - {series: 'hoped_refresh_interval_seconds{job="hoped",instance="writer"}', values: 30x10 stale}
      - {series: 'up{job="hoped",instance="replica"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: HopedMissing}
      - eval_time: 25m
        alertname: HopedMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus finds no hoped writer.
              runbook: docs/runbook.md#hopedmissing

  - name: a writer that is down is not also missing
    interval: 1m
    input_series:
      - {series: 'up{job="hoped",instance="writer"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: HopedMissing}

  - name: a stall outlasts the restart that cures it
    interval: 1m
    input_series:
      - {series: 'hoped_alive{job="hoped",instance="stalled"}', values: 1x5 0 1x30}
      - {series: 'hoped_alive{job="hoped",instance="fine"}', values: 1x36}
    alert_rule_test:
      - eval_time: 10m
        alertname: HopedNoProgress
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: stalled}
            exp_annotations:
              summary: stalled stalled in the last 10 minutes.
              runbook: docs/runbook.md#hopednoprogress
      - {eval_time: 20m, alertname: HopedNoProgress}

  - name: a crash loop, but not one upgrade
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="hoped",instance="looping"}', values: 1x4 2x4 3x4 4x10}
      - {series: 'process_start_time_seconds{job="hoped",instance="upgraded"}', values: 1x9 2x15}
    alert_rule_test:
      - eval_time: 20m
        alertname: HopedRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: looping}
            exp_annotations:
              summary: looping restarted 3 times in 30 minutes.
              runbook: docs/runbook.md#hopedrestarting

  - name: unready for long, but not while starting
    interval: 1m
    input_series:
      - {series: 'hoped_ready{job="hoped",instance="writer"}', values: 0x40}
      - {series: 'hoped_replica_ready{job="hoped",instance="replica"}', values: 0x40}
      - {series: 'hoped_ready{job="hoped",instance="starting"}', values: 0x20 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: HopedNotReady}
      - eval_time: 35m
        alertname: HopedNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: writer}
            exp_annotations:
              summary: writer has not been ready for 30 minutes.
              runbook: docs/runbook.md#hopednotready
          - exp_labels: {severity: warning, job: hoped, instance: replica}
            exp_annotations:
              summary: replica has not been ready for 30 minutes.
              runbook: docs/runbook.md#hopednotready

  - name: one alert for each pod in an outage, none for a blip
    interval: 1m
    input_series:
      - {series: 'hoped_input_up{job="hoped",instance="writer"}', values: 0x20}
      - {series: 'hoped_output_up{job="hoped",instance="writer"}', values: 0x20}
      - {series: 'hoped_output_up{job="hoped",instance="mute"}', values: 0x20}
      - {series: 'hoped_replica_input_up{job="hoped",instance="replica"}', values: 0x20}
      - {series: 'hoped_input_up{job="hoped",instance="blip"}', values: 1x8 0x1 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: HopedBrokerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: writer}
            exp_annotations:
              summary: writer cannot reach its input or its output.
              runbook: docs/runbook.md#hopedbrokerunreachable
          - exp_labels: {severity: critical, job: hoped, instance: mute}
            exp_annotations:
              summary: mute cannot reach its input or its output.
              runbook: docs/runbook.md#hopedbrokerunreachable
          - exp_labels: {severity: critical, job: hoped, instance: replica}
            exp_annotations:
              summary: replica cannot reach its input or its output.
              runbook: docs/runbook.md#hopedbrokerunreachable

  - name: events wait too long, judged by the refresh interval
    interval: 1m
    input_series:
      - {series: 'hoped_pending_age_seconds{job="hoped",instance="stale"}', values: 0+60x30}
      - {series: 'hoped_refresh_interval_seconds{job="hoped",instance="stale"}', values: 30x30}
      - {series: 'hoped_pending_age_seconds{job="hoped",instance="hourly"}', values: 0+60x30}
      - {series: 'hoped_refresh_interval_seconds{job="hoped",instance="hourly"}', values: 3600x30}
      - {series: 'hoped_pending_age_seconds{job="hoped",instance="idle"}', values: 0x30}
      - {series: 'hoped_refresh_interval_seconds{job="hoped",instance="idle"}', values: 30x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: HopedStaleVectors}
      - eval_time: 20m
        alertname: HopedStaleVectors
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: stale}
            exp_annotations:
              summary: An event on stale has waited 20m 0s for a refresh.
              runbook: docs/runbook.md#hopedstalevectors

  - name: slow acknowledgements
    interval: 1m
    input_series:
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="slow",le="5"}', values: 0x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="slow",le="15"}', values: 0+100x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="slow",le="+Inf"}', values: 0+100x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="quick",le="5"}', values: 0+100x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="quick",le="+Inf"}', values: 0+100x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="idle",le="5"}', values: 7x30}
      - {series: 'hoped_update_latency_seconds_bucket{job="hoped",instance="idle",le="+Inf"}', values: 7x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: HopedSlowUpdates
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: slow}
            exp_annotations:
              summary: A tenth of the updates from slow take over 14s.
              runbook: docs/runbook.md#hopedslowupdates

  - name: lag that grows or stands, but not a catch-up
    interval: 1m
    input_series:
      - {series: 'hoped_input_lag_records{job="hoped",instance="growing"}', values: 0+1000x30}
      - {series: 'hoped_input_lag_records{job="hoped",instance="stuck"}', values: 5000x30}
      - {series: 'hoped_input_lag_records{job="hoped",instance="recovering"}', values: 900000-1000x30}
      - {series: 'hoped_input_lag_records{job="hoped",instance="small"}', values: 10x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: HopedLagRising
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: growing}
            exp_annotations:
              summary: growing is 20k records behind and is not catching up.
              runbook: docs/runbook.md#hopedlagrising
          - exp_labels: {severity: warning, job: hoped, instance: stuck}
            exp_annotations:
              summary: stuck is 5k records behind and is not catching up.
              runbook: docs/runbook.md#hopedlagrising

  - name: a replica that never catches up, but not bursts
    interval: 1m
    input_series:
      - {series: 'hoped_replica_lag_records{job="hoped",instance="behind"}', values: 5000x30}
      - {series: 'hoped_replica_lag_records{job="hoped",instance="bursty"}', values: 9000x4 0 9000x4 0 9000x4 0 9000x4}
    alert_rule_test:
      - eval_time: 20m
        alertname: HopedReplicaBehind
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: behind}
            exp_annotations:
              summary: The replica behind stays at least 5k records behind.
              runbook: docs/runbook.md#hopedreplicabehind

  - name: refreshes keep failing, but not one that mends
    interval: 1m
    input_series:
      - {series: 'hoped_refresh_failing{job="hoped",instance="failing"}', values: 0 1x20}
      - {series: 'hoped_refresh_failing{job="hoped",instance="mended"}', values: 0x8 1 1 0x9}
    alert_rule_test:
      - eval_time: 10m
        alertname: HopedRefreshFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: failing}
            exp_annotations:
              summary: Refreshes fail on failing, which keeps its last good embedding.
              runbook: docs/runbook.md#hopedrefreshfailing

  - name: the solver keeps missing its tolerance
    interval: 1m
    input_series:
      - {series: 'hoped_solver_converged{job="hoped",instance="loose"}', values: 0x30}
      - {series: 'hoped_solver_residual_ratio{job="hoped",instance="loose"}', values: 0.02x30}
      - {series: 'hoped_solver_converged{job="hoped",instance="tight"}', values: 1x30}
      - {series: 'hoped_solver_residual_ratio{job="hoped",instance="tight"}', values: 0.0005x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: HopedRefreshUnconverged}
      - eval_time: 20m
        alertname: HopedRefreshUnconverged
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: loose}
            exp_annotations:
              summary: The solver on loose stops at a residual of 0.02.
              runbook: docs/runbook.md#hopedrefreshunconverged

  - name: the error jumps either way, but not a high level, a first refresh or a restart
    interval: 1m
    input_series:
      - {series: 'hoped_approximation_error_ratio{job="hoped",instance="risen"}', values: 0.7x70 0.8x90}
      - {series: 'hoped_last_refresh_timestamp_seconds{job="hoped",instance="risen"}', values: 1x160}
      - {series: 'hoped_approximation_error_ratio{job="hoped",instance="collapsed"}', values: 0.7x70 0x90}
      - {series: 'hoped_last_refresh_timestamp_seconds{job="hoped",instance="collapsed"}', values: 1x160}
      - {series: 'hoped_approximation_error_ratio{job="hoped",instance="high"}', values: 0.9+0.0002x160}
      - {series: 'hoped_last_refresh_timestamp_seconds{job="hoped",instance="high"}', values: 1x160}
      - {series: 'hoped_approximation_error_ratio{job="hoped",instance="new"}', values: 0x70 0.8x90}
      - {series: 'hoped_last_refresh_timestamp_seconds{job="hoped",instance="new"}', values: 0x70 1x90}
      - {series: 'hoped_approximation_error_ratio{job="hoped",instance="restarted"}', values: 0.8x70 0x15 0.8x75}
      - {series: 'hoped_last_refresh_timestamp_seconds{job="hoped",instance="restarted"}', values: 1x70 0x15 1x75}
    alert_rule_test:
      - eval_time: 80m
        alertname: HopedErrorJump
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: risen}
            exp_annotations:
              summary: The approximation error of risen moved by 0.10.
              runbook: docs/runbook.md#hopederrorjump
          - exp_labels: {severity: warning, job: hoped, instance: collapsed}
            exp_annotations:
              summary: The approximation error of collapsed moved by 0.70.
              runbook: docs/runbook.md#hopederrorjump
      - {eval_time: 150m, alertname: HopedErrorJump}

  - name: one refresh moves far more than usual, but not a restless or a new graph
    interval: 1m
    input_series:
      - {series: 'hoped_drift_ratio{job="hoped",instance="jumped"}', values: 0.02x70 0.6 0.02x30}
      - {series: 'hoped_version{job="hoped",instance="jumped"}', values: 5+2x100}
      - {series: 'hoped_drift_ratio{job="hoped",instance="restless"}', values: 0.3x70 0.4 0.3x30}
      - {series: 'hoped_version{job="hoped",instance="restless"}', values: 5+2x100}
      - {series: 'hoped_drift_ratio{job="hoped",instance="new"}', values: 0x70 0.5x30}
      - {series: 'hoped_version{job="hoped",instance="new"}', values: 0x70 2+2x30}
    alert_rule_test:
      - eval_time: 75m
        alertname: HopedDriftJump
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: jumped}
            exp_annotations:
              summary: One refresh moved the vectors of jumped by 60%.
              runbook: docs/runbook.md#hopeddriftjump
      - {eval_time: 90m, alertname: HopedDriftJump}

  - name: new rejections, those before the first scrape too, but not old ones
    interval: 1m
    input_series:
      - {series: 'hoped_rejected_total{job="hoped",instance="rejecting"}', values: 0x20 5x30}
      - {series: 'hoped_rejected_total{job="hoped",instance="started"}', values: _x20 7x30}
      - {series: 'hoped_rejected_total{job="hoped",instance="past"}', values: 9x50}
    alert_rule_test:
      - eval_time: 25m
        alertname: HopedRejectedRecords
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: rejecting}
            exp_annotations:
              summary: rejecting rejected about 5 records in 10 minutes.
              runbook: docs/runbook.md#hopedrejectedrecords
          - exp_labels: {severity: warning, job: hoped, instance: started}
            exp_annotations:
              summary: started rejected about 7 records in 10 minutes.
              runbook: docs/runbook.md#hopedrejectedrecords
      - {eval_time: 45m, alertname: HopedRejectedRecords}

  - name: an erase leaves edges, and a table's changes cannot be placed
    interval: 1m
    input_series:
      - {series: 'hoped_incomplete_erases_total{job="hoped",instance="late"}', values: 0x10 1x30}
      - {series: 'hoped_unplaced_changes{job="hoped",instance="keyless"}', values: 0x5 3x20 0x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: HopedEraseIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: late}
            exp_annotations:
              summary: An erase on late left some of its node's edges.
              runbook: docs/runbook.md#hopederaseincomplete
      - eval_time: 15m
        alertname: HopedGraphDiffersFromTable
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: keyless}
            exp_annotations:
              summary: keyless could not place 3 changes of its table.
              runbook: docs/runbook.md#hopedgraphdiffersfromtable
      - {eval_time: 35m, alertname: HopedEraseIncomplete}
      - {eval_time: 35m, alertname: HopedGraphDiffersFromTable}

  - name: a change stays unsaved, but not on an idle graph
    interval: 1m
    input_series:
      - {series: 'hoped_checkpoint_age_seconds{job="hoped",instance="unsaved"}', values: 0+60x40}
      - {series: 'hoped_checkpoint_interval_seconds{job="hoped",instance="unsaved"}', values: 300x40}
      - {series: 'hoped_checkpoint_age_seconds{job="hoped",instance="idle"}', values: 0x40}
      - {series: 'hoped_checkpoint_interval_seconds{job="hoped",instance="idle"}', values: 300x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: HopedCheckpointOld}
      - eval_time: 25m
        alertname: HopedCheckpointOld
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: unsaved}
            exp_annotations:
              summary: A change on unsaved has gone unsaved for 25m 0s.
              runbook: docs/runbook.md#hopedcheckpointold

  - name: the vectors stay behind popularity, but not for a while, by a little, or on a few edges
    interval: 1m
    input_series:
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="behind",method="vectors"}', values: 0.1x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="behind",method="popularity"}', values: 0.2x90}
      - {series: 'hoped_next_edge_samples_total{job="hoped",instance="behind"}', values: 0+100x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="dip",method="vectors"}', values: 0.3x60 0.1x30}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="dip",method="popularity"}', values: 0.2x90}
      - {series: 'hoped_next_edge_samples_total{job="hoped",instance="dip"}', values: 0+100x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="level",method="vectors"}', values: 0.19x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="level",method="popularity"}', values: 0.2x90}
      - {series: 'hoped_next_edge_samples_total{job="hoped",instance="level"}', values: 0+100x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="few",method="vectors"}', values: 0.1x90}
      - {series: 'hoped_next_edge_hit_ratio{job="hoped",instance="few",method="popularity"}', values: 0.2x90}
      - {series: 'hoped_next_edge_samples_total{job="hoped",instance="few"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 80m
        alertname: HopedVectorsBehindPopularity
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: behind}
            exp_annotations:
              summary: The vectors of behind foresee 50% as many edges as popularity.
              runbook: docs/runbook.md#hopedvectorsbehindpopularity

  - name: checkpoints keep failing, but not one that mends
    interval: 1m
    input_series:
      - {series: 'hoped_checkpoint_failing{job="hoped",instance="full"}', values: 0 1x20}
      - {series: 'hoped_checkpoint_failing{job="hoped",instance="mended"}', values: 0x9 1x5 0x5}
    alert_rule_test:
      - eval_time: 15m
        alertname: HopedCheckpointFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: full}
            exp_annotations:
              summary: full cannot write its checkpoint.
              runbook: docs/runbook.md#hopedcheckpointfailing

  - name: a damaged checkpoint is reported for an hour
    interval: 1m
    input_series:
      - {series: 'hoped_checkpoints_damaged{job="hoped",instance="damaged"}', values: 0x70 1x80}
      - {series: 'hoped_checkpoints_damaged{job="hoped",instance="sound"}', values: 0x150}
    alert_rule_test:
      - eval_time: 80m
        alertname: HopedCheckpointDamaged
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: damaged}
            exp_annotations:
              summary: damaged passed over 1 damaged checkpoint(s) when it started.
              runbook: docs/runbook.md#hopedcheckpointdamaged
      - {eval_time: 140m, alertname: HopedCheckpointDamaged}

  - name: peaks near the limit, but not with room or with no limit
    interval: 1m
    input_series:
      - {series: 'hoped_memory_needed_bytes{job="hoped",instance="tight"}', values: 85 50 50 85 50 50 85 50 50 85 50 50 85 50 50 85}
      - {series: 'hoped_memory_limit_bytes{job="hoped",instance="tight"}', values: 100x15}
      - {series: 'hoped_memory_needed_bytes{job="hoped",instance="roomy"}', values: 60x15}
      - {series: 'hoped_memory_limit_bytes{job="hoped",instance="roomy"}', values: 100x15}
      - {series: 'hoped_memory_needed_bytes{job="hoped",instance="unlimited"}', values: 60x15}
      - {series: 'hoped_memory_limit_bytes{job="hoped",instance="unlimited"}', values: 0x15}
    alert_rule_test:
      - eval_time: 14m
        alertname: HopedMemoryHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: hoped, instance: tight}
            exp_annotations:
              summary: tight needs 85% of its memory limit.
              runbook: docs/runbook.md#hopedmemoryhigh

  - name: input stays paused, but not for a moment
    interval: 1m
    input_series:
      - {series: 'hoped_input_paused{job="hoped",instance="paused"}', values: 0 1x10}
      - {series: 'hoped_input_paused{job="hoped",instance="moment"}', values: 0x4 1 0x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: HopedInputPaused
        exp_alerts:
          - exp_labels: {severity: critical, job: hoped, instance: paused}
            exp_annotations:
              summary: paused takes no input, for lack of memory.
              runbook: docs/runbook.md#hopedinputpaused
