"""The long runs: a very large trace, and half an hour of jobs that come and go."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.bench.costs import cost_of
from tests.bench.results import MIB, report
from tests.e2e.traces import trace, write
from tests.support.processes import BUILD, SHARED, STEPTRACE, Collector, Daemon, ask, run

SOAK_SECONDS = 1800


def bench_huge(scratch: Path) -> None:
    source, file = next(SHARED.glob("corpus/kineto/hta-nccl-memory/*.gz")), scratch / "huge.json"
    with file.open("wb") as out:
        command = [sys.executable, str(SHARED / "tools/stretch"), str(source), "93"]
        subprocess.run(command, stdout=out, check=True)
    size = file.stat().st_size
    where = ("--data", str(scratch / "store"))
    cost = cost_of("import", file, *where)
    peak, limit = cost.peak_bytes, size / 4 + 100 * MIB
    result = f"{cost.cpu:.1f} s of CPU, {peak / MIB:.0f} MiB"
    report(
        f"import of {size / 1e9:.2f} GB", result, f"at most {limit / MIB:.0f} MiB", peak <= limit
    )
    assert ask("verify", *where)["problems"] == []


def gauges_of(name: str, daemon: Daemon, folder: Path) -> dict[str, float]:
    process = Path(f"/proc/{daemon.process.pid}")
    used = subprocess.run(["du", "-sb", folder], capture_output=True).stdout.split()[0]
    pages = int((process / "statm").read_text().split()[1])
    return {
        f"{name} memory, MiB": pages * os.sysconf("SC_PAGESIZE") / MIB,
        f"{name} descriptors": len(os.listdir(process / "fd")),
        f"{name} threads": len(os.listdir(process / "task")),
        f"{name} disk, MiB": int(used) / MIB,
    }


def soak(scratch: Path, collector: Collector, agent: Daemon) -> list[dict[str, float]]:
    """Every 3 s, one job ends that is simulated, one that is live, and one that leaves a file."""
    where = ("--collector", collector.address)
    samples = []
    start = time.monotonic()
    for number in range(SOAK_SECONDS // 3):
        run("simulate", "--job", f"simulated{number}", "--steps", 10, "--seed", number, *where)
        variables = {"STEPTRACE_SOCKET": str(scratch / "s")}
        run("run", "--job", f"live{number}", "--", BUILD / "tests/train", env=variables)
        # The second job never ends.
        for job in f"file{number}", "lasting":
            write(scratch / f"traces/{job}/{number}.json", trace(0, [number], padding=200))
        shutil.rmtree(scratch / f"traces/file{number - 20}", ignore_errors=True)
        (scratch / f"traces/lasting/{number - 20}.json").unlink(missing_ok=True)
        run("overview", f"simulated{number}", *where)
        series = sum(not line.startswith("#") for line in collector.metrics().splitlines())
        samples.append(
            gauges_of("collector", collector, scratch / "store")
            | gauges_of("agent", agent, scratch / "state")
            | {"series": series}
        )
        time.sleep(max(start + 3 * (number + 1) - time.monotonic(), 0))
    assert collector.ask("verify")["problems"] == []
    assert collector.ask("status")["batch_set_aside"] == 0
    return samples


def bench_soak(scratch: Path) -> None:
    keep = ("--keep-events", "30s", "--keep-steps", "3m", "--max-disk", "64MiB", "--expire", "1m")
    collector = Collector(scratch / "collector.log", scratch / "store", *keep)
    flags = ["--state", scratch / "state", "--watch", scratch / "traces", "--socket", scratch / "s"]
    command = [STEPTRACE, "agent", *map(str, flags), "--collector", collector.address]
    agent = Daemon(scratch / "agent.log", list(map(str, command)))
    try:
        agent.wait_for("connected")
        samples = soak(scratch, collector, agent)
    finally:
        agent.stop()
        collector.stop()
    print("soak: the highest in each five minutes. The first is the time to fill")
    edges = range(0, len(samples) + 1, len(samples) // 6)
    for name in samples[0]:
        peaks = [max(one[name] for one in samples[a:b]) for a, b in itertools.pairwise(edges)]
        flat = max(peaks[-2:]) <= 1.1 * max(peaks[1:3]) + 2
        report(f"  {name}", " ".join(f"{peak:.0f}" for peak in peaks), "flat", flat)
