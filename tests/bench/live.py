"""The cost of tracing a running job, and how soon its steps show."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.bench.results import MIB, report
from tests.gpu import tape
from tests.support.processes import (
    BUILD,
    ENVIRONMENT,
    ROOT,
    SHARED,
    STEPTRACE,
    TORCH_PYTHON,
    WITH_PROBE,
    Collector,
    Daemon,
    Word,
    ask,
    eventually,
)

PYTHON_SPANS = """
import statistics, time, steptrace
def burst():
    time.sleep(0.2)
    with steptrace.step():
        start = time.perf_counter_ns()
        for _ in range(20_000):
            with steptrace.span("op"):
                pass
        return (time.perf_counter_ns() - start) / 20_000
print(statistics.median(burst() for _ in range(21)))
"""

STEADY_STEPS = """
import time, steptrace
for step in range(300):
    with steptrace.step(step):
        time.sleep(0.1)
    print(time.monotonic())
"""


class Node:
    def __init__(self, scratch: Path, stack: contextlib.ExitStack) -> None:
        socket = scratch / "s"
        self.collector = Collector(scratch / "collector.log", scratch / "store")
        stack.callback(self.collector.stop)
        flags: list[Word] = ["--state", scratch / "state", "--socket", socket]
        flags += "--collector", self.collector.address
        self.agent = Daemon(scratch / "agent.log", [STEPTRACE, "agent", *flags])
        stack.callback(self.agent.stop)
        self.agent.wait_for("connected to the collector")
        self.environment = ENVIRONMENT | WITH_PROBE | {"STEPTRACE_SOCKET": str(socket)}

    def start(
        self, *words: Word, tape: Path | None = None, **variables: str
    ) -> subprocess.Popen[str]:
        command = [str(word) for word in words]
        environment = self.environment | variables
        with open(tape or os.devnull) as lines:
            return subprocess.Popen(
                command, stdin=lines, env=environment, stdout=subprocess.PIPE, text=True
            )

    def numbers(self, *words: Word) -> list[float]:
        program = self.start(*words)
        said = program.communicate()[0]
        assert program.returncode == 0
        return [float(word) for word in said.split()]


@contextlib.contextmanager
def running_node(scratch: Path) -> Iterator[Node]:
    with contextlib.ExitStack() as stack:
        node = Node(scratch, stack)
        yield node
        assert node.collector.ask("status")["event_dropped"] == 0


def bench_probe(scratch: Path) -> None:
    with running_node(scratch) as node:
        (ns,) = node.numbers(BUILD / "tests/probe_cost")
        report("a span from C", f"{ns:.0f} ns", "at most 40 ns", ns <= 40)
        (ns,) = node.numbers(sys.executable, "-c", PYTHON_SPANS)
        report("a span from Python", f"{ns:.0f} ns", "at most 1,000 ns", ns <= 1000)
        before, start = node.agent.cpu_seconds(), time.monotonic()
        seconds, ratio = node.numbers(TORCH_PYTHON, ROOT / "tests/jobs/overhead.py")
        result = f"{ratio - 1:.2%} of steps of {seconds * 1000:.0f} ms"
        report("PyTorch on a CPU, in the job", result, "at most 0.5%", ratio <= 1.005)
        share = (node.agent.cpu_seconds() - before) / (time.monotonic() - start)
        report("  its agent", f"{share:.2%} of a core")


def follow_eight(
    node: Node, title: str, start_rank: Callable[[str], subprocess.Popen[str]]
) -> list[str]:
    before, start = node.agent.cpu_seconds(), time.monotonic()
    ranks = [start_rank(str(rank)) for rank in range(8)]
    said = [rank.communicate()[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * 8
    seconds = time.monotonic() - start
    eventually(lambda: not list((node.agent.log.parent / "state/spool").iterdir()), "the spool")
    share, peak = (node.agent.cpu_seconds() - before) / seconds, node.agent.peak_memory_bytes()
    status = node.collector.ask("status")
    print(f"agent, following {title}, {status['events'] / seconds / 8:,.0f} events a second each")
    report("  CPU", f"{share:.1%} of a core", "at most 3%", share <= 0.03)
    report("  peak memory", f"{peak / MIB:.0f} MiB", "at most 100 MiB", peak <= 100 * MIB)
    return said


def bench_agent(scratch: Path) -> None:
    with running_node(scratch) as node:
        follow_eight(
            node,
            "8 processes of spans",
            lambda rank: node.start(BUILD / "tests/probe_cost", 20, RANK=rank),
        )


def bench_gpu(scratch: Path) -> None:
    trace = next((SHARED / "corpus/kineto/hta-nccl-memory").glob("*.gz"))
    lines = tape.replay(trace, lead_ns=200 * tape.MS, rate=20_000, seconds=30)
    (scratch / "tape").write_text(tape.text_of([*lines, ("tell_cost",)]))
    probe = str(BUILD / "lib/libsteptrace.so")
    with running_node(scratch) as node:
        costs = follow_eight(
            node,
            "8 replays of hta-nccl-memory through a stand-in CUPTI",
            lambda rank: node.start(
                tape.PLAYER, tape=scratch / "tape", RANK=rank, CUDA_INJECTION64_PATH=probe
            ),
        )
        (job,) = node.collector.ask("jobs")
    report("  stored", f"{job['bytes'] / job['events']:.1f} bytes an event")
    report("the probe, for each GPU record", f"{statistics.median(map(float, costs)):.0f} ns")


def bench_sizing(scratch: Path) -> None:
    """The difference between a long replay and a short one leaves out what is stored once."""
    trace = next((SHARED / "corpus/kineto/hta-nccl-memory").glob("*.gz"))

    def stored(detail: str, seconds: int) -> tuple[int, int, float]:
        data, played = scratch / f"{detail}-{seconds}", scratch / f"{detail}-{seconds}.tape"
        lines = tape.replay(trace, lead_ns=200 * tape.MS, rate=20_000, seconds=seconds)
        played.write_text(tape.text_of(lines))
        # No step's number is a multiple of this, so that the sampled ones can be added exactly.
        flags = "--job", "j", "--detail", detail, "--one-in", "1000000", "--data", str(data)
        with played.open() as file:
            command = [str(STEPTRACE), "run", *flags, str(tape.PLAYER)]
            subprocess.run(command, stdin=file, env=ENVIRONMENT, check=True, capture_output=True)
        size = sum(path.stat().st_size for path in data.rglob("*") if path.is_file())
        return size, len(ask("steps", "j", "--data", data)), int(str(lines[-1][1])) / 1e9

    growth = {}
    for detail in "all", "sampled", "steps":
        short, long = stored(detail, 10), stored(detail, 60)
        growth[detail] = (long[0] - short[0]) / (long[1] - short[1])
        step_seconds = (long[2] - short[2]) / (long[1] - short[1])
    growth["sampled"] += (growth["all"] - growth["sampled"]) / 100
    print(f"disk, hta-nccl-memory at 20,000 events a second, in steps of {step_seconds:.2f} s")
    for detail, size in growth.items():
        report(
            f"  --detail {detail}",
            f"{size:,.0f} bytes a step, {size / step_seconds * 86400 / 1e6:,.0f} MB a GPU-day",
        )


def bench_freshness(scratch: Path) -> None:
    with running_node(scratch) as node:
        program = node.start(sys.executable, "-c", STEADY_STEPS)
        shown: list[float] = []
        deadline = time.monotonic() + 120
        while len(shown) < 300 and time.monotonic() < deadline:
            if found := re.search(r"_last_step_number\{.*\} (\d+)", node.collector.metrics()):
                shown += [time.monotonic()] * (int(found[1]) + 1 - len(shown))
            time.sleep(0.02)
        ends = map(float, program.communicate()[0].split())
        delays = [seen - end for seen, end in zip(shown, ends, strict=True)]
    worst = statistics.quantiles(delays, n=100)[98]
    result = f"{worst:.2f} s at the 99th percentile, {statistics.median(delays):.2f} s median"
    report("from a step's end to /metrics", result, "at most 1.5 s", worst <= 1.5)
