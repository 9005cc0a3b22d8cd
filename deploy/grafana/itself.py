"""The collector and its agents."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import board, graph, listing, number


def rate(counter: str) -> str:
    return f"sum by (instance) (rate(steptrace_{counter}[$__rate_interval]))"


def once(counter: str, by: str, only: str = "", over: str = "rate") -> str:
    """Summed over all collectors, with a shard's replicas counted as one."""
    span = "$__rate_interval" if over == "rate" else "$__range"
    replicated, single = (
        f'{over}(steptrace_collector_{counter}{{{only}shard{test}""}}[{span}])'
        for test in ("!=", "=")
    )
    return f"sum by ({by}) (max by ({by}, shard) ({replicated}) or {single})"


def make() -> Dashboard:
    spool = "max by (host) (steptrace_agent_spool_bytes / (steptrace_agent_spool_cap_bytes > 0))"
    panels = [
        number(
            "Agents",
            "Nodes' agents that are being heard. Those of single runs are not counted.",
            "none",
            "sum(max by (agent) (steptrace_agent_up))",
        ),
        number(
            "Silent agents",
            "Those that went silent in the last day without being told to stop.",
            "none",
            "sum(1 - max by (host) (steptrace_agent_up))",
            alarming=True,
        ),
        number(
            "Connections",
            "Agents, runs and imports that are sending.",
            "none",
            "sum(steptrace_collector_streams)",
        ),
        number(
            "Refusing",
            "1 while new data is refused, as near a full disk. It then waits in the spools.",
            "none",
            "max(steptrace_collector_refusing)",
            alarming=True,
        ),
        number(
            "Ranks left out",
            "Ranks that --max-series keeps out of Prometheus. They are still stored.",
            "none",
            "sum(max by (shard) (steptrace_collector_ranks_left_out{shard!=''}) "
            "or steptrace_collector_ranks_left_out{shard=''})",
            alarming=True,
        ),
        number(
            "Disk free",
            "On the store's disk.",
            "percentunit",
            "min(steptrace_collector_disk_free_bytes / steptrace_collector_disk_size_bytes)",
        ),
        graph(
            "Events stored",
            "Each second.",
            "short",
            {"{{instance}}": rate("collector_events_total")},
            width=8,
        ),
        graph(
            "Bytes stored",
            "Each second, with summaries. This times the retention is the disk that it takes.",
            "Bps",
            {"{{instance}}": rate("collector_record_bytes_total")},
            width=8,
        ),
        graph(
            "Batches",
            "Each second, by what became of them. Duplicates are harmless retries. Invalid ones "
            "are set aside by their agent.",
            "short",
            {"{{outcome}}": once("batches_total", "outcome")},
            width=8,
        ),
        graph(
            "Spools",
            "The ten fullest, as a share of their cap. At the cap, live steps lose their events.",
            "percentunit",
            {"{{host}}": f"topk(10, {spool})"},
        ),
        graph(
            "Drops",
            "Each second: live events that were dropped, steps that lost their events, and files "
            "and batches that an agent could not deliver.",
            "short",
            {
                "{{flaw}}": once("flaws_total", "flaw", 'flaw=~".*_dropped", ')
                + " or sum by (flaw) (max by (flaw, agent) "
                "(rate(steptrace_agent_flaws_total[$__rate_interval])))"
            },
        ),
        graph(
            "Disk",
            "The store against its --max-disk, and what is free beside it.",
            "bytes",
            {
                "store, {{instance}}": "steptrace_collector_store_bytes",
                "cap, {{instance}}": "steptrace_collector_store_cap_bytes",
                "free, {{instance}}": "steptrace_collector_disk_free_bytes",
            },
        ),
        graph(
            "Expired",
            "What retention deletes each second. Once steps go, the cap is too small even for "
            "the summaries.",
            "short",
            {"{{kind}}": once("expired_total", "kind")},
        ),
        listing(
            "Agents by silence",
            "The fifty that were heard longest ago. A running one reports every 4 s.",
            {
                "Last heard": (
                    "s",
                    "topk(50, time() - max by (host, agent) "
                    "(steptrace_agent_heartbeat_timestamp_seconds and steptrace_agent_up))",
                )
            },
        ),
        listing(
            "Repairs and losses",
            "In the traces received during the time range. `steptrace status` explains each.",
            {
                "Count": (
                    "short",
                    f"round({once('flaws_total', 'flaw', over='increase')})",
                )
            },
        ),
    ]
    return board(
        "steptrace-itself", "Collector and agents", "Whether steptrace is keeping up.", panels
    )
