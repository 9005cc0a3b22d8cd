"""All jobs at a glance."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import (
    board,
    graph,
    job_link,
    listing,
    number,
    pages_variable,
    stack,
    steps_link,
)

HEALTH = "training_job:steptrace_health:info"
WASTED = "training_job_part:steptrace_gpus:wasted"
PERIOD = "training_job:steptrace_step_period_seconds"
TROUBLED = f'{HEALTH}{{state=~"stalled|failing|agent_lost|straggler|slower"}}'
# A counter's first incidents come with the series itself, and `increase` does not see those.
NEW_INCIDENTS = (
    "(steptrace_incidents_total unless steptrace_incidents_total offset 5m)"
    " or round(increase(steptrace_incidents_total[5m]))"
)


def with_health(query: str) -> str:
    return f"sum by (training_job) ({query}) * on (training_job) group_left (state) {HEALTH}"


def make() -> Dashboard:
    named = "__field.labels.training_job"
    panels = [
        number("Jobs", "Those that are running.", "none", f"count({HEALTH}) or vector(0)"),
        number(
            "In trouble",
            "Jobs that are stalled, failing, out of touch, held back by a rank, or slower than "
            "usual.",
            "none",
            f"count({TROUBLED}) or vector(0)",
            alarming=True,
        ),
        number(
            "Ranks",
            "Of the running jobs.",
            "none",
            f"sum(training_job:steptrace_ranks:count and on (training_job) {HEALTH})",
        ),
        number(
            "GPUs",
            "Those whose work is traced.",
            "none",
            f"sum(training_job:steptrace_gpus:count and on (training_job) {HEALTH})",
        ),
        number(
            "GPUs wasted",
            "GPUs' worth of time that is not spent computing, now.",
            "short",
            f"sum({WASTED})",
        ),
        number(
            "GPU-hours wasted",
            "The same, added up over the dashboard's time range.",
            "short",
            f"sum_over_time(sum({WASTED})[$__range:$__interval]) * $__interval_ms / 3.6e6",
        ),
        listing(
            "Jobs by health",
            "Each running job, the most wasteful first. Its name leads to its dashboard.",
            {
                "GPUs wasted": ("short", with_health(WASTED)),
                "Ranks": (
                    "none",
                    with_health(f"training_job:steptrace_ranks:count or 0 * {HEALTH}"),
                ),
                "Period": ("s", with_health(f"{PERIOD}:median")),
                "Compute": (
                    "percentunit",
                    with_health('training_job_part:steptrace_gpu_time:ratio{part="compute"}'),
                ),
                "Peak memory": (
                    "percentunit",
                    with_health("max by (training_job) (gpu:steptrace_memory_peak:ratio)"),
                ),
            },
            width=24,
        ),
        stack(
            "Health over time",
            "How many jobs are in each state. One is a straggler while some rank is 10% late, and "
            "slower while its period is 10% above the usual.",
            "none",
            {"{{state}}": f"count by (state) ({HEALTH})"},
        ),
        stack(
            "GPU time wasted",
            "In GPUs: eight that idle half the time waste four. Communication and copies count "
            "only "
            "where no compute hides them, and waiting for a slow rank is communication.",
            "short",
            {"{{part}}": f"sum by (part) ({WASTED})"},
        ),
        graph(
            "Period against the usual",
            "The ten jobs that are furthest above their own usual period of the last three hours. "
            "Click a spike for its steps.",
            "percentunit",
            {"{{training_job}}": f"topk(10, {PERIOD}:median / {PERIOD}:usual - 1)"},
        ).data_links([steps_link(named), job_link(named)]),
        stack(
            "Incidents",
            "Those of the five minutes before each point, in all jobs.",
            "none",
            {"{{kind}}": f"sum by (kind) (max by (training_job, kind) ({NEW_INCIDENTS}))"},
        ),
        listing(
            "Incidents by job",
            "Of the jobs that ran in the time range. `steptrace incidents JOB` has their messages.",
            {
                "Incidents": (
                    "none",
                    "max by (training_job, kind) "
                    "(max_over_time(steptrace_incidents_total[$__range]))",
                )
            },
        ),
        listing(
            "Late ranks",
            "The twenty ranks that the others wait for most. A host that recurs across jobs is "
            "suspect.",
            {
                "Lateness": (
                    "percentunit",
                    "topk(20, max by (training_job, rank, host) (steptrace_lateness_ratio)"
                    " and on (training_job) training_job:steptrace_stepping:bool)",
                )
            },
        ),
    ]
    made = board(
        "steptrace-fleet", "Fleet", "Which jobs are in trouble, and what that costs.", panels
    )
    return made.with_variable(pages_variable())
