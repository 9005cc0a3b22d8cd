"""Other people's real traces and logs, against figures from outside this project."""

import collections
import decimal
import gzip
import json
import subprocess

import pytest

from tests.support.processes import SHARED, STEPTRACE, ask, run
from tests.support.wire import fields

CORPUS = SHARED / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason="$STEPTRACE_SHARED holds no corpus")
PATTERNS = "kineto/*/*", "tf1/*/*", "horovod/*/*", "tf2/**/*.trace.json.gz", "seeds/000*"
CHROME_TRACES = sorted(path for pattern in PATTERNS for path in CORPUS.glob(pattern))


def one(pattern):
    (path,) = CORPUS.glob(pattern)
    return path


@pytest.fixture
def report(tmp_path):
    def imported(pattern, command):
        run("import", one(pattern), "--job", "job", "--data", tmp_path)
        return ask(command, "job", "--data", tmp_path)

    return imported


@pytest.mark.parametrize("folder", ["corpus", "damaged"])
def test_the_expected_figures(folder):
    command = ["python3", SHARED / "tools/check-figures", SHARED / folder / "expected.json"]
    done = subprocess.run([*command, "--binary", STEPTRACE], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_cannot_be_read_says_why():
    assert "listing" in run("report", one("seeds/002*"), expect=1).stderr
    assert "saved as text" in run("report", one("xplane/*damaged*/*"), expect=1).stderr


def test_the_deepdetect_log(report):
    (device,) = report("seeds/003*", "memory")["devices"]
    assert device["planned_bytes"] == 2_356_134_060
    assert [net["planned_bytes"] for net in device["nets"]] == [1_794_965_388, 561_168_672]
    assert device["layers"][0] == {
        "name": "conv1/7x7_s2 (training)",
        "bytes": 32 * 64 * 112 * 112 * 4,
    }
    messages = [row["message"] for row in report("seeds/003*", "incidents")]
    assert "service myimages training status call failed" in messages


def test_the_device_placement_log(report):
    ops = {row["device"]: row["ops"] for row in report("seeds/004*", "placement")}
    assert ops.pop("gpu:0") > 3000
    assert ops == {"cpu": 11, "gpu:1": 0, "gpu:2": 0, "gpu:3": 0}
    overview = report("seeds/004*", "overview")
    assert (overview["epochs_begun"], overview["epochs_finished"]) == (2, 1)
    assert [(row["name"], row["last"]) for row in overview["logged"]] == [
        ("validation_mse", 0.0016092297405374842)
    ]
    assert "3 of its 4 accelerators (Tesla P100" in overview["verdict"]


def test_gorgonias_page(report):
    assert sum(op["calls"] for op in report("seeds/001*", "ops")) == 608
    assert len(report("seeds/001*", "overview")["host_time"]) == 4


def test_input_on_cpu_agrees_with_tensorboard(report):
    waiting = report("tf2/curie-web-cpu", "input")
    assert waiting["mean_period_ns"] == 6_228_015_000
    assert (round(waiting["mean_input_wait_ns"] / 1e6, 1), round(waiting["share"], 4)) == (
        65.9,
        0.0106,
    )
    assert waiting["stages"][0]["name"].endswith("Generator")
    assert waiting["stages"][0]["self_ns"] > 65_000_000


def test_a_loader_with_no_workers_takes_a_third(report):
    assert 0.31 < report("kineto/tbplugin*", "input")["share"] < 0.36


def test_kernel_totals_agree_with_tensorboard(report):
    theirs = collections.Counter()
    for _, kernel in fields(one("tf2/keras*/**/*.kernel_stats.pb").read_bytes()):
        values = dict(fields(kernel))
        theirs[values[1].decode()] += values[7]
    rows = report("tf2/keras-windows-gpu", "kernels")
    assert {row.get("mangled_name", row["name"]): row["total_ns"] for row in rows} == theirs


def test_xla_work_is_listed_under_the_ops_that_it_names(report):
    ops = {row["name"]: row for row in report("tf2/keras-windows-gpu", "ops")}
    assert ops["Conv2DBackpropFilter"]["self_device_ns"] > 0
    kernels_ns = sum(row["total_ns"] for row in report("tf2/keras-windows-gpu", "kernels"))
    assert 1 <= sum(op.get("self_device_ns", 0) for op in ops.values()) / kernels_ns < 1.1
    placed = {row["device"]: row["names"] for row in report("tf2/keras-windows-gpu", "placement")}
    assert "sequential_3/conv2d_6/Relu" in placed["gpu:0"]


@pytest.mark.parametrize(
    ("log", "steps", "kinds"),
    [
        ("caffe-nv-cifar10", 641, []),
        ("hf-trainer", 81, []),
        ("hf-trainer-cuda-oom", 2, ["out_of_memory"]),
        ("keras-progress", 22, []),
        ("megatron-2021-tp4-pp4", 20, []),
        ("tf1-estimator-ner", 2, []),
        ("torchtitan-cuda-oom", 0, ["out_of_memory"] * 4),
        ("torchtitan-nccl-watchdog", 0, ["collective_timeout"]),
        ("torchtitan-qwen3", 10, []),
    ],
)
def test_logs(report, log, steps, kinds):
    rows = report(f"logs/{log}", "steps")
    assert len(rows) == steps
    assert not any("start" in row for row in rows)
    assert [row["kind"] for row in report(f"logs/{log}", "incidents")] == kinds


def events_of(path):
    """Each event as text, with its times in nanoseconds."""
    raw = path.read_bytes()
    text = (gzip.decompress(raw) if path.suffix == ".gz" else raw).decode().strip()
    if text.endswith(","):
        text = f'{{"traceEvents": {text[:-1]}]}}'
    document = json.loads(text, parse_float=decimal.Decimal)
    events = collections.Counter()
    for event in filter(None, document["traceEvents"]):
        for key, base in ("ts", document.get("baseTimeNanoseconds", 0)), ("dur", 0):
            if key in event:
                event[key] = base + int(
                    decimal.Decimal(event[key] * 1000).to_integral_value(decimal.ROUND_HALF_UP)
                )
        for key in {"pid", "tid"} & event.keys():
            event[key] = str(event[key])
        kept = {key: value for key, value in event.items() if value not in ({}, "")}
        events[json.dumps(kept, sort_keys=True, default=str)] += 1
    return events


@pytest.mark.parametrize("path", CHROME_TRACES, ids=lambda path: path.name[:24])
def test_export_keeps_every_event_and_every_figure(tmp_path, path):
    first, second = ("--data", tmp_path / "first"), ("--data", tmp_path / "second")
    exported = tmp_path / "exported.json"
    run("import", path, "--job", "job", *first)
    run("export", "job", "-o", exported, *first)
    ours, theirs = events_of(exported), events_of(path)
    assert (list(ours - theirs)[:1], list(theirs - ours)[:1]) == ([], [])
    run("import", exported, "--job", "job", *second)
    for command in "steps", "kernels", "ops", "memory":
        assert ask(command, "job", *second) == ask(command, "job", *first), command
