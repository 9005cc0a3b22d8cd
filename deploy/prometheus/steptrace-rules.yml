# Figures for whole jobs. The dashboards and the alerts need them.
groups:
  - name: steptrace-rules
    rules:
      - record: training_job:steptrace_ranks:count
        expr: count by (training_job) (max by (training_job, rank) (steptrace_last_arrival_timestamp_seconds))

      - record: training_job:steptrace_gpus:count
        expr: count by (training_job) (max by (training_job, rank, device) (steptrace_gpu_compute_ratio))

      - record: training_job:steptrace_step_duration_seconds:median
        expr: quantile by (training_job) (0.5, steptrace_step_duration_seconds{quantile="0.5"})

      - record: training_job:steptrace_step_period_seconds:median
        expr: quantile by (training_job) (0.5, steptrace_step_period_seconds{quantile="0.5"})

      # A slowdown becomes usual once it fills three quarters of these hours.
      - record: training_job:steptrace_step_period_seconds:usual
        expr: |
          quantile_over_time(0.25, training_job:steptrace_step_period_seconds:median[3h])
          and training_job:steptrace_step_period_seconds:median

      - record: training_job:steptrace_last_arrival_timestamp_seconds:max
        expr: max by (training_job) (steptrace_last_arrival_timestamp_seconds)

      # A job's series outlast it, and this is there only while it trains. A live job's heartbeats
      # say so. One that is known from files must keep sending, so that an import raises no alert. A
      # simulated one counts, so that alerts can be tried.
      - record: training_job:steptrace_stepping:bool
        expr: |
          group by (training_job) (steptrace_job_state{state=~"healthy|paused"})
          or group by (training_job) (
            (steptrace_job_simulated == 1
              or (training_job:steptrace_last_arrival_timestamp_seconds:max
                and changes(training_job:steptrace_last_arrival_timestamp_seconds:max[10m]) > 0))
            unless on (training_job) last_over_time(steptrace_job_state[15m]))

      # The GPU's ratios are shares of the step. This turns them into shares of the period.
      - record: training_job:steptrace_in_step:ratio
        expr: |
          clamp_max(training_job:steptrace_step_duration_seconds:median
            / (training_job:steptrace_step_period_seconds:median > 0), 1)

      - record: training_job_part:steptrace_gpu_time:ratio
        labels: {part: compute}
        expr: avg by (training_job) (steptrace_gpu_compute_ratio) * training_job:steptrace_in_step:ratio

      - record: training_job_part:steptrace_gpu_time:ratio
        labels: {part: communication}
        expr: avg by (training_job) (steptrace_gpu_exposed_comm_ratio) * training_job:steptrace_in_step:ratio

      - record: training_job_part:steptrace_gpu_time:ratio
        labels: {part: copies}
        expr: avg by (training_job) (steptrace_gpu_exposed_copy_ratio) * training_job:steptrace_in_step:ratio

      - record: training_job_part:steptrace_gpu_time:ratio
        labels: {part: idle}
        expr: 1 - avg by (training_job) (steptrace_gpu_utilization_ratio) * training_job:steptrace_in_step:ratio

      # In GPUs: 8 GPUs that idle half the time waste 4.
      - record: training_job_part:steptrace_gpus:wasted
        expr: |
          (training_job_part:steptrace_gpu_time:ratio{part!="compute"}
            * on (training_job) group_left training_job:steptrace_gpus:count
            and on (training_job) training_job:steptrace_stepping:bool)
          or label_replace(
            max by (training_job) (last_over_time(training_job:steptrace_gpus:count[1d]))
              and on (training_job) steptrace_job_stalled == 1,
            "part", "stalled", "", "")

      - record: gpu:steptrace_memory_peak:ratio
        expr: |
          max by (training_job, rank, host, device) (steptrace_memory_peak_bytes{kind="allocated"})
          / max by (training_job, rank, host, device) (steptrace_memory_capacity_bytes)

      # One series a job. The first line that matches it wins.
      - record: training_job:steptrace_health:info
        expr: |
          topk by (training_job) (1, group by (training_job, state) (steptrace_job_state{state!="healthy"}))
          or on (training_job) label_replace(
            training_job:steptrace_stepping:bool and on (training_job) steptrace_lateness_ratio >= 0.1,
            "state", "straggler", "", "")
          or on (training_job) label_replace(
            training_job:steptrace_stepping:bool
              and training_job:steptrace_step_period_seconds:median > 1.1 * training_job:steptrace_step_period_seconds:usual,
            "state", "slower", "", "")
          or on (training_job) label_replace(
            training_job:steptrace_stepping:bool or group by (training_job) (steptrace_job_state),
            "state", "healthy", "", "")

      # For heat maps of at most about 64 rows. A row is named for its first rank, and has the worst.
      - record: rank_group:steptrace_lateness_ratio:max
        expr: |
          (max by (training_job, row) (label_replace(steptrace_lateness_ratio, "row", "$1", "rank", "(.*)"))
            and on (training_job) training_job:steptrace_ranks:count <= 64)
          or (max by (training_job, row) (label_replace(steptrace_lateness_ratio, "row", "${1}0", "rank", "(.*)."))
            and on (training_job) training_job:steptrace_ranks:count > 64 <= 640)
          or (max by (training_job, row) (label_replace(steptrace_lateness_ratio, "row", "${1}00", "rank", "(.*)..|."))
            and on (training_job) training_job:steptrace_ranks:count > 640 <= 6400)
          or (max by (training_job, row) (label_replace(steptrace_lateness_ratio, "row", "${1}000", "rank", "(.*)...|..?"))
            and on (training_job) training_job:steptrace_ranks:count > 6400)

      - record: rank_group:steptrace_gpu_compute_ratio:min
        expr: |
          (min by (training_job, row) (label_replace(steptrace_gpu_compute_ratio, "row", "$1", "rank", "(.*)"))
            and on (training_job) training_job:steptrace_ranks:count <= 64)
          or (min by (training_job, row) (label_replace(steptrace_gpu_compute_ratio, "row", "${1}0", "rank", "(.*)."))
            and on (training_job) training_job:steptrace_ranks:count > 64 <= 640)
          or (min by (training_job, row) (label_replace(steptrace_gpu_compute_ratio, "row", "${1}00", "rank", "(.*)..|."))
            and on (training_job) training_job:steptrace_ranks:count > 640 <= 6400)
          or (min by (training_job, row) (label_replace(steptrace_gpu_compute_ratio, "row", "${1}000", "rank", "(.*)...|..?"))
            and on (training_job) training_job:steptrace_ranks:count > 6400)

      # With no `pages` label in the scrape configuration, links lead to the address that is scraped.
      - record: instance:steptrace_pages:info
        expr: |
          group by (instance, pages) (steptrace_collector_streams{pages!=""}
            or label_replace(steptrace_collector_streams{pages=""}, "pages", "http://$1", "instance", "(.*)"))
