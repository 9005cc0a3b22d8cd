"""One job. No panel draws a line for each rank, so that thousands stay readable."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import (
    Queries,
    board,
    graph,
    heat_map,
    listing,
    number,
    pages_variable,
    stack,
    steps_link,
    variable,
)

JOB = 'training_job="$job"'
RANK = f'{JOB}, rank="$rank"'
FOLDED = (
    "Above 64 ranks, a row stands for 10, 100 or 1,000, is named for the first, "
    "and shows the worst."
)
SPREAD = (
    "The median and the 95th percentile are of a typical rank's steps in the rolling window, and "
    "the longest is of any rank. Click a spike for its steps."
)


def spread(metric: str) -> Queries:
    return {
        "median": f'quantile(0.5, {metric}{{{JOB}, quantile="0.5"}})',
        "95th percentile": f'quantile(0.5, {metric}{{{JOB}, quantile="0.95"}})',
        # Prometheus 3 stores it as 1.0.
        "longest": f'max({metric}{{{JOB}, quantile=~"1|1.0"}})',
    }


def band(series: str) -> Queries:
    return {
        "highest": f"max({series})",
        "median": f"quantile(0.5, {series})",
        "lowest": f"min({series})",
    }


def make() -> Dashboard:
    period = "training_job:steptrace_step_period_seconds"
    memory = f"gpu:steptrace_memory_peak:ratio{{{JOB}}}"
    throughput = (
        f"sum by (counter) (max by (rank, counter) (steptrace_throughput_per_second{{{JOB}}}))"
    )
    busy = "steptrace_gpu_utilization_ratio"
    streams = f"steptrace_gpu_stream_utilization_ratio{{{RANK}}}"
    numbers = [
        number(
            "Step",
            "The latest that any rank has finished.",
            "none",
            f"max(steptrace_last_step_number{{{JOB}}})",
        ),
        number(
            "Last data",
            "How long ago a step last arrived.",
            "s",
            f"time() - max(steptrace_last_arrival_timestamp_seconds{{{JOB}}})",
        ),
        number(
            "Period",
            "From one step's end to the next one's, less checkpoints and evaluation.",
            "s",
            f"{period}:median{{{JOB}}}",
        ),
        number(
            "Ranks",
            "Those that have sent steps lately.",
            "none",
            f"training_job:steptrace_ranks:count{{{JOB}}}",
        ),
        number(
            "Compute",
            "The share of the period in which its GPUs compute.",
            "percentunit",
            f'training_job_part:steptrace_gpu_time:ratio{{{JOB}, part="compute"}}',
        ),
        number(
            "Peak memory",
            "The most that is allocated on any GPU, as a share of that GPU.",
            "percentunit",
            f"max({memory})",
        ),
    ]
    over_time = [
        graph(
            "Step time",
            f"A step lasts until the GPU work that it launched has ended. {SPREAD}",
            "s",
            spread("steptrace_step_duration_seconds"),
        ),
        graph(
            "Period",
            f"Step time plus the gap before the step. {SPREAD}",
            "s",
            spread("steptrace_step_period_seconds") | {"usual": f"{period}:usual{{{JOB}}}"},
        ),
        stack(
            "Where the step goes: GPU",
            "Shares of the period, over all GPUs. Communication and copies count only where no "
            "compute hides them.",
            "percentunit",
            {"{{part}}": f"training_job_part:steptrace_gpu_time:ratio{{{JOB}}}"},
        ).max(1),
        graph(
            "Where the step goes: host",
            "Shares of the period. Input wait counts only while no GPU computes. Phases come "
            "from `steptrace run`.",
            "percentunit",
            {
                "input wait, mean": f"avg(steptrace_input_wait_ratio{{{JOB}}})",
                "input wait, worst rank": f"max(steptrace_input_wait_ratio{{{JOB}}})",
                "{{phase}}": f"avg by (phase) (steptrace_phase_ratio{{{JOB}}})",
            },
        ),
        heat_map(
            "Lateness by rank",
            "How much less a rank waits than those that wait most, as a share of the period. The "
            "others wait for one "
            f"that stands out. A pipeline has none: use `steptrace stragglers`. {FOLDED}",
            f"rank_group:steptrace_lateness_ratio:max{{{JOB}}}",
            0.3,
        ),
        heat_map(
            "Compute by rank",
            f"The share of the step in which the rank's GPU computes. {FOLDED}",
            f"rank_group:steptrace_gpu_compute_ratio:min{{{JOB}}}",
            1,
            low_is_bad=True,
        ),
        graph(
            "Utilization by GPU",
            "The share of the step in which a GPU runs any work, across GPUs. Waiting in a "
            "collective counts as work.",
            "percentunit",
            band(f"{busy}{{{JOB}}}")
            | {"rank $rank, {{device}}": f"max by (device) ({busy}{{{RANK}}})"},
        ).max(1),
        graph(
            "Utilization by stream, rank $rank",
            "The share of the step in which each of the chosen rank's busiest streams runs work.",
            "percentunit",
            {"{{device}}, stream {{stream}}": f"topk(12, max by (device, stream) ({streams}))"},
        ).max(1),
        graph(
            "Peak memory against capacity",
            "The highest peak of any GPU, and the smallest GPU. Allocated is what tensors hold, "
            "reserved "
            "what the allocator holds, and used what the driver reports.",
            "bytes",
            {
                "{{kind}}": f'max by (kind) (steptrace_memory_peak_bytes{{{JOB}, device!="cpu"}})',
                "capacity": f"min(steptrace_memory_capacity_bytes{{{JOB}}})",
            },
            width=8,
        ),
        graph(
            "Loss",
            "Each rank's latest, from its log or from `steptrace.value`.",
            "short",
            band(f"steptrace_loss{{{JOB}}}"),
            width=8,
        ),
        graph(
            "Throughput",
            "What all ranks together count in a second, such as tokens.",
            "short",
            {"{{counter}}": throughput},
            width=8,
        ),
    ]
    lists = [
        listing(
            "Late ranks",
            "The twenty that the others wait for most. `steptrace stragglers JOB` gives the cause.",
            {
                "Lateness": (
                    "percentunit",
                    f"topk(20, max by (rank, host) (steptrace_lateness_ratio{{{JOB}}}))",
                )
            },
            width=8,
        ),
        listing(
            "Least busy GPUs",
            "The twenty with the lowest utilization.",
            {
                "Utilization": (
                    "percentunit",
                    f"bottomk(20, min by (rank, host, device) ({busy}{{{JOB}}}))",
                )
            },
            width=8,
            rising=True,
        ),
        listing(
            "Fullest GPUs",
            "The twenty with the highest allocated peak, as a share of their memory.",
            {"Peak": ("percentunit", f"topk(20, max by (rank, host, device) ({memory}))")},
            width=8,
        ),
    ]
    for panel in over_time:
        if panel.build().type_val == "timeseries":
            panel.data_links([steps_link()])
    made = board(
        "steptrace-job",
        "Job",
        "How long one job's steps take, where that goes, and which ranks lag.",
        numbers + over_time + lists,
    )
    return (
        made.with_variable(
            variable("job", "Job", "training_job:steptrace_ranks:count", "training_job")
        )
        .with_variable(
            variable("rank", "Rank", f"steptrace_last_arrival_timestamp_seconds{{{JOB}}}", "rank")
        )
        .with_variable(pages_variable())
    )
