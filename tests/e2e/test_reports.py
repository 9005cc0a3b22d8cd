"""Reports and exports, on traces and logs whose figures are known by construction."""

import gzip
import json
import re
import signal
import urllib.request

import pytest

from tests.e2e.traces import ORIGIN_US, trace, write
from tests.support.processes import ROOT, STEPTRACE, ask, eventually, run

JAX = ROOT / "tests/fixtures/jax-cpu"


@pytest.fixture
def data(tmp_path):
    return "--data", tmp_path / "store"


def kineto(events, **header):
    for event in events:
        event.update({"ph": "X", "pid": 9, "tid": 9} | event | {"ts": ORIGIN_US + event["ts"]})
    return json.dumps({"schemaVersion": 1, **header, "traceEvents": events}).encode()


def one_layer():
    def memory(ts, change, total, address, name="[memory]"):
        args = {"Device Type": 1, "Device Id": 0, "Bytes": change, "Addr": address}
        return {"ph": "i", "name": name, "ts": ts, "args": args | {"Total Allocated": total}}

    load = "enumerate(DataLoader)#_Iter.__next__"
    launch = {"correlation": 1, "grid": [8, 2, 1], "est. achieved occupancy %": 25}
    gpus = [{"id": index, "name": "A100", "totalGlobalMem": 1000} for index in (0, 1)]
    events = [
        {"cat": "user_annotation", "name": "ProfilerStep#1", "ts": 0, "dur": 100},
        {"cat": "user_annotation", "name": load, "ts": 0, "dur": 30},
        {"cat": "cpu_op", "name": "aten::linear", "ts": 30, "dur": 20},
        {"cat": "cpu_op", "name": "aten::mm", "ts": 32, "dur": 15},
        {"cat": "cuda_runtime", "name": "launch", "ts": 40, "dur": 5, "args": {"correlation": 1}},
        {"cat": "kernel", "name": "_Z4gemmv", "pid": 0, "ts": 50, "dur": 40, "args": launch},
        memory(33, 600, 900, 1),
        memory(60, 50, 950, 2),
        memory(70, -600, 350, 1),
        memory(80, 5000, 350, 0, "[OutOfMemory]"),
    ]
    return kineto(events, deviceProperties=gpus, distributedInfo={"rank": 0, "world_size": 1})


def test_each_report_of_one_known_step(tmp_path, data):
    file = write(tmp_path / "job/a.json", one_layer())
    run("import", file, *data)
    fields = "calls", "total_ns", "self_ns", "device_ns", "self_device_ns"
    ops = {op["name"]: [op.get(field) for field in fields] for op in ask("ops", "job", *data)}
    assert ops["aten::linear"] == [1, 20_000, 5000, 40_000, 0]
    assert ops["aten::mm"] == [1, 15_000, 10_000, 40_000, 40_000]
    (kernel,) = ask("kernels", "job", *data)
    assert (kernel["name"], kernel["grid"], kernel["occupancy"]) == ("gemm()", "8,2,1", 0.25)
    waiting = ask("input", "job", *data)
    assert (waiting["share"], waiting["verdict"]) == (0.3, "highly_input_bound")
    (gpu,) = ask("memory", "job", *data)["devices"]
    assert (gpu["peak_allocated_bytes"], gpu["capacity_bytes"]) == (950, 1000)
    alive = [(holder["name"], holder["bytes"]) for holder in gpu["alive"]]
    assert (alive, gpu["alive_other_bytes"]) == (
        [("aten::linear", 600), ("(outside any op)", 50)],
        300,
    )
    placed = [(row["device"], row["ops"]) for row in ask("placement", "job", *data)]
    assert placed == [("cpu", 1), ("gpu:0", 2), ("gpu:1", 0)]
    (incident,) = ask("incidents", "job", *data)
    assert (incident["kind"], incident["step"], incident["device"]) == ("out_of_memory", 1, "gpu:0")
    assert ask("incidents", "job", "--steps", 2, *data) == []

    overview = ask("overview", "job", *data)
    shares = [overview[f"{part}_share"] for part in ("compute", "input_wait", "other_idle")]
    assert shares == [0.4, 0.3, 0.3]
    assert re.match(
        "It ran out of memory.*highly input-bound.*1 of its 2 .*95%", overview["verdict"]
    )
    assert ask("report", file) == [overview]
    for command in "overview", "ops", "input", "memory", "placement", "incidents":
        assert (
            max(map(len, run(command, "job", *data, env={"COLUMNS": "80"}).stdout.splitlines()))
            <= 80
        )
        assert len(run(command, "job", "--format", "csv", *data).stdout.splitlines()) > 1


