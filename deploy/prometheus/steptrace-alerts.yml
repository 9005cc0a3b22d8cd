# docs/runbook.md says what to do about each. They need steptrace-rules.yml.
groups:
  - name: steptrace-alerts
    rules:
      - alert: SteptraceJobStalled
        expr: max by (training_job) (steptrace_job_stalled) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.training_job }} has stopped making steps."
          command: steptrace top '{{ $labels.training_job | reReplaceAll "'" `'\''` }}'

      - alert: SteptraceJobLost
        expr: max by (training_job) (steptrace_job_state{state=~"agent_lost|failing"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Some or all ranks of {{ $labels.training_job }} are dead, or not heard from."
          command: steptrace top '{{ $labels.training_job | reReplaceAll "'" `'\''` }}'

      - alert: SteptraceStraggler
        expr: |
          max by (training_job, rank, host) (steptrace_lateness_ratio) >= 0.1
          and on (training_job) training_job:steptrace_stepping:bool
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The other ranks of {{ $labels.training_job }} wait for rank {{ $labels.rank }} on {{ $labels.host }}, for {{ $value | humanizePercentage }} of each step."
          command: steptrace stragglers '{{ $labels.training_job | reReplaceAll "'" `'\''` }}' --since 15m

      - alert: SteptraceJobSlower
        expr: |
          training_job:steptrace_step_period_seconds:median / training_job:steptrace_step_period_seconds:usual - 1 > 0.1
          and training_job:steptrace_stepping:bool
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Steps of {{ $labels.training_job }} take {{ $value | humanizePercentage }} longer than usual."
          command: steptrace why '{{ $labels.training_job | reReplaceAll "'" `'\''` }}' --since 3h

      - alert: SteptraceLowComputeShare
        expr: |
          sum by (training_job) (training_job_part:steptrace_gpu_time:ratio{part="compute"}) < 0.5
          and training_job:steptrace_stepping:bool
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The GPUs of {{ $labels.training_job }} compute for {{ $value | humanizePercentage }} of the time."
          command: steptrace overview '{{ $labels.training_job | reReplaceAll "'" `'\''` }}' --since 15m

      - alert: SteptraceMemoryNearlyFull
        expr: |
          max by (training_job) (gpu:steptrace_memory_peak:ratio) > 0.9
          and training_job:steptrace_stepping:bool
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.training_job }} has allocated {{ $value | humanizePercentage }} of a GPU."
          command: steptrace memory '{{ $labels.training_job | reReplaceAll "'" `'\''` }}'

      - alert: SteptraceAgentGone
        expr: max by (host) (steptrace_agent_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.host }} has gone silent."
          command: steptrace status

      - alert: SteptraceDataDropped
        expr: |
          max by (flaw) (increase(steptrace_collector_flaws_total{flaw=~"event_dropped|detail_dropped"}[15m])) > 0
          or max by (flaw, host) (increase(steptrace_agent_flaws_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Data was lost, as {{ $labels.flaw }}{{ with $labels.host }} on {{ . }}{{ end }}."
          command: steptrace status

      - alert: SteptraceDiskNearlyFull
        expr: steptrace_collector_disk_free_bytes / steptrace_collector_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the disk of the collector at {{ $labels.instance }} is free."
          command: steptrace jobs

      - alert: SteptraceCollectorRefusing
        expr: steptrace_collector_refusing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The collector at {{ $labels.instance }} refuses new data."
          command: steptrace status

      - alert: SteptraceCollectorDown
        expr: up{job=~".*steptrace.*"} == 0 or on () absent(steptrace_collector_streams)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape the collector{{ with $labels.instance }} at {{ . }}{{ end }}."
          command: steptrace status

      - alert: SteptraceShardMissing
        expr: max(steptrace_cluster_least_copies) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some jobs cannot be queried, because no collector follows their partition."
          command: steptrace status

      - alert: SteptracePartitionStopped
        expr: count by (instance) (steptrace_cluster_partition_state{state="stopped"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The collector at {{ $labels.instance }} cannot follow {{ $value }} of its partitions."
          command: steptrace status

      - alert: SteptraceClusterBehind
        expr: |
          group by (instance) (steptrace_cluster_lag_seconds > 60
            or (steptrace_cluster_partition_state{state="behind"} unless ignoring (state) steptrace_cluster_lag_seconds))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The collector at {{ $labels.instance }} is behind Kafka's log, or cannot reach it."
          command: steptrace status
