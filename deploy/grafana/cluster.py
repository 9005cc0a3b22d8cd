"""Collectors on Kafka. It is empty for a single collector."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import board, graph, listing, number, stack

STATE = "steptrace_cluster_partition_state"
INFO = "steptrace_cluster_info"


def of_collector(query: str) -> str:
    return f"{query} * on (instance) group_left (shard) {INFO}"


def make() -> Dashboard:
    lag = "max by (instance) (steptrace_cluster_lag_seconds)"
    waiting = "sum by (instance) (steptrace_cluster_lag_entries)"
    panels = [
        number("Shards", "As --shard has it.", "none", f"count(count by (shard) ({INFO}))"),
        number("Collectors", "Those that Prometheus can scrape.", "none", f"count({INFO})"),
        number(
            "Fewest copies",
            "Of any partition. At 0, some jobs cannot be queried.",
            "none",
            "max(steptrace_cluster_least_copies)",
        ),
        number(
            "Not answering",
            "Collectors that another cannot reach.",
            "none",
            "sum(1 - min by (peer) (steptrace_cluster_peer_up)) or vector(0)",
            alarming=True,
        ),
        number(
            "Without Kafka",
            "Collectors for which Kafka does not answer.",
            "none",
            "sum(1 - steptrace_cluster_kafka_up)",
            alarming=True,
        ),
        number(
            "Stopped partitions",
            "Those that some collector cannot follow. `steptrace status` says why.",
            "none",
            f'count(count by (partition) ({STATE}{{state="stopped"}})) or vector(0)',
            alarming=True,
        ),
        graph(
            "Lag",
            "The ten collectors that are furthest behind Kafka. Up to a second is none.",
            "s",
            {"{{instance}}": f"topk(10, {lag})"},
            width=8,
        ),
        graph(
            "Events by shard",
            "Stored each second, in the ten busiest. A job is on one shard, whatever its size.",
            "short",
            {
                "shard {{shard}}": "topk(10, max by (shard) "
                '(rate(steptrace_collector_events_total{shard!=""}[$__rate_interval])))'
            },
            width=8,
        ),
        stack(
            "Partitions by state",
            "Of all collectors. They are fetched when a disk is new or shards are added.",
            "none",
            {"{{state}}": f"count by (state) ({STATE})"},
            width=8,
        ),
        listing(
            "Collectors and their partitions",
            "Who holds what, and how far behind it is.",
            {
                "Lag": ("s", of_collector(lag)),
                "Entries waiting": ("short", of_collector(waiting)),
                "Partitions": ("none", of_collector(f"count by (instance) ({STATE})")),
                "Store": (
                    "bytes",
                    of_collector("max by (instance) (steptrace_collector_store_bytes)"),
                ),
            },
            width=24,
        ),
    ]
    return board(
        "steptrace-cluster", "Cluster", "Ownership and lag, for collectors on Kafka.", panels
    )
