"""The committed dashboards, rules and scrape configuration, against a real Prometheus."""

import json
import re
import time

import pytest
import yaml

from deploy.grafana import generate
from tests.deploy.hosts import addresses, output
from tests.support.processes import BUILD, ROOT, SANITIZED, STEPTRACE, eventually, run
from tests.support.prometheus import Prometheus

BOARDS = [json.loads(path.read_text()) for path in sorted(generate.FOLDER.glob("*.json"))]
RULES = ROOT / "deploy/prometheus"
ALERTS = yaml.safe_load((RULES / "steptrace-alerts.yml").read_text())["groups"][0]["rules"]
# The machine's disk may really be nearly full.
FIRING = 'ALERTS{alertstate="firing", alertname!="SteptraceDiskNearlyFull"}'


class Watched:
    """A collector with TLS and tokens, and Prometheus. Only its alerts' waits are shortened."""

    def __init__(self, cluster, credentials, scrape_seconds=1):
        collector = cluster.daemon(
            *(
                STEPTRACE,
                "collector",
                "--data",
                cluster.folder / "store",
                "--max-disk",
                "10GB",
                "--window",
                "3s",
            ),
            *(
                "--listen",
                "127.0.0.1:0",
                "--http",
                "127.0.0.1:0",
                "--access",
                credentials / "access",
            ),
            *("--tls-cert", credentials / "server.pem", "--tls-key", credentials / "server.key"),
        )
        grpc, self.http = addresses(collector)
        self.where = (
            "--collector",
            grpc,
            "--tls-ca",
            credentials / "ca.pem",
            "--token-file",
            credentials / "admin.token",
        )
        for path in RULES.glob("steptrace-*.yml"):
            rules = yaml.safe_load(path.read_text())
            for rule in rules["groups"][0]["rules"]:
                # That one holds until the first scrape.
                if rule.get("alert") != "SteptraceCollectorDown":
                    rule.pop("for", None)
            (credentials / path.name).write_text(json.dumps(rules))
        config = (RULES / "prometheus.yml").read_text().replace("collector.example:7711", self.http)
        self.prometheus = cluster.keep(
            Prometheus.configured(credentials, yaml.safe_load(config), scrape_seconds)
        )

    def simulate(self, job, *flags):
        run("simulate", "--job", job, "--kernels", 40, *flags, *self.where)

    def firing(self):
        return self.prometheus.labels(FIRING, "alertname", "training_job", "rank")

    def health(self):
        return dict(
            self.prometheus.labels("training_job:steptrace_health:info", "training_job", "state")
        )


def fill(query, variables):
    variables = variables | {
        "__rate_interval": "1m",
        "__range": "1h",
        "__interval": "1s",
        "__interval_ms": "1000",
    }
    return re.sub(r"\$(\w+)", lambda name: variables[name[1]], query)


