"""Traces dropped beside two agents give the same figures through PromQL and the CLI."""

import json
import math
import re
import subprocess
import urllib.error
import urllib.parse

import pytest

from tests.e2e.traces import peak_bytes, step_us, trace, write
from tests.gpu import tape
from tests.support.processes import BUILD, ENVIRONMENT, ROOT, STEPTRACE, eventually, fetch, run

STEPS = range(1, 41)


def promtool_complaints(page):
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=page, text=True, capture_output=True
    )
    return done.returncode, done.stdout + done.stderr


def start_prometheus(cluster, collector):
    config = cluster.folder / "prometheus.yml"
    scrape = {"job_name": "steptrace", "static_configs": [{"targets": [collector.http]}]}
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}))
    prometheus = cluster.daemon(
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={cluster.folder / 'tsdb'}",
        "--web.listen-address=127.0.0.1:0",
    )
    address = prometheus.wait_for(r'Listening on"? address=(127\.0\.0\.1:[1-9]\d*)').group(1)
    prometheus.wait_for("Server is ready")

    def promql(query):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": query})
        return [float(series["value"][1]) for series in json.loads(fetch(url))["data"]["result"]]

    return promql


def test_promql_and_the_cli_agree_with_the_traces(cluster):
    collector = cluster.collector()
    promql = start_prometheus(cluster, collector)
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
    log = write(cluster.folder / "a.log", b"loss = 0.5, step = 1\n")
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
    documented = re.findall(r"^\| `(steptrace_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.M)
    assert sorted(re.findall(r"^# TYPE (\S+)", page, re.M)) == sorted(documented)


def test_http_serves_only_its_pages(cluster):
    collector = cluster.collector()
    assert fetch(f"http://{collector.http}/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"http://{collector.http}/README.md")