def test_a_jax_profile_counts_once_whichever_of_its_files_are_there(tmp_path, data):
    files = sorted(JAX.rglob("localhost.*"))
    assert [file.suffix for file in files] == [".gz", ".pb"]
    figures = []
    for job, paths in enumerate([files[:1], files[1:], files, files[::-1]]):
        for path in paths:
            run("import", path, "--job", job, *data)
        rows = ask("steps", job, *data)
        figures.append(
            [(row["rank"], row["host"], row["step"], row["duration_ns"]) for row in rows]
        )
        # Only the richer file knows the time of day.
        assert ("start" in rows[0]) == (job > 0)
    assert all(other == figures[0] for other in figures)
    # The script that recorded it sleeps for 10 ms in each step.
    assert [(step, ns > 10_000_000) for _, _, step, ns in figures[0]] == [
        (10, True),
        (11, True),
        (12, True),
    ]
    derived = write(tmp_path / "localhost.kernel_stats.pb", b"")
    done = run("import", JAX, derived, *data)
    assert (done.stdout.split(":")[0], done.stderr) == ("jax-cpu", "")


def test_an_export_of_several_ranks_gives_the_same_figures(tmp_path, data):
    for rank in 0, 1:
        write(tmp_path / f"job/{rank}.json", trace(rank, range(1, 6)))
    run("import", tmp_path / "job", *data)
    run("export", "job", "-o", tmp_path / "all.json.gz", *data)
    events = json.loads(gzip.decompress((tmp_path / "all.json.gz").read_bytes()))["traceEvents"]
    assert len({event["pid"] for event in events if event["name"] == "gemm"}) == 2
    again = "--data", tmp_path / "again"
    run("import", tmp_path / "all.json.gz", "--job", "job", *again)
    for command in "steps", "kernels", "ops":
        assert ask(command, "job", *again) == ask(command, "job", *data)
    # With its original, it counts once, whichever came first.
    before = ask("steps", "job", *data)
    run("import", tmp_path / "all.json.gz", "--job", "job", *data)
    run("import", tmp_path / "job", *again)
    assert ask("steps", "job", *data) == ask("steps", "job", *again) == before

    part = json.loads(run("export", "job", "--steps", 3, "--rank", 1, "-o", "-", *data).stdout)
    wanted = json.loads(trace(1, [3]))["traceEvents"]
    assert sorted((event["name"], event["ts"]) for event in part["traceEvents"]) == sorted(
        (event["name"], event["ts"]) for event in wanted
    )
    chart = json.loads(run("export", "job", "--format", "timelines-chart", "-o", "-", *data).stdout)
    assert sum(len(line["data"]) for group in chart for line in group["data"]) == 50
    kept = write(tmp_path / "kept.json", b"kept")
    run("export", "job", "--steps", 99, "-o", kept, *data, expect=1)
    assert kept.read_bytes() == b"kept"


def test_align_makes_collectives_end_together(tmp_path, data):
    for rank, skew, late in (0, 0, 0), (1, 777, 30):
        reduce = {"cat": "kernel", "name": "ncclKernel_AllReduce", "pid": 0}
        events = [
            {"cat": "user_annotation", "name": "ProfilerStep#1", "ts": skew, "dur": 100},
            reduce | {"ts": skew + 10 + late, "dur": 50 - late},
        ]
        write(tmp_path / f"job/{rank}.json", kineto(events, distributedInfo={"rank": rank}))
    run("import", tmp_path / "job", *data)

    def ends(*flags):
        events = json.loads(run("export", "job", "-o", "-", *flags, *data).stdout)["traceEvents"]
        return [event["ts"] + event["dur"] for event in events if "nccl" in event["name"]]

    first, second = ends()
    assert second - first == 777
    assert ends("--align") == [first, first]
    run("import", write(tmp_path / "job/2.json", trace(2, [1])), *data)
    assert "rank 2 shares no" in run("export", "job", "-o", "-", "--align", *data, expect=1).stderr


def test_open_serves_the_trace_once_on_loopback(tmp_path, cluster, data):
    run("import", write(tmp_path / "job/a.json", trace(0, [1])), *data)
    server = cluster.daemon(STEPTRACE, "open", "job", "--no-browser", *data)
    url = server.wait_for(r"perfetto\.dev/#!/\?url=(http://127\.0\.0\.1:9001/\S+)").group(1)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        assert response.headers["Access-Control-Allow-Origin"] == "https://ui.perfetto.dev"
        assert len(json.load(response)["traceEvents"]) == 6
    assert server.process.wait(timeout=60) == 0


