"""The probe's GPU code and the agent's, driven through their real entry points by stand-ins."""

import ctypes.util
import json
import subprocess
import sys

import pytest

from tests.gpu.tape import MS, PLAYER, STAND_INS, WITH_NVML, replay, text_of
from tests.support.processes import (
    BUILD,
    ENVIRONMENT,
    ROOT,
    SHARED,
    STEPTRACE,
    ask,
    eventually,
    run,
)

pytestmark = pytest.mark.skipif(not PLAYER.exists(), reason="built without NVIDIA's headers")
# Everything is played at once, and the job itself starts this much later.
START = [("inject",), ("origin", 500 * MS)]


def step(number, work=None):
    """Step n takes 100 ms, and launches a kernel that runs from 10 to 60 ms into it."""
    start = (number - 1) * 100 * MS
    if work is None:
        work = [("kernel", start + 10 * MS, start + 60 * MS, 0, 7, number, "_Z4gemmv")]
    launch = "call", start + MS, start + 2 * MS, number, "cudaLaunchKernel"
    return [launch, *work, ("step", start, start + 100 * MS, number)]


def never_idle(number):
    return [("kernel", (number - 1) * 100 * MS, number * 100 * MS, 0, 7, number, "gemm")]


def steps(first, last):
    return [line for number in range(first, last + 1) for line in step(number)]


class Played:
    def __init__(self, folder, lines, *flags, player=PLAYER, env=None):
        self.store = folder / "store"
        command = STEPTRACE, "run", "--job", "j", "--data", self.store, *flags, player
        environment = ENVIRONMENT | WITH_NVML | (env or {})
        done = subprocess.run(
            command,
            input=text_of(lines),
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        self.said, self.summary = done.stdout.split(), done.stderr
        self.steps = self.ask("steps")

    def ask(self, *words):
        return ask(words[0], "j", *words[1:], "--data", self.store)

    def busy(self):
        return [row["devices"][0].get("busy_ns") if row["devices"] else None for row in self.steps]

    def notes(self):
        return [[note.split(":")[0] for note in row["notes"]] for row in self.steps]

    def events(self):
        return json.loads(run("export", "j", "--data", self.store, "-o", "-").stdout)["traceEvents"]


class Running:
    """A player that waits for more lines, with an agent and a collector of its own."""

    def __init__(self, cluster):
        self.collector = cluster.collector()
        command = STEPTRACE, "run", "--job", "j", "--collector", self.collector.address, PLAYER
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, env=ENVIRONMENT | WITH_NVML, text=True
        )

    def play(self, lines):
        print(text_of(lines), end="", file=self.process.stdin, flush=True)

    def steps(self):
        return self.collector.ask("steps", "j") if self.collector.ask("jobs") else []


@pytest.fixture
def running(cluster, tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "STAND_IN_XID", str(tmp_path / "xid"))
    job = Running(cluster)
    yield job
    job.process.communicate(timeout=60)


@pytest.mark.parametrize("player", ["player", "old_player"])
def test_work_goes_to_the_step_that_launched_it_however_late_it_runs(tmp_path, player):
    ahead = [("kernel", 110 * MS, 900 * MS, 0, 7, 2, "_Z4gemmv")]
    graph = [("call", 205 * MS, 206 * MS, 9, "cudaGraphLaunch")]
    graph += [("kernel", (900 + n) * MS, (901 + n) * MS, 0, 7, 9, "node") for n in (2, 0, 1)]
    graph += [("call", 207 * MS, 208 * MS, 10, "cudaGetDevice")]
    graph += [("call", 208 * MS, 209 * MS, 11, "cudaMemcpyAsync")]
    graph += [(copy, 210 * MS, 220 * MS, 0, 13, 11, 1) for copy in ("copy", "peer_copy", "memset")]
    lines = [*START, *step(1), *step(2, ahead), *step(3, graph), ("wait", 1500 * MS)]
    job = Played(tmp_path, lines, player=STAND_INS / player)
    assert [row["duration_ns"] for row in job.steps] == [100 * MS, 800 * MS, 3 * MS]
    assert job.busy() == [50 * MS, 790 * MS, 3 * MS]
    assert job.notes() == [[], [], []]
    streams = job.steps[1]["devices"][0]["streams"]
    assert [(row["stream"], row["busy_ns"]) for row in streams] == [
        ("7", 790 * MS),
        ("13", 10 * MS),
    ]
    assert {row["name"]: row["calls"] for row in job.ask("kernels", "--copies", "--steps", 3)} == {
        "node": 3,
        "Memcpy HtoD (Pinned -> Device)": 1,
        "Memcpy PtoP (Device -> Device)": 1,
        "Memset (Device)": 1,
    }
    gemm = job.ask("kernels")[0]
    assert (gemm["name"], gemm["grid"], gemm["block"], gemm["registers"]) == (
        "gemm()",
        "70000,2,1",
        "128,1,1",
        32,
    )
    calls = {event["name"] for event in job.events() if event.get("cat") == "cuda_runtime"}
    assert calls == {"cudaLaunchKernel", "cudaGraphLaunch", "cudaMemcpyAsync"}


