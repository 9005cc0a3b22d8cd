"""A real Prometheus scrapes every replica, and the dashboards count each thing once."""

import re

import pytest

from tests.deploy.test_dashboards import BOARDS, RULES, fill
from tests.e2e.test_prometheus import promtool_complaints
from tests.e2e.traces import trace, write
from tests.support.processes import ROOT, eventually, run
from tests.support.prometheus import Prometheus

# These are of each collector by design, or go by the clock.
OWN = {"Connections", "Disk free", "Events stored", "Bytes stored", "Disk", "Last data"}
OWN |= {"Agents by silence", "GPU-hours wasted"}
COUNTS = {"Jobs": 4, "GPUs": 32, "Incidents": 1, "Agents": 1}


def watch(cluster, name, members):
    (folder := cluster.folder / name).mkdir()
    targets = [{"targets": [member.http for member in members]}]
    config = {
        "rule_files": [str(RULES / "steptrace-rules.yml")],
        "scrape_configs": [{"job_name": "steptrace", "static_configs": targets}],
    }
    prometheus = cluster.keep(Prometheus.configured(folder, config))
    eventually(lambda: prometheus.values("sum(up)") == [len(members)], "the first scrapes")
    return prometheus


def test_replicas_change_no_panel(cluster, shards):
    shards.start(2, replicas=2)
    both, one = watch(cluster, "both", shards.members), watch(cluster, "one", shards.members[::2])
    cluster.node_agent(shards).wait_for("connected")
    where = "--collector", shards.address
    for job in "abcd":
        run("simulate", "--job", job, "--ranks", 8, "--kernels", 40, "--fault", "input", *where)
    write(cluster.folder / "a.log", b"RuntimeError: CUDA out of memory.\n")
    write(cluster.folder / "cut.json", trace(0, range(4))[:-200])
    run("import", cluster.folder / "a.log", cluster.folder / "cut.json", "--job", "odd", *where)
    eventually(lambda: both.values("sum(steptrace_incidents_total)") == [2], "both replicas")
    assert one.values("sum(steptrace_incidents_total)") != [2]

    for each in both, one:
        eventually(
            lambda each=each: len(each.values("training_job_part:steptrace_gpus:wasted")) == 12,
            "the rules",
        )
    compared = {}
    for board in BOARDS:
        for panel in board["panels"]:
            for target in panel["targets"]:
                query = fill(
                    target["expr"].replace("$__rate_interval", "1h"), {"job": "a", "rank": "1"}
                )
                if board["uid"] == "steptrace-cluster":
                    eventually(lambda query=query: both.values(query), query)
                elif panel["title"] not in OWN:
                    # A rate depends a little on when its scrapes fell.
                    slack = 0.3 if "rate(" in query else 1e-6

                    # Until the data is scraped, the two would agree on nothing.
                    has_data = panel["title"] in (*COUNTS, "Batches", "Repairs and losses")

                    def agree(query=query, slack=slack, has_data=has_data):
                        ours, theirs = (sorted(each.values(query)) for each in (both, one))
                        same = ours == pytest.approx(theirs, rel=slack)
                        return same and (any(ours) or not has_data)

                    eventually(agree, f"{panel['title']} to agree: {query}", pause=0.5)
                    compared[panel["title"]] = query
    assert {"Batches", "Repairs and losses"} <= set(compared)
    for title, count in COUNTS.items():
        eventually(lambda title=title, count=count: both.values(compared[title]) == [count], title)

    page = shards.members[0].metrics()
    assert promtool_complaints(page) == (0, "")
    documented = re.findall(
        r"^\| `(steptrace_cluster_\w+)`", (ROOT / "docs/reference.md").read_text(), re.M
    )
    assert sorted(re.findall(r"^# TYPE (steptrace_cluster_\S+)", page, re.M)) == sorted(documented)
    for copies, member in (1, shards.members[2]), (0, shards.members[3]):
        member.stop()
        eventually(
            lambda copies=copies: both.values("max(steptrace_cluster_least_copies)") == [copies],
            "fewer copies",
        )
