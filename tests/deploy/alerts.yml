# For `promtool test rules`. A check with no exp_alerts expects quiet.
rule_files: [../../deploy/prometheus/steptrace-rules.yml, ../../deploy/prometheus/steptrace-alerts.yml]
evaluation_interval: 1m
group_eval_order: [steptrace-rules, steptrace-alerts]
tests:
  - name: a stall, of a job whose name needs quotes
    interval: 1m
    input_series:
      - {series: 'steptrace_job_stalled{training_job="it''s"}', values: 0x5 1x5 0x5}
    alert_rule_test:
      - {alertname: SteptraceJobStalled, eval_time: 5m}
      - {alertname: SteptraceJobStalled, eval_time: 6m}
      - {alertname: SteptraceJobStalled, eval_time: 13m}
      - alertname: SteptraceJobStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, training_job: it's}
            exp_annotations:
              summary: it's has stopped making steps.
              command: steptrace top 'it'\''s'

  - name: a rank that is late briefly, and then for good
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0+60x40}
      - {series: 'steptrace_step_period_seconds{training_job="j", quantile="0.5"}', values: 1x40}
      - {series: 'steptrace_lateness_ratio{training_job="j", rank="3", host="h"}', values: 0.02x4 0.3x3 0.02x4 0.25x20}
    alert_rule_test:
      - {alertname: SteptraceStraggler, eval_time: 4m}
      - {alertname: SteptraceStraggler, eval_time: 8m}
      - {alertname: SteptraceStraggler, eval_time: 16m}
      - alertname: SteptraceStraggler
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, training_job: j, rank: "3", host: h}
            exp_annotations:
              summary: The other ranks of j wait for rank 3 on h, for 25% of each step.
              command: steptrace stragglers 'j' --since 15m

  - name: an imported job has no straggler
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0x40}
      - {series: 'steptrace_step_period_seconds{training_job="j", quantile="0.5"}', values: 1x40}
      - {series: 'steptrace_lateness_ratio{training_job="j", rank="3", host="h"}', values: 0.3x40}
    alert_rule_test:
      - {alertname: SteptraceStraggler, eval_time: 6m}
      - {alertname: SteptraceStraggler, eval_time: 9m}

  - name: 5% slower, and then 25%
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0+60x60}
      - {series: 'steptrace_step_period_seconds{training_job="j", quantile="0.5"}', values: 1x20 1.05x14 1.25x20}
    alert_rule_test:
      - {alertname: SteptraceJobSlower, eval_time: 35m}
      - {alertname: SteptraceJobSlower, eval_time: 40m}
      - alertname: SteptraceJobSlower
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, training_job: j}
            exp_annotations:
              summary: Steps of j take 25% longer than usual.
              command: steptrace why 'j' --since 3h

  - name: GPUs that compute within steps, and then idle between them
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0+60x40}
      - {series: 'steptrace_step_period_seconds{training_job="j", quantile="0.5"}', values: 1x19 3x20}
      - {series: 'steptrace_step_duration_seconds{training_job="j", quantile="0.5"}', values: 1x40}
      - {series: 'steptrace_gpu_compute_ratio{training_job="j", rank="0", host="h", device="gpu:0"}', values: 0.9x40}
    alert_rule_test:
      - {alertname: SteptraceLowComputeShare, eval_time: 19m}
      - {alertname: SteptraceLowComputeShare, eval_time: 30m}
      - alertname: SteptraceLowComputeShare
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: info, training_job: j}
            exp_annotations:
              summary: The GPUs of j compute for 30% of the time.
              command: steptrace overview 'j' --since 15m

  - name: a full cache is no trouble, and full tensors are
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0+60x40}
      - {series: 'steptrace_step_period_seconds{training_job="j", quantile="0.5"}', values: 1x40}
      - {series: 'steptrace_memory_capacity_bytes{training_job="j", rank="0", host="h", device="gpu:0"}', values: 100x40}
      - {series: 'steptrace_memory_peak_bytes{training_job="j", rank="0", host="h", device="gpu:0", kind="reserved"}', values: 99x40}
      - {series: 'steptrace_memory_peak_bytes{training_job="j", rank="0", host="h", device="gpu:0", kind="allocated"}', values: 80x10 95x20}
    alert_rule_test:
      - {alertname: SteptraceMemoryNearlyFull, eval_time: 10m}
      - alertname: SteptraceMemoryNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, training_job: j}
            exp_annotations:
              summary: j has allocated 95% of a GPU.
              command: steptrace memory 'j'

  - name: an agent that goes, and one that takes its place
    interval: 1m
    input_series:
      - {series: 'steptrace_agent_up{agent="a", host="h"}', values: 1x5 0x30}
      - {series: 'steptrace_agent_up{agent="b", host="h"}', values: _x20 1x10}
    alert_rule_test:
      - {alertname: SteptraceAgentGone, eval_time: 5m}
      - {alertname: SteptraceAgentGone, eval_time: 8m}
      - {alertname: SteptraceAgentGone, eval_time: 22m}
      - alertname: SteptraceAgentGone
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, host: h}
            exp_annotations:
              summary: The agent on h has gone silent.
              command: steptrace status

  - name: a repair is no loss, and a drop is
    interval: 1m
    input_series:
      - {series: 'steptrace_collector_flaws_total{flaw="event_repaired"}', values: 0+5x40}
      - {series: 'steptrace_collector_flaws_total{flaw="event_dropped"}', values: 0x9 7x30}
    alert_rule_test:
      - {alertname: SteptraceDataDropped, eval_time: 9m}
      - {alertname: SteptraceDataDropped, eval_time: 30m}
      - alertname: SteptraceDataDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, flaw: event_dropped}
            exp_annotations:
              summary: Data was lost, as event_dropped.
              command: steptrace status

  - name: an agent sets a batch aside
    interval: 1m
    input_series:
      - {series: 'steptrace_agent_flaws_total{flaw="batch_set_aside", host="h"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: SteptraceDataDropped, eval_time: 9m}
      - alertname: SteptraceDataDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, flaw: batch_set_aside, host: h}
            exp_annotations:
              summary: Data was lost, as batch_set_aside on h.
              command: steptrace status

  - name: a disk fills
    interval: 1m
    input_series:
      - {series: 'steptrace_collector_disk_size_bytes{instance="c"}', values: 100x40}
      - {series: 'steptrace_collector_disk_free_bytes{instance="c"}', values: 20x10 5x20}
    alert_rule_test:
      - {alertname: SteptraceDiskNearlyFull, eval_time: 10m}
      - alertname: SteptraceDiskNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: 5% of the disk of the collector at c is free.
              command: steptrace jobs

  - name: a collector refuses
    interval: 1m
    input_series:
      - {series: 'steptrace_collector_refusing{instance="c"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: SteptraceCollectorRefusing, eval_time: 5m}
      - alertname: SteptraceCollectorRefusing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: c}
            exp_annotations:
              summary: The collector at c refuses new data.
              command: steptrace status

  - name: another target is down, and then the collector
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="o"}', values: 0x30}
      - {series: 'up{job="steptrace", instance="c"}', values: 1x10 0x20}
      - {series: 'steptrace_collector_streams{instance="c"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: SteptraceCollectorDown, eval_time: 10m}
      - alertname: SteptraceCollectorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: steptrace, instance: c}
            exp_annotations:
              summary: Prometheus cannot scrape the collector at c.
              command: steptrace status

  - name: the collector is no longer a target
    interval: 1m
    input_series:
      - {series: 'steptrace_collector_streams{instance="c"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: SteptraceCollectorDown, eval_time: 10m}
      - alertname: SteptraceCollectorDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape the collector.
              command: steptrace status

  - name: a node dies under a job
    interval: 1m
    input_series:
      - {series: 'steptrace_job_state{training_job="j", state="healthy"}', values: 1x5 stale}
      - {series: 'steptrace_job_state{training_job="j", state="agent_lost"}', values: _x6 1x20}
    alert_rule_test:
      - {alertname: SteptraceJobLost, eval_time: 7m}
      - alertname: SteptraceJobLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, training_job: j}
            exp_annotations:
              summary: Some or all ranks of j are dead, or not heard from.
              command: steptrace top 'j'

  - name: a live job's straggler ends with it
    interval: 1m
    input_series:
      - {series: 'steptrace_job_state{training_job="j", state="healthy"}', values: 1x10 stale}
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0+60x10 600x10}
      - {series: 'steptrace_lateness_ratio{training_job="j", rank="3", host="h"}', values: 0.25x30}
    alert_rule_test:
      - alertname: SteptraceStraggler
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, training_job: j, rank: "3", host: h}
            exp_annotations:
              summary: The other ranks of j wait for rank 3 on h, for 25% of each step.
              command: steptrace stragglers 'j' --since 15m
      - {alertname: SteptraceStraggler, eval_time: 12m}

  - name: a job whose profiles come every six minutes
    interval: 1m
    input_series:
      - {series: 'steptrace_last_arrival_timestamp_seconds{training_job="j", rank="0"}', values: 0x5 360x5 720x5 1080x5}
      - {series: 'steptrace_lateness_ratio{training_job="j", rank="3", host="h"}', values: 0.25x30}
    alert_rule_test:
      - alertname: SteptraceStraggler
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, training_job: j, rank: "3", host: h}
            exp_annotations:
              summary: The other ranks of j wait for rank 3 on h, for 25% of each step.
              command: steptrace stragglers 'j' --since 15m

  - name: a shard loses one replica, and then the other
    interval: 1m
    input_series:
      - {series: 'steptrace_cluster_least_copies{instance="a"}', values: 2x4 1x5 0x5}
      - {series: 'steptrace_cluster_least_copies{instance="cut-off"}', values: 0x16}
    alert_rule_test:
      - {alertname: SteptraceShardMissing, eval_time: 9m}
      - alertname: SteptraceShardMissing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Some jobs cannot be queried, because no collector follows their partition.
              command: steptrace status

  - name: one collector stops, one falls behind, and one never catches up
    interval: 1m
    input_series:
      - {series: 'steptrace_cluster_partition_state{instance="a", partition="0", state="stopped"}', values: 1x10}
      - {series: 'steptrace_cluster_partition_state{instance="a", partition="2", state="stopped"}', values: 1x10}
      - {series: 'steptrace_cluster_partition_state{instance="b", partition="1", state="behind"}', values: 1x10}
      - {series: 'steptrace_cluster_lag_seconds{instance="b", partition="1"}', values: 10+30x10}
      - {series: 'steptrace_cluster_partition_state{instance="c", partition="1", state="behind"}', values: 1x10}
      - {series: 'steptrace_cluster_partition_state{instance="d", partition="1", state="behind"}', values: 1x10}
      - {series: 'steptrace_cluster_lag_seconds{instance="d", partition="1"}', values: 10x10}
    alert_rule_test:
      - {alertname: SteptracePartitionStopped, eval_time: 3m}
      - {alertname: SteptraceClusterBehind, eval_time: 4m}
      - alertname: SteptracePartitionStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The collector at a cannot follow 2 of its partitions.
              command: steptrace status
      - alertname: SteptraceClusterBehind
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: The collector at b is behind Kafka's log, or cannot reach it.
              command: steptrace status
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: The collector at c is behind Kafka's log, or cannot reach it.
              command: steptrace status