def test_untimed_and_dropped_records_are_counted_apart_and_mark_their_steps(tmp_path):
    untimed = [("kernel", "-", "-", 0, 7, 2, "lost")]
    lines = [*START, *step(1), *step(2, untimed), *step(3), ("wait", 2000 * MS)]
    lines += [("begin",), ("drop", 5), ("wait", 2500 * MS), ("end",)]
    job = Played(tmp_path, lines)
    assert job.notes()[1] == ["event_untimed"]
    assert job.notes()[3] == ["event_dropped"]
    assert "event_untimed" not in job.notes()[0] + job.notes()[2]
    status = ask("status", "--data", job.store)
    assert (status["event_untimed"], status["event_dropped"]) == (1, 5)


def test_a_hung_kernel_makes_its_step_partial_until_it_ends(running):
    stuck = [("kernel", 110 * MS, 10_100 * MS, 0, 7, 2, "stuck")]
    running.play([*START, *step(1), *step(2, stuck)])
    rows = eventually(lambda: len(found := running.steps()) == 2 and found, "both steps")
    assert (rows[1]["partial"], rows[1]["notes"][0].split(":")[0]) == (True, "device_work_missing")
    eventually(lambda: not any(row["partial"] for row in running.steps()), "its end")
    assert [row["duration_ns"] for row in running.steps()] == [100 * MS, 10_000 * MS]
    assert [row["calls"] for row in running.collector.ask("kernels", "j")] == [1, 1]


def test_a_few_records_are_not_held_until_a_buffer_is_full(running):
    running.play([("declare", "cudaLaunchKernel"), *START])
    for number in range(1, 41):
        running.play([("wait", (number - 3) * 100 * MS), *step(number, never_idle(number))])
    running.play(step(41, [("kernel", 4100 * MS, 3600_000 * MS, 0, 7, 41, "stuck")]))
    eventually(lambda: any(not row["partial"] for row in running.steps()), "a whole step")


def test_giving_way_to_a_profiler_costs_only_the_step_that_is_still_running(tmp_path):
    late = [("kernel", 210 * MS, 3600_000 * MS, 0, 7, 3, "late")]
    job = Played(tmp_path, [*START, *steps(1, 2), *step(3, late), ("wait", 400 * MS), ("yield",)])
    assert (job.busy()[:2], job.notes()) == ([50 * MS] * 2, [[], [], ["event_untimed"]])


def test_a_kernel_that_never_ends_does_not_hold_up_the_exit(tmp_path):
    stuck = [("kernel", 110 * MS, 3600_000 * MS, 0, 7, 2, "stuck")]
    job = Played(tmp_path, [*START, *step(1), *step(2, stuck), ("wait", 300 * MS)])
    assert job.busy()[0] == 50 * MS
    assert [row["partial"] for row in job.steps] == [False, True]


def test_a_profiler_that_came_first_keeps_cupti(tmp_path):
    job = Played(tmp_path, [("subscribe",), *START, *steps(1, 2), ("tell_use",)])
    assert job.said == ["0", "10"]
    assert (job.busy(), job.notes()) == ([None] * 2, [["no_device_data"]] * 2)
    assert "no GPU data, because another profiler has CUPTI" in job.summary


def test_a_profiler_that_comes_later_gets_cupti_as_it_was(tmp_path):
    lines = [*START, *steps(1, 2), ("wait", 300 * MS), ("yield",), ("tell_use",), ("subscribe",)]
    job = Played(tmp_path, [*lines, ("origin", 0), *steps(3, 4)])
    assert job.said == ["00", "0"]
    assert job.busy() == [50 * MS, 50 * MS, None, None]
    assert job.notes() == [[], [], ["no_device_data"], ["no_device_data"]]