def test_every_query_has_data_and_each_fault_fires_its_alert(cluster, credentials):
    watched = Watched(cluster, credentials)
    prometheus = watched.prometheus
    agent = cluster.daemon(STEPTRACE, "agent", "--state", cluster.folder / "agent", *watched.where)
    agent.wait_for("connected")
    for job in "healthy", "slows":
        watched.simulate(job, "--ranks", 8)
    eventually(lambda: watched.health() == {"healthy": "healthy", "slows": "healthy"}, "both jobs")
    usual = "training_job:steptrace_step_period_seconds:median"
    eventually(
        lambda: min(prometheus.values(f"count_over_time({usual}[1h])")) >= 20, "a usual period"
    )
    assert prometheus.values(f"count_over_time({FIRING}[1h])") == []

    watched.simulate("slows", "--ranks", 8, "--steps", 20, "--fault", "link", "--fault-step", 1)
    watched.simulate("faulty", "--ranks", 8, "--fault", "input", "--fault-rank", 5)
    watched.simulate("hung", "--fault", "hang")
    expected = {
        ("SteptraceStraggler", "faulty", "5"),
        ("SteptraceJobSlower", "slows", ""),
        ("SteptraceJobStalled", "hung", ""),
    }
    # The simulator sends one heartbeat, and so its hung job is soon lost too.
    expected.add(("SteptraceJobLost", "hung", ""))
    seen = set()
    eventually(lambda: seen.update(watched.firing()) or seen >= expected, "the alerts")
    assert seen == expected
    health = {"healthy": "healthy", "slows": "slower", "faulty": "straggler"}
    had = prometheus.labels(
        "last_over_time(training_job:steptrace_health:info[1h])", "training_job", "state"
    )
    assert had >= set(health.items())
    assert {state for job, state in had if job == "healthy"} == {"healthy"}
    assert {4} == set(
        prometheus.values(
            'max_over_time(training_job_part:steptrace_gpus:wasted{part="stalled"}[1h])'
        )
    )
    shares = prometheus.values('training_job_part:steptrace_gpu_time:ratio{training_job="faulty"}')
    assert (len(shares), sum(shares)) == (4, pytest.approx(1))
    # Only a live job has the host's phases.
    run("run", "--job", "live", *watched.where, BUILD / "tests/train")

    checked = 0
    # tests/cluster has the data for the first.
    for board in BOARDS[1:]:
        variables = {}
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = prometheus.api(f"label/{label}/values", **{"match[]": fill(series, variables)})
            variables[variable["name"]] = {
                "job": "faulty",
                "rank": "5",
                "pages": f"https://{watched.http}",
            }[variable["name"]]
            assert variables[variable["name"]] in values
        for panel in board["panels"]:
            for target in panel["targets"]:
                live = {"job": "live"} if "phase_ratio" in target["expr"] else {}
                query = fill(target["expr"], variables | live)

                def answer(query=query, instant=target["instant"]):
                    if instant:
                        return prometheus.values(query)
                    now = time.time()
                    return prometheus.api(
                        "query_range", query=query, start=now - 60, end=now, step=2
                    )["result"]

                eventually(answer, f"data for {panel['title']}: {query}")
                checked += 1
    assert checked >= 60
    assert {
        rule["health"] for group in prometheus.api("rules")["groups"] for rule in group["rules"]
    } == {"ok"}


def test_4096_ranks_give_panels_that_can_be_read(cluster, credentials):
    watched = Watched(cluster, credentials, scrape_seconds=30 if SANITIZED else 15)
    watched.simulate(
        "large",
        "--ranks",
        4096,
        "--steps",
        4,
        "--fault",
        "input",
        "--fault-step",
        1,
        "--fault-rank",
        2345,
    )
    heat = 'rank_group:steptrace_lateness_ratio:max{training_job="large"}'
    eventually(lambda: len(watched.prometheus.values(heat)) == 41, "a row for each hundred ranks")
    assert watched.prometheus.labels(f"{heat} > 0.1", "row") == {("2300",)}
    for panel in (panel for board in BOARDS for panel in board["panels"]):
        queries = [
            fill(target["expr"], {"job": "large", "rank": "0"}) for target in panel["targets"]
        ]
        series = sum(len(watched.prometheus.values(query)) for query in queries)
        assert series <= {"stat": 1, "timeseries": 12, "table": 20, "heatmap": 64}[panel["type"]], (
            panel["title"]
        )


def test_the_json_is_what_the_generator_writes():
    assert generate.files() == {path: path.read_text() for path in generate.FOLDER.iterdir()}, (
        "run ./dev dashboards"
    )
    assert [board["uid"] for board in BOARDS] == [
        "steptrace-cluster",
        "steptrace-fleet",
        "steptrace-itself",
        "steptrace-job",
    ]
    for panel in (panel for board in BOARDS for panel in board["panels"]):
        assert panel["description"].endswith(".")
        assert panel["datasource"]["uid"] == "${datasource}"


def test_each_alert_has_a_firing_and_a_quiet_case():
    cases = ROOT / "tests/deploy/alerts.yml"
    output("promtool", "test", "rules", cases)
    tests = yaml.safe_load(cases.read_text())["tests"]
    covered = {
        (check["alertname"], bool(check.get("exp_alerts")))
        for test in tests
        for check in test["alert_rule_test"]
    }
    assert covered == {(alert["alert"], fires) for alert in ALERTS for fires in (True, False)}


def test_the_runbook_names_each_alerts_command_and_it_runs(cluster):
    collector = cluster.collector()
    run("simulate", "--job", "JOB", "--fault", "hang", "--collector", collector.address)
    entries = dict(
        part.split("\n", 1) for part in (ROOT / "docs/runbook.md").read_text().split("\n## ")[1:]
    )
    assert list(entries) == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        command = re.sub("'{{.*}}'", "JOB", alert["annotations"]["command"])
        assert f"`{command}`" in entries[alert["alert"]]
        assert run(*command.split()[1:], "--collector", collector.address).stdout
