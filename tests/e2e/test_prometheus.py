"""Traces dropped beside two agents give the same figures through PromQL and the CLI."""

import math
import re
import signal
import subprocess
import urllib.error

import pytest

from tests.e2e.traces import peak_bytes, step_us, trace, write
from tests.gpu import tape
from tests.support.processes import BUILD, ENVIRONMENT, ROOT, STEPTRACE, eventually, fetch, run
from tests.support.prometheus import Prometheus

STEPS = range(1, 41)


def promtool_complaints(page):
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=page, text=True, capture_output=True
    )
    return done.returncode, done.stdout + done.stderr


def test_promql_and_the_cli_agree_with_the_traces(cluster):
    collector = cluster.collector()
    scrape = {"job_name": "steptrace", "static_configs": [{"targets": [collector.http]}]}
    promql = cluster.keep(
        Prometheus.configured(cluster.folder, {"scrape_configs": [scrape]})
    ).values
    for rank in 0, 1:
        cluster.agent(collector, f"node{rank}", "--host", f"node{rank}")
        folder = cluster.folder / f"node{rank}/vision/train"
        write(folder / "later.json.gz", trace(rank, STEPS[20:]))
        write(folder / "earlier.json", trace(rank, STEPS[:20]))
    eventually(
        lambda: promql("sum(steptrace_step_duration_seconds_count)") == [2 * len(STEPS)],
        "all steps",
    )

    for rank in 0, 1:
        rows = collector.ask("steps", "vision/train", "--host", f"node{rank}")
        assert [(row["rank"], row["step"]) for row in rows] == [(rank, step) for step in STEPS]
        durations = [row["duration_ns"] for row in rows]
        assert durations == [1000 * step_us(rank, step) for step in STEPS]
        gpus = [row["devices"][0] for row in rows]
        assert {(gpu["busy_ns"], gpu["compute_ns"]) for gpu in gpus} == {(600_000, 400_000)}

        def metric(name, labels="", rank=rank):
            own = f'training_job="vision/train", rank="{rank}", host="node{rank}"'
            (value,) = promql(f"steptrace_{name}{{{own}, {labels}}}")
            return pytest.approx(value, rel=1e-12)

        for quantile in 0.5, 0.95, 1:
            nearest = sorted(durations)[math.ceil(quantile * len(durations)) - 1]
            assert metric("step_duration_seconds", f'quantile="{quantile}"') == nearest / 1e9
        for name, field in ("utilization", "busy_ns"), ("compute", "compute_ns"):
            share = sum(gpu[field] for gpu in gpus) / sum(durations)
            assert metric(f"gpu_{name}_ratio", 'device="gpu:0"') == share
        for at, (stream, busy_ns) in enumerate([("7", 400_000), ("20", 300_000)]):
            assert {gpu["streams"][at]["busy_ns"] for gpu in gpus} == {busy_ns}
            share = busy_ns * len(rows) / sum(durations)
            assert metric("gpu_stream_utilization_ratio", f'stream="{stream}"') == share
        peak = max(gpu["peak_allocated_bytes"] for gpu in gpus)
        assert metric("memory_peak_bytes", 'kind="allocated"') == peak == peak_bytes(rank, 40)
        assert metric("last_step_number") == 40

    assert promql("count(steptrace_agent_spool_bytes)") == [2]
    assert promtool_complaints(collector.metrics()) == (0, "")


def test_every_metric_is_clean_and_documented(cluster):
    collector = cluster.collector("--max-disk", "1GB")
    cluster.agent(collector, "idle").wait_for("connected")
    run("simulate", "--steps", 2, "--job", 'odd "name" \\ é', "--collector", collector.address)
    log = write(
        cluster.folder / "a.log", b"loss = 0.5, step = 1\nRuntimeError: CUDA out of memory.\n"
    )
    run("import", log, "--collector", collector.address)
    run("run", "--collector", collector.address, BUILD / "tests/train")
    if not tape.PLAYER.exists():
        pytest.skip("built without NVIDIA's headers, so some metrics cannot be made")
    work = [
        ("inject",),
        ("device", 0, 1, 1),
        ("origin", 0),
        ("begin",),
        ("kernel", 0, 1, 0, 7, 1, "k"),
    ]
    command = STEPTRACE, "run", "--collector", collector.address, tape.PLAYER
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=ENVIRONMENT | tape.WITH_NVML, text=True
    ) as job:
        print(tape.text_of(work), end="", file=job.stdin)

        def sampled():
            print("begin", file=job.stdin, flush=True)
            return "throttled" in collector.metrics()

        eventually(sampled, "a sample of the GPU")
    run("simulate", "--steps", 2, "--fault", "hang", "--collector", collector.address)
    page = collector.metrics()
    assert promtool_complaints(page) == (0, "")
    assert 'steptrace_job_simulated{training_job="odd \\"name\\" \\\\ é"} 1\n' in page
    documented = re.findall(
        r"^\| `(steptrace_\w+)`", (ROOT / "docs/reference.md").read_text(), re.M
    )
    documented = [name for name in documented if not name.startswith("steptrace_cluster_")]
    assert sorted(re.findall(r"^# TYPE (\S+)", page, re.M)) == sorted(documented)


def test_http_serves_only_its_pages(cluster):
    collector = cluster.collector()
    assert fetch(f"http://{collector.http}/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"http://{collector.http}/README.md")


def test_an_agent_is_down_only_if_nobody_told_it_to_stop(cluster):
    collector = cluster.collector()
    agents = {
        name: cluster.agent(collector, name, "--host", name)
        for name in ("stopped", "killed", "running")
    }

    def up():
        return dict(re.findall(r'^steptrace_agent_up.*host="(.*)"} (.)', collector.metrics(), re.M))

    eventually(lambda: up() == dict.fromkeys(agents, "1"), "all three")
    run("run", "--collector", collector.address, BUILD / "tests/train")
    agents["stopped"].stop()
    agents["killed"].stop(signal.SIGKILL)
    eventually(lambda: up() == {"killed": "0", "running": "1"}, "only the killed one to be down")


def test_an_incident_counts_once_by_its_kind(cluster):
    collector = cluster.collector()
    log = write(cluster.folder / "a.log", b"RuntimeError: CUDA out of memory.\n")
    for _ in range(2):
        run("import", log, "--job", "j", "--collector", collector.address)
    found = re.findall("^steptrace_incidents_total(.*)", collector.metrics(), re.M)
    assert found == ['{training_job="j",kind="out_of_memory"} 1']
    run("delete", "j", "--yes", "--collector", collector.address)
    assert "steptrace_incidents_total" not in collector.metrics()