def test_a_profiler_that_takes_the_records_unasked_is_not_taken_for_an_idle_gpu(tmp_path):
    lines = [*START, *step(1), ("wait", 1000 * MS), ("take_records",)]
    for number in range(11, 41):
        lines += [("wait", (number - 1) * 100 * MS), *step(number)]
    job = Played(tmp_path, [*lines, ("tell_use",)])
    assert job.said == ["01"]
    # On a busy machine, the first step's records may not have been fetched in time either.
    assert job.busy() in ([50 * MS] + [None] * 30, [None] * 31)


def test_a_profiler_that_starts_before_cuda_keeps_cupti_and_a_cpu_job_lacks_nothing(tmp_path):
    job = Played(tmp_path, [("yield",), ("begin",), ("end",), *START, *step(2), ("tell_use",)])
    assert (job.said, job.notes()) == (["00"], [[], ["no_device_data"]])


def test_another_tools_injection_is_left_alone(tmp_path):
    job = Played(
        tmp_path, [*START, *step(1), ("tell_use",)], env={"CUDA_INJECTION64_PATH": "nsys.so"}
    )
    assert (job.said, job.notes()) == (["00"], [["no_device_data"]])


def test_a_forked_child_leaves_cupti_alone(tmp_path):
    job = Played(tmp_path, [*START, *step(1), ("fork",), *step(2), ("wait", 300 * MS)])
    assert job.busy() == [50 * MS] * 2


@pytest.mark.parametrize("version", [4, 5])
def test_a_collective_is_joined_to_its_kernel(tmp_path, version):
    lines = [("inject",), ("begin",), ("origin", 0)]
    for number, (function, count, dtype) in enumerate(
        [
            ("AllReduce", 1000, "ncclBfloat16"),
            ("ReduceScatter", 10, "ncclFloat32"),
            ("Send", 7, "ncclFloat8e4m3"),
        ],
        1,
    ):
        lines += [
            ("launch_now", number),
            ("collective", version, function, 40 + number, count, dtype),
        ]
        lines += [
            (
                "kernel",
                number * 100 * MS,
                (number * 100 + 5) * MS,
                0,
                20,
                number,
                "ncclDevKernel_Generic",
            )
        ]
    job = Played(tmp_path, [*lines, ("end",), ("wait", 400 * MS)])
    (row,) = job.ask("step", 1)
    assert row["devices"][0]["exposed_comm_ns"] == 15 * MS
    assert [
        (each["kind"], each.get("sequence"), each["bytes"], each["duration_ns"])
        for each in row["collectives"]
    ] == [
        ("allreduce", 41, 2000, 5 * MS),
        ("reducescatter", 42, 320, 5 * MS),
        ("send", None, 7, 5 * MS),
    ]
    assert {each["group"] for each in row["collectives"]} == {"nccl:0000000000000abc"}


def test_a_collective_shows_as_soon_as_it_is_enqueued(running):
    running.play([("inject",), ("begin",), ("collective", 5, "AllGather", 17, 1, "ncclInt8")])

    def ranks():
        return [
            rank for agent in running.collector.ask("status")["agents"] for rank in agent["ranks"]
        ]

    (rank,) = eventually(ranks, "a heartbeat")
    assert (rank["step"], rank["collective"], rank["sequence"]) == (1, "AllGather", 17)


def test_the_users_own_nccl_plugin_is_left_alone(tmp_path):
    def plugin(**variables):
        command = "sh", "-c", 'echo "$NCCL_PROFILER_PLUGIN"'
        return run("run", "--data", tmp_path / "s", *command, env=variables).stdout.strip()

    assert plugin() == str(BUILD / "lib/steptrace/steptrace/libsteptrace.so")
    assert plugin(NCCL_PROFILER_PLUGIN="mine") == "mine"
    (tmp_path / "libnccl-profiler.so").touch()
    assert plugin(LD_LIBRARY_PATH=str(tmp_path)) == ""
    (tmp_path / ".nccl.conf").write_text("NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=mine\n")
    assert plugin() == ""