def log_lines(steps):
    return "".join(f"loss = {1 / step}, step = {step} (0.5 sec)\n" for step in steps).encode()


def test_a_log_that_grew_adds_only_its_new_lines_and_traced_steps_count_once(tmp_path, data):
    log = tmp_path / "job/train.log"
    for last in 3, 300, 300:
        run("import", write(log, log_lines(range(1, last + 1))), *data)
    run("import", write(tmp_path / "job/a.json", trace(0, [2, 3])), *data)
    rows = ask("steps", "job", *data)
    assert sorted(row["step"] for row in rows) == list(range(1, 301))
    assert [row["step"] for row in rows if row["step_source"] == "marker"] == [2, 3]
    assert rows[0] == {
        **{"job": "job", "attempt": 1, "rank": 0, "step": 1, "step_source": "log"},
        **{"steps_covered": 1, "duration_ns": 500_000_000, "period_ns": 500_000_000, "loss": 1},
        **{"partial": False, "notes": [], "logged": {"loss": 1}, "devices": []},
    }
    (job,) = ask("jobs", *data)
    assert (job["ranks"], job["attempts"], job["steps"]) == (1, 1, 300)
    assert ask("overview", "job", *data)["median_duration_ns"] == 500_000_000


def test_a_step_filter_finds_the_line_that_covers_it(tmp_path, data):
    run("import", write(tmp_path / "job/train.log", log_lines([100, 200, 300])), *data)
    for steps, wanted in ("150-160", [200]), ("200", [200]), ("200-201", [200, 300]), ("1", [100]):
        assert [row["step"] for row in ask("steps", "job", "--steps", steps, *data)] == wanted


def test_a_second_model_in_one_keras_log_is_no_slowdown(tmp_path, data):
    lines = [
        f"Epoch {epoch}/6\n9/9 [======] - 1s {ms}ms/step - loss: 0.5\n"
        for ms in (2, 40)
        for epoch in range(1, 7)
    ]
    run("import", write(tmp_path / "job/train.log", "".join(lines).encode()), *data)
    overview = ask("overview", "job", *data)
    assert (overview["attempts"], overview["trend"]) == (2, 0)


def test_a_rule_that_could_do_nothing_is_refused(tmp_path):
    rules = write(tmp_path / "my.rules", b"# mine\nplanned needs \\d+ bytes\n")
    log = write(tmp_path / "train.log", log_lines([1]))
    error = run("report", log, "--log-rules", rules, expect=2).stderr
    assert "line 2: a planned rule needs a group named bytes" in error


def test_tail_follows_rotation_truncation_and_its_own_restart(cluster):
    collector = cluster.collector()
    agent = cluster.agent(collector, "unused", "--tail", cluster.folder / "logs/*/train.log")
    log = write(cluster.folder / "logs/job/train.log", log_lines([1, 2]) + b"loss = 0.2")

    def wait_for(last):
        def rows():
            found = collector.ask("steps", "job") if collector.ask("jobs") else []
            return found if any(row["step"] == last for row in found) else None

        found = eventually(rows, f"step {last}")
        assert [(row["attempt"], row["step"]) for row in found] == [
            (1, step) for step in range(1, last + 1)
        ]
        return {row["step"]: row for row in found}

    wait_for(2)
    with log.open("ab", buffering=0) as writer:
        writer.write(b"5, step = 3\n")
        assert wait_for(3)[3]["loss"] == 0.25
        agent.stop(signal.SIGKILL)
        agent.start()
        agent.wait_for("following")
        log.rename(log.with_suffix(".log.1"))
        writer.write(log_lines([4]))
    write(log, log_lines([5, 6]))
    eventually(lambda: len(collector.ask("steps", "job")) == 6, "both files")
    wait_for(6)
    write(log, log_lines([7, 8, 9]) + b"RuntimeError: CUDA out of memory\n")
    wait_for(9)
    (incident,) = eventually(lambda: collector.ask("incidents", "job"), "the incident")
    assert (incident["kind"], incident["step"]) == ("out_of_memory", 9)
    assert re.search(
        r'steptrace_step_duration_seconds\{.*quantile="1"\} 0.5\n', collector.metrics()
    )
