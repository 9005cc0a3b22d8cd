"""The probe, the agent and `run`, with programs that mark their own steps."""

import ctypes
import fcntl
import json
import os
import queue
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import textwrap
import time

import pytest

from tests.support import rpc
from tests.support.processes import (
    BUILD,
    ENVIRONMENT,
    ROOT,
    STEPTRACE,
    WITH_PROBE,
    ask,
    eventually,
    run,
)

# It takes as many steps as each line of its input says, and then says so.
OBEDIENT = """
    import sys, steptrace
    for line in sys.stdin:
        for _ in range(int(line)):
            with steptrace.step(), steptrace.span("forward"):
                steptrace.count("tokens", 10)
        print("done", flush=True)
"""


def python(code):
    return sys.executable, "-c", textwrap.dedent(code)


class Program:
    def __init__(self, *command, env=None):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=ENVIRONMENT | (env or {}),
        )

    def step(self, count):
        print(count, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def finish(self):
        self.process.communicate(timeout=90)
        return self.process.returncode


@pytest.fixture
def start():
    programs = []

    def starter(*command, env=None):
        programs.append(Program(*command, env=env))
        return programs[-1]

    yield starter
    for program in programs:
        program.process.kill()
        program.process.wait()


@pytest.fixture
def trainer(start):
    return lambda code=OBEDIENT: start(*python(code), env=WITH_PROBE | {"STEPTRACE_JOB": "j"})


def wait_for_steps(collector, count):
    def enough():
        return any(job["job"] == "j" and job["steps"] >= count for job in collector.ask("jobs"))

    eventually(enough, f"{count} steps")
    return collector.ask("steps", "j")


def assert_whole(collector, count):
    steps = wait_for_steps(collector, count)
    assert [(row["step"], row["partial"]) for row in steps] == [
        (n + 1, False) for n in range(count)
    ]
    assert all("gap_ns" in row for row in steps[1:])
    assert [
        (op["name"], op["calls"]) for op in collector.ask("ops", "j") if op["name"] == "forward"
    ] == [("forward", count)]


def traced(tmp_path, *command, expect=0, env=None, flags=("--job", "j")):
    done = run("run", *flags, "--data", tmp_path / "store", "--", *command, expect=expect, env=env)
    return done, lambda *words: ask(*words, "--data", tmp_path / "store")


def test_a_c_program(tmp_path):
    flags = "--job", "j", "--tag", "lr=0.1"
    secret = {"API_KEY": "hunter2"}
    done, query = traced(tmp_path, BUILD / "tests/train", "--key=hunter2", flags=flags, env=secret)
    steps = query("steps", "j")
    assert [(row["step"], row["loss"], row["counts"], row["devices"]) for row in steps] == [
        (n, 1 / n, {"tokens": 4096}, [{"device": "cpu", "peak_allocated_bytes": n << 20}])
        for n in range(1, 21)
    ]
    assert all(row["input_wait_ns"] >= 1e6 and row["forward_ns"] >= 9e6 for row in steps)
    overview = query("overview", "j")
    assert overview["tags"] == {"lr": "0.1", "model": "tiny"}
    assert overview["per_second"]["tokens"] == pytest.approx(
        20 * 4096 / sum(row["period_ns"] for row in steps) * 1e9
    )
    assert "j: 1 rank, 20 steps of " in done.stderr

    run("export", "j", "--data", tmp_path / "store", "-o", tmp_path / "j.json")
    assert "hunter2" not in (tmp_path / "j.json").read_text() + json.dumps(overview)
    run("import", tmp_path / "j.json", "--job", "again", "--data", tmp_path / "store")
    keys = "step", "start", "duration_ns", "input_wait_ns", "forward_ns", "devices"
    again = query("steps", "again")
    assert [[row[key] for key in keys] for row in again] == [
        [row[key] for key in keys] for row in steps
    ]


def test_the_probe_exports_only_its_own_symbols_and_needs_only_libc():
    library = BUILD / "lib/libsteptrace.so"
    names = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    assert "steptrace_begin" in names
    assert [name for name in names if not name.startswith("steptrace_")] == [
        "InitializeInjection",
        "ncclProfiler_v4",
        "ncclProfiler_v5",
    ]
    needed = subprocess.check_output(["readelf", "-d", library], text=True)
    # Before 2.34, glibc came in more parts.
    parts = set(re.findall(r"Shared library: \[(\w+)", needed))
    assert {"libc"} <= parts <= {"ld", "libc", "libdl", "libm", "libpthread"}


def test_an_agent_that_starts_late_stops_and_is_killed(cluster, trainer):
    collector = cluster.collector()
    program = trainer()
    program.step(10)
    agent = cluster.node_agent(collector)
    assert_whole(collector, 10)
    agent.process.send_signal(signal.SIGSTOP)
    program.step(10)
    chance = random.Random(1)
    for turn in range(12):
        agent.stop(signal.SIGTERM if turn % 4 == 3 else signal.SIGKILL)
        program.step(5)
        agent.start()
        agent.wait_for("following process")
        for _ in range(5):
            program.step(1)
            signal.sigtimedwait([], chance.uniform(0, 0.25))
    assert program.finish() == 0
    assert_whole(collector, 140)
    assert collector.ask("incidents", "j") == []
    eventually(lambda: collector.ask("jobs")[0]["events"] >= 140 * 3, "the events")


def test_a_collector_that_is_killed(cluster, trainer):
    collector = cluster.collector()
    cluster.node_agent(collector)
    program = trainer()
    program.step(10)
    wait_for_steps(collector, 10)
    collector.stop(signal.SIGKILL)
    program.step(10)
    assert program.finish() == 0
    collector.start()
    assert_whole(collector, 20)
    assert 'steptrace_throughput_per_second{training_job="j"' in collector.metrics()


def test_a_full_ring_drops_and_counts_and_keeps_steps_longest(cluster, trainer):
    program = trainer("""
        import sys, steptrace
        for line in sys.stdin:
            with steptrace.step():
                for _ in range(int(line)):
                    with steptrace.span("op"):
                        pass
            print("done", flush=True)
    """)
    for spans in 100, 300_000, 100:
        program.step(spans)
    collector = cluster.collector()
    cluster.node_agent(collector)
    wait_for_steps(collector, 3)
    program.step(100)
    steps = wait_for_steps(collector, 4)
    assert [row["partial"] for row in steps] == [False, True, True, False]
    (kept,) = (op["calls"] for op in collector.ask("ops", "j") if op["name"] == "op")
    assert 0 <= kept + collector.ask("status")["event_dropped"] - 300_300 < 100


def test_at_the_spools_cap_events_go_before_steps(cluster, trainer):
    collector = cluster.collector()
    collector.stop()
    agent = cluster.node_agent(collector, "--spool-cap", "32KiB")
    program = trainer()
    spool = cluster.folder / "node-state/spool"
    agent.wait_for("taking running jobs")
    for batches in range(1, 10):
        program.step(1)
        eventually(lambda n=batches: len(list(spool.glob("*.batch"))) >= n, "a batch")
    collector.start()
    assert_whole(collector, 9)
    notes = [row["notes"] for row in collector.ask("steps", "j")]
    assert notes[0] == []
    assert notes[8][0].startswith("detail_dropped")
    assert collector.ask("status")["detail_dropped"] > 0


def test_what_a_killed_process_wrote_is_delivered(cluster, trainer):
    collector = cluster.collector()
    agent = cluster.node_agent(collector)
    agent.wait_for("taking running jobs")
    agent.process.send_signal(signal.SIGSTOP)
    program = trainer()
    program.step(1000)
    program.process.kill()
    program.finish()
    agent.process.send_signal(signal.SIGCONT)
    assert_whole(collector, 1000)
    (incident,) = eventually(lambda: collector.ask("incidents", "j"), "the incident")
    assert (incident["kind"], incident["rank"], incident["step"]) == ("exit", 0, 1000)
    assert incident["message"].endswith(("killed by SIGKILL", "as from a signal"))


# Linux's values. A Python that was built for an old glibc has neither these nor memfd_create.
MFD_ALLOW_SEALING, F_ADD_SEALS, F_SEAL_SHRINK = 2, 1033, 2


def hand_over(path, content, size=4096 + (32 << 20), seals=F_SEAL_SHRINK):
    memory = ctypes.CDLL(None).memfd_create(b"garbage", MFD_ALLOW_SEALING)
    os.write(memory, content)
    os.ftruncate(memory, size)
    fcntl.fcntl(memory, F_ADD_SEALS, seals)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        socket.send_fds(connection, [b"\0"], [memory])
    os.close(memory)


def test_rings_of_garbage_do_not_break_the_agent(cluster, trainer):
    collector = cluster.collector()
    agent = cluster.node_agent(collector)
    agent.wait_for("taking running jobs")
    path, chance = ENVIRONMENT["STEPTRACE_SOCKET"], random.Random(1)
    start = b"stepring" + struct.pack("I", 1)
    hand_over(path, chance.randbytes(4096))
    hand_over(path, start, size=4096)
    hand_over(path, start, seals=0)
    hand_over(path, b"stepring" + struct.pack("I", 2))
    for _ in range(3):
        hand_over(path, start + chance.randbytes(4084 + (32 << 20)))
    # These are published in order, so the agent reads every one.
    records = b"".join(struct.pack("Q", n + 1) + chance.randbytes(56) for n in range(1 << 18))
    hand_over(path, start + bytes(4084) + chance.randbytes(16 << 20) + records)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")

    program = trainer()
    program.step(5)
    assert_whole(collector, 5)
    for cause in "not a ring", "not a sealed memfd", "of version 2":
        assert cause in agent.text()
    eventually(lambda: collector.ask("status")["event_unreadable"] >= 1 << 18, "the count")
    assert agent.stop() == 0


def test_forks_and_threads(tmp_path):
    _, query = traced(
        tmp_path,
        *python("""
        import os, threading, steptrace
        def work():
            for _ in range(1000):
                with steptrace.span("work"):
                    pass
        with steptrace.step():
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads:
                thread.start()
            for records in False, True:
                if (child := os.fork()) == 0:
                    if records:
                        with steptrace.step(7):
                            work()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            for thread in threads:
                thread.join()
    """),
    )
    assert sorted((row["rank"], row["step"]) for row in query("steps", "j")) == [(0, 1), (1, 7)]
    for rank, calls in (0, 4000), (1, 1000):
        assert calls == next(
            op["calls"] for op in query("ops", "j", "--rank", rank) if op["name"] == "work"
        )
    assert query("incidents", "j") == []


def test_one_line_step_marks(tmp_path):
    _, query = traced(
        tmp_path,
        *python("""
        import time, steptrace
        for _ in steptrace.steps(time.sleep(0.02) for _ in range(3)):
            pass
    """),
    )
    steps = query("steps", "j")
    assert [row["step"] for row in steps] == [1, 2, 3]
    assert all(row["duration_ns"] >= row["input_wait_ns"] >= 20e6 for row in steps)
    traced(
        tmp_path,
        *python("""
        import steptrace
        for loss in 3, 2, 1:
            steptrace.value("loss", loss)
            steptrace.mark_step()
    """),
    )
    assert [
        (row["attempt"], row["rank"], row["step"], row["loss"]) for row in query("steps", "j")[3:]
    ] == [(2, 0, 1, 3), (2, 0, 2, 2), (2, 0, 3, 1)]


def test_the_step_that_a_process_fails_or_dies_in_is_partial(tmp_path):
    code = """
        import contextlib, os, steptrace
        with contextlib.suppress(KeyError), steptrace.step():
            raise KeyError
        with steptrace.step():
            pass
        with steptrace.step(), steptrace.span("stuck"):
            os.kill(os.getpid(), 9)
    """
    _, query = traced(tmp_path, *python(code), expect=-9)
    assert [row["partial"] for row in query("steps", "j")] == [True, False, True]
    assert "stuck" in [op["name"] for op in query("ops", "j", "--steps", 3)]
    assert [row["step"] for row in query("incidents", "j")] == [3]


def test_odd_arguments_warn_and_never_raise(tmp_path):
    code = """
        import steptrace
        steptrace.set_step(None)
        for number in 4.0, 2**70, 1:
            with steptrace.step(number):
                steptrace.memory(0, 1.5e3)
                steptrace.memory("cuda:0", 1)
                steptrace.value("x", 10**400)
                steptrace.count("tokens", float("inf"))
    """
    done, query = traced(tmp_path, *python(code))
    assert [
        (row["step"], row["devices"][0]["peak_allocated_bytes"], "counts" in row)
        for row in query("steps", "j")
    ] == [(4, 1500, False), (5, 1500, False), (1, 1500, False)]
    assert done.stderr.count("steptrace: warning") >= 4


def test_a_job_runs_when_tracing_cannot_be_set_up_but_not_with_a_wrong_store(tmp_path):
    (file := tmp_path / "file").touch()
    done, _ = traced(tmp_path, *python("import steptrace; print(1)"), flags=("--state", file))
    assert (done.stdout, "runs untraced" in done.stderr) == ("1\n", True)
    assert str(file) in run("run", "--data", file, "true", expect=1).stderr


def test_runs_that_start_together_are_different_jobs(tmp_path, start):
    command = STEPTRACE, "run", "--data", tmp_path / "s", BUILD / "tests/train"
    assert [program.finish() for program in [start(*command), start(*command)]] == [0, 0]
    assert [job["ranks"] for job in ask("jobs", "--data", tmp_path / "s")] == [1, 1]


def test_run_passes_on_words_streams_and_the_exit_code(tmp_path):
    words = "[a,b]", "", "--job", "--"
    code = "import sys; print(sys.argv[1:]); sys.exit(42)"
    done, query = traced(tmp_path, *python(code), *words, expect=42)
    assert done.stdout == f"{list(words)}\n"
    assert [row["step_source"] for row in query("steps", "j")] == ["window"]
    (incident,) = query("incidents", "j")
    assert incident["message"].endswith("exited with code 42")
    done, _ = traced(tmp_path, "no-such-program", expect=127)
    assert "cannot run no-such-program" in done.stderr
    assert "CMD" in run("run", expect=2).stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_run_passes_on_a_signal_and_dies_of_it_once_all_is_stored(tmp_path, start, how):
    # Python puts off a signal that comes just before a blocking read until that read returns.
    code = OBEDIENT + "        while True: __import__('time').sleep(0.05)"
    program = start(STEPTRACE, "run", "--job", "j", "--data", tmp_path / "s", *python(code))
    program.step(3)
    program.process.send_signal(how)
    assert program.process.wait(timeout=90) == -how
    assert len(ask("steps", "j", "--data", tmp_path / "s")) == 3
    assert len(ask("incidents", "j", "--data", tmp_path / "s")) == 1


def own_agent_of(program):
    with open(f"/proc/{program.process.pid}/task/{program.process.pid}/children") as children:
        for child in children.read().split():
            with open(f"/proc/{child}/cmdline") as words:
                if "run-agent" in words.read():
                    return int(child)


def test_run_restarts_its_agent_and_its_agent_outlives_it(cluster, start):
    collector = cluster.collector()
    program = start(
        STEPTRACE, "run", "--job", "j", "--collector", collector.address, *python(OBEDIENT)
    )
    program.step(3)
    os.kill(own_agent_of(program), signal.SIGKILL)
    program.step(3)
    assert_whole(collector, 6)
    program.process.kill()
    program.step(3)
    program.finish()
    assert_whole(collector, 9)


def test_what_the_collector_did_not_take_goes_with_the_next_run(cluster):
    collector = cluster.collector()
    collector.stop()
    flags = "--collector", collector.address
    done = run("run", "--job", "j", "--drain", "200ms", *flags, BUILD / "tests/train")
    assert f"the collector at {collector.address} has yet to take" in done.stderr
    collector.start()
    run("run", "--job", "next", *flags, "true")
    assert len(collector.ask("steps", "j")) == 20


def test_run_uses_the_nodes_agent(cluster):
    collector = cluster.collector()
    agent = cluster.node_agent(collector)
    eventually(lambda: os.path.exists(ENVIRONMENT["STEPTRACE_SOCKET"] + ".grpc"), "the agent")
    done = run("run", "--job", "j", "--collector", collector.address, BUILD / "tests/train")
    assert len(collector.ask("steps", "j")) == 20
    assert "following process" in agent.text()
    assert "20 steps" in done.stderr
    assert not os.path.exists(ENVIRONMENT["STEPTRACE_STATE"])


def test_with_nothing_set_up_run_uses_a_local_store(tmp_path):
    # With no network of its own, it could find a real collector on the default port.
    alone = ["unshare", "--map-current-user", "--net"]
    if subprocess.run([*alone, "true"]).returncode != 0:
        pytest.skip("user namespaces are not allowed here")
    command = [*alone, STEPTRACE, "run", BUILD / "tests/train"]
    said = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True).stderr
    suggestion = said.split("Next: steptrace ")[1].split()
    assert suggestion[1].startswith("train-2")
    assert ask(*suggestion)["steps"] == 20