def test_nvml_is_joined_by_uuid_and_leaves_out_what_a_device_lacks(running, tmp_path):
    # The process's GPUs 0, 1 and 2 are the node's 2, 3 and 1, and it does not use the last.
    devices = [("device", 0, 2, 1), ("device", 1, 3, 1), ("device", 2, 1, 1), ("device", 0, 0, 0)]
    running.play([("declare", "cudaLaunchKernel"), ("inject",), *devices])

    def sampled():
        work = [("kernel", 10 * MS, 60 * MS, gpu, 7, 1, "gemm") for gpu in (0, 1)]
        running.play([("origin", 0), *step(1, work), ("wait", 100 * MS)])
        return [
            row
            for row in running.steps()
            if ["sm_clock_mhz" in each for each in row["devices"]] == [True, True]
        ]

    hot, mute = eventually(sampled, "samples", pause=0.2)[0]["devices"]
    assert (hot["peak_used_bytes"], hot["sm_clock_mhz"], hot["throttled_by"]) == (
        2 << 30,
        1002,
        ["software_thermal"],
    )
    assert mute["sm_clock_mhz"] == 1003
    assert not {"peak_used_bytes", "throttled_by"} & set(mute)
    (memory,) = running.collector.ask("memory", "j")["devices"]
    assert (memory["device"], memory["peak_used_bytes"], memory["capacity_bytes"]) == (
        "gpu:0",
        2 << 30,
        80 << 30,
    )
    metrics = running.collector.metrics()
    assert 'device="gpu:0",kind="used"} 2147483648' in metrics
    assert 'device="gpu:0",reason="software_thermal"} 1' in metrics
    assert 'device="gpu:1",reason=' not in metrics

    (tmp_path / "xid").touch()
    (incident,) = eventually(lambda: running.collector.ask("incidents", "j"), "the XID")
    assert (incident["kind"], incident["device"]) == ("xid", "gpu:0")
    assert incident["message"].startswith("XID 79 on GPU-02020202-")


def test_sampled_keeps_every_summary_and_the_events_of_some_steps(tmp_path):
    slow = [("kernel", 610 * MS, 760 * MS, 0, 7, 7, "_Z4gemmv")]
    later = [line for number in range(9, 13) for line in step(number)]
    lines = [*START, *steps(1, 6), *step(7, slow), *later, ("wait", 1300 * MS)]
    job = Played(tmp_path, lines, "--detail", "sampled", "--one-in", "5")
    assert job.busy() == [50 * MS] * 6 + [150 * MS] + [50 * MS] * 4
    assert job.ask("kernels")[0]["calls"] == 11
    kept = [row["step"] for row in job.steps if not row.get("summary_only")]
    assert kept == [1, 5, 7, 9, 10]
    kernels = [
        event["args"]["correlation"] for event in job.events() if event.get("cat") == "kernel"
    ]
    assert sorted(kernels) == kept
    assert (
        "only some steps"
        in run("export", "j", "--steps", 3, "--data", job.store, "-o", "-", expect=1).stderr
    )


def test_steps_does_not_touch_cupti(tmp_path):
    job = Played(tmp_path, [*START, *steps(1, 2), ("tell_use",)], "--detail", "steps")
    assert (job.said, job.busy(), job.notes()) == (["00"], [None] * 2, [[], []])


def test_nvidias_own_cupti_has_all_that_the_probe_asks_for():
    """With no driver it cannot trace, and gives a reason that only a whole library leads to."""
    library = ROOT / "build/tools/nvidia/nvidia/cu13/lib/libcupti.so.13"
    if not library.exists() or ctypes.util.find_library("cuda"):
        pytest.skip("it needs NVIDIA's library, and no driver")
    code = """if True:
        import ctypes, os, steptrace
        assert ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection() == 1
        steptrace.mark_step()
    """
    store = ENVIRONMENT["STEPTRACE_STATE"] + "/store"
    done = run(
        "run", "--data", store, sys.executable, "-c", code, env={"STEPTRACE_CUPTI": str(library)}
    )
    assert "because CUPTI does not work with this driver" in done.stderr


@pytest.mark.parametrize("name", ["hta-nccl-memory", "hta-nccl-metadata", "hta-ns-resolution-ddp"])
def test_a_real_trace_gives_the_same_figures_live_as_from_its_file(tmp_path, name):
    if not (SHARED / "corpus").exists():
        pytest.skip("$STEPTRACE_SHARED holds no corpus of real traces")
    trace = next((SHARED / "corpus/kineto" / name).glob("*.gz"))
    job = Played(tmp_path, replay(trace, lead_ns=2000 * MS))
    run("import", trace, "--job", "file", "--data", job.store)

    def figures(rows):
        return [
            [row.get(key) for key in ("step", "duration_ns", "host_ns", "gap_ns")]
            + [
                {key: each[key] for key in each if "peak" not in key}
                for each in row["devices"]
                if "busy_ns" in each
            ]
            for row in rows
        ]

    expected = figures(ask("steps", "file", "--data", job.store))
    assert expected[0][4]["streams"]
    assert figures(job.steps) == expected
    assert not any(row["partial"] for row in job.steps)
    totals = [
        [
            (row["name"], row["calls"], row["total_ns"])
            for row in ask("kernels", each, "--data", job.store)
        ]
        for each in ("j", "file")
    ]
    assert totals[0] == totals[1]