def test_runs_of_one_node_share_a_local_store(tmp_path, start):
    command = STEPTRACE, "run", "--data", tmp_path / "s", *python(OBEDIENT)
    slurm = {"SLURM_JOB_ID": "77", "SLURM_NTASKS": "3", "SLURM_RESTART_COUNT": "2"}
    programs = []
    for rank in range(3):
        programs.append(start(*command, env=slurm | {"SLURM_PROCID": str(rank)}))
        programs[-1].step(2)
    for rank in 1, 0, 2:
        programs[rank].step(1)
        assert programs[rank].finish() == 0
    steps = ask("steps", "slurm-77", "--data", tmp_path / "s")
    assert sorted((row["attempt"], row["rank"], row["step"]) for row in steps) == [
        (3, rank, step) for rank in range(3) for step in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    "launcher",
    [
        lambda rank: {"OMPI_COMM_WORLD_RANK": str(rank), "PMIX_NAMESPACE": "mpi@1"},
        lambda rank: {"RANK": str(rank), "MASTER_ADDR": "node1", "MASTER_PORT": "29500"},
        lambda rank: {
            "TF_CONFIG": json.dumps(
                {"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": rank}}
            )
        },
    ],
)
def test_ranks_that_are_started_apart_find_one_job(tmp_path, launcher):
    for rank in 1, 0:
        _, query = traced(tmp_path, BUILD / "tests/train", flags=(), env=launcher(rank))
    (job,) = query("jobs")
    assert (job["ranks"], job["steps"]) == (2, 20)
    assert query("steps", job["job"])[0]["rank"] == 1


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 1")
    code = "import sitecustomize, sys; print(sitecustomize.MINE, 'steptrace' in sys.modules)"
    done, _ = traced(tmp_path, *python(code), env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout == "1 True\n"


def test_follow_prints_each_row_once(cluster, trainer, start):
    collector = cluster.collector()
    cluster.node_agent(collector)
    command = STEPTRACE, "steps", "j", "--follow", "--collector", collector.address
    early = start(*command, "--format", "json").process.stdout
    program = trainer()
    for first in 1, 4:
        program.step(3)
        assert [json.loads(early.readline())["step"] for _ in range(3)] == [
            first,
            first + 1,
            first + 2,
        ]
    late = start(*command, "--limit", "2").process.stdout
    assert [late.readline().split()[0] for _ in range(3)] == ["STEP", "5", "6"]
    collector.stop()
    program.step(1)
    collector.start()
    assert json.loads(early.readline())["step"] == 7


def test_the_example_grpc_client(cluster, tmp_path):
    collector = cluster.collector()
    cluster.node_agent(collector)
    path = ENVIRONMENT["STEPTRACE_SOCKET"] + ".grpc"
    eventually(lambda: os.path.exists(path), "the agent")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proto/steptrace/v1"]
    subprocess.run(
        [*protoc, "--python_out=.", "--grpc_python_out=.", "agent.proto"], cwd=tmp_path, check=True
    )
    said = subprocess.check_output(
        [sys.executable, ROOT / "examples/plain_events.py", path],
        env={"PYTHONPATH": str(tmp_path)},
        text=True,
    )
    assert said.endswith("10 steps are safe\n")
    eventually(lambda: [job["steps"] for job in collector.ask("jobs")] == [10], "the steps")
    steps = collector.ask("steps", "example")
    assert [(row["step"], row["loss"]) for row in steps] == [(n, 1 / n) for n in range(1, 11)]
    assert all(row["input_wait_ns"] >= 10e6 for row in steps)


def test_a_job_can_insist_on_a_node_agent_that_starts_after_it(cluster):
    collector = cluster.collector()
    program = Program(STEPTRACE, "run", "--job", "j", "--node-agent", "--", *python(OBEDIENT))
    program.step(3)
    cluster.node_agent(collector)
    eventually(lambda: collector.ask("jobs"), "the job")
    program.step(2)
    assert program.finish() == 0
    assert [row["step"] for row in collector.ask("steps", "j")] == [1, 2, 3, 4, 5]
    assert not (cluster.folder / "home").exists()


def test_a_stream_of_plain_events_goes_on_after_its_job_is_deleted(cluster, tmp_path):
    collector = cluster.collector()
    cluster.node_agent(collector).wait_for("connected")
    requests = queue.Queue()
    requests.put(rpc.message("RecordRequest", job="plain", rank=0))
    with rpc.connect(f"unix:{tmp_path}/node.sock.grpc") as channel:
        answers = rpc.call(channel, "Agent.Record", stream=iter(requests.get, None))
        next(answers)

        def a_step_is_stored():
            now = time.time_ns()
            times = {"start_ns": now - 1000, "end_ns": now}
            step = rpc.message("Event", kind=rpc.message("Event").KIND_STEP, **times)
            events = [rpc.message("Event", name="op", **times), step]
            requests.put(rpc.message("RecordRequest", events=events))
            next(answers)
            return [job["job"] for job in collector.ask("jobs") if job["steps"]] == ["plain"]

        eventually(a_step_is_stored, "a step")
        run("delete", "plain", "--yes", "--collector", collector.address)
        eventually(a_step_is_stored, "a later step")
        requests.put(None)
    assert [op["name"] for op in collector.ask("ops", "plain")] == ["op"]
