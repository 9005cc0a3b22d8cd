"""Measure steptrace against its targets. docs/performance.md gives the method."""

import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.bench import diagnosis, endurance, live, stretch
from tests.bench.results import MIB, ROUNDS, report
from tests.support.processes import BUILD, ENVIRONMENT, SHARED, STEPTRACE, Collector, Word, ask, run

KINETO = SHARED / "corpus/kineto"


@dataclass
class Cost:
    cpu: float
    wall: float
    peak_bytes: int


def cost_of(*words: Word) -> Cost:
    start = time.perf_counter()
    command = [str(word) for word in (STEPTRACE, *words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, words
    return Cost(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024
    )


def import_cost(file: Path, scratch: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=scratch) as data:
        return cost_of("import", file, "--data", data)


def trace_in(name: str) -> Path:
    return next((KINETO / name).glob("*.gz"))


def bench_import(scratch: Path) -> None:
    file = scratch / "stretched.json"
    for name, copies in ("hta-nccl-memory", 10), ("tracelens-mi300-resnet18-cpu-memory", 50):
        with file.open("wb") as out:
            command = [
                sys.executable,
                str(SHARED / "tools/stretch"),
                str(trace_in(name)),
                str(copies),
            ]
            subprocess.run(command, stdout=out, check=True)
        size = file.stat().st_size
        bare, ours = [], []
        for _ in range(ROUNDS):
            bare.append(
                float(subprocess.check_output([BUILD / "tests/bare_pass", file]).split()[0])
            )
            ours.append(import_cost(file, scratch))
        cpu, floor = statistics.median(cost.cpu for cost in ours), statistics.median(bare)
        print(f"import of {name} x{copies}, {size / 1e6:.0f} MB")
        result = f"{cpu:.3f} s, {cpu / floor:.2f}x the bare pass's {floor:.3f} s"
        report("  CPU", result, "at most 4x", cpu <= 4 * floor)
        peak, limit = max(cost.peak_bytes for cost in ours), size / 4 + 100 * MIB
        report(
            "  peak memory",
            f"{peak / MIB:.0f} MiB",
            f"at most {limit / MIB:.0f} MiB",
            peak <= limit,
        )
        subprocess.run(["gzip", "-1", "--force", file], check=True)
        cpu = statistics.median(
            import_cost(file.with_suffix(".json.gz"), scratch).cpu for _ in range(ROUNDS)
        )
        report("  CPU from gzip", f"{cpu:.3f} s")
    file.write_bytes(gzip.decompress(trace_in("hta-nccl-metadata").read_bytes()))
    wall = statistics.median(import_cost(file, scratch).wall for _ in range(ROUNDS))
    report("import of hta-nccl-metadata, 10 MB, whole process", f"{wall * 1000:.0f} ms")


def bench_formats(scratch: Path) -> None:
    """Each format against Kineto's, by what its large file costs beyond its small one."""
    kineto_ns = 0.0
    for name, pattern, make, copies in [
        ("Kineto", "kineto/hta-nccl-metadata/*", stretch.chrome, 25),
        ("TensorFlow 1", "seeds/000*", stretch.chrome, 40),
        ("XLA JSON", "tf2/curie*/**/*.trace.json.gz", stretch.chrome, 40),
        ("XLA .xplane.pb", "xplane/xprof-tpu-inference/*", stretch.xplane, 30),
        ("Horovod", "horovod/*/*", stretch.chrome, 70),
        ("Gorgonia", "seeds/001*", stretch.chart, 1000),
        ("Caffe log", "logs/caffe*/*", stretch.log, 300),
        ("Megatron log", "logs/megatron*/*", stretch.log, 600),
        ("Hugging Face log", "logs/hf-trainer/*", stretch.log, 700),
        ("torchtitan log", "logs/torchtitan-qwen3/*", stretch.log, 3000),
        ("placement log", "seeds/004*", stretch.log, 80),
    ]:
        source, file = next((SHARED / "corpus").glob(pattern)), scratch / "input"
        seconds, amounts = [], []
        for count in 1, copies:
            size = file.write_bytes(make(source, count))
            seconds.append(statistics.median(import_cost(file, scratch).cpu for _ in range(ROUNDS)))
            with tempfile.TemporaryDirectory(dir=scratch) as data:
                amounts.append(ask("import", file, "--data", data)[0]["events"] or size)
        each_ns = (seconds[1] - seconds[0]) / (amounts[1] - amounts[0]) * 1e9
        kineto_ns = kineto_ns or each_ns
        times = f"{seconds[0] * 1000:.0f} ms small, {seconds[1] * 1000:.0f} ms large"
        if make is stretch.log:
            report(name, f"{times}, {1000 / each_ns:.0f} MB/s", "200 MB/s or more", each_ns <= 5)
        else:
            result = f"{times}, {each_ns:.0f} ns an event"
            report(name, result, "at most 3x Kineto's", each_ns <= 3 * kineto_ns)


def bench_size(scratch: Path) -> None:
    for name in "hta-nccl-memory", "hta-nccl-metadata", "hta-ns-resolution-ddp":
        data = scratch / name

        def size_after(file: Path, data: Path = data) -> int:
            run("import", file, "--data", data)
            return sum(path.stat().st_size for path in data.rglob("*") if path.is_file())

        # A store that has been opened twice has all its fixed files.
        size_after(trace_in("hta-multi-stream-sync"))
        before = size_after(trace_in("hta-multi-stream-sync"))
        growth, published = size_after(trace_in(name)) - before, trace_in(name).stat().st_size
        events = next(job["events"] for job in ask("jobs", "--data", data) if job["job"] == name)
        result = (
            f"{growth:,} B, {growth / events:.2f} an event, 1/{published / growth:.1f} of the .gz"
        )
        report(f"size of {name}", result, "at most 1/4", 4 * growth <= published)


def play_fleet(collector: Collector, *shape: float) -> tuple[int, float, float]:
    """Return the events stored, the seconds taken and the slowest scrape."""
    command = [str(word) for word in (BUILD / "tests/fleet", collector.address, *shape)]
    scrapes = []
    finished = threading.Event()

    def scrape() -> None:
        last = False
        while not last:
            last = finished.wait(15)
            start = time.perf_counter()
            collector.metrics()
            scrapes.append(time.perf_counter() - start)

    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as fleet:
        assert fleet.stdout is not None
        assert fleet.stdout.readline() == "ready\n"
        scraper = threading.Thread(target=scrape)
        scraper.start()
        start = time.perf_counter()
        try:
            events = int(fleet.communicate("\n")[0])
        finally:
            finished.set()
        seconds = time.perf_counter() - start
    scraper.join()
    return events, seconds, max(scrapes)


def bench_collector(scratch: Path) -> None:
    for title, shape, rounds in [
        ("64 ranks sending files of 64 steps", (64, 8, 256, 64, 0, 1), ROUNDS),
        ("512 ranks sending each step, flat out", (512, 64, 60, 1, 0, 1), ROUNDS),
        ("4,096 ranks sending a step a second", (4096, 512, 30, 1, 1, 1), 1),
        ("1,024 ranks sending a step of 20,000 events a second", (1024, 128, 20, 1, 1, 10), 1),
    ]:
        rates = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory(dir=scratch) as data:
                collector = Collector(scratch / "collector.log", Path(data))
                try:
                    events, seconds, scrape = play_fleet(collector, *shape)
                    peak, busy = collector.peak_memory_bytes(), collector.cpu_seconds()
                except BaseException:
                    collector.stop()
                    raise
                # Stopping folds the last roll-ups and flushes, so it counts too.
                collector.process.terminate()
                _, status, usage = os.wait4(collector.process.pid, 0)
                collector.process.returncode = os.waitstatus_to_exitcode(status)
                assert ask("status", "--data", data)["events"] == events
                rates.append(events / (usage.ru_utime + usage.ru_stime))
        rate = statistics.median(rates)
        print(f"collector, {title} on {shape[1]} connections (simulated)")
        report(
            "  events a CPU-second",
            f"{rate / 1e6:.1f} million",
            "at least 15 million",
            rate >= 15e6,
        )
        cores = f"{busy / seconds:.2f} cores, " if shape[4] else ""
        report("  load", f"{cores}{peak / MIB:.0f} MiB, a scrape in {scrape:.2f} s")


def bench_query(scratch: Path) -> None:
    for ranks, steps in (2, 20), (64, 1000):
        data = scratch / f"store-{ranks}"
        run("simulate", "--ranks", ranks, "--steps", steps, "--data", data)
        collector = Collector(scratch / "collector.log", data)
        try:
            print(
                f"queries of {collector.ask('status')['events']:,} simulated events, whole process"
            )
            for query in [
                "jobs",
                "status",
                "steps simulated --slowest 10",
                "steps simulated --format json",
                "step simulated 15",
                *(f"{name} simulated" for name in ("kernels", "ops", "overview", "input")),
                *(f"{name} simulated" for name in ("memory", "placement", "incidents")),
                "export simulated --steps 15 --align -o -",
                "export simulated --rank 1 -o -",
            ]:
                remote, local = (
                    statistics.median(cost_of(*query.split(), *where).wall for _ in range(ROUNDS))
                    for where in [("--collector", collector.address), ("--data", str(data))]
                )
                report(
                    f"  {query}",
                    f"{remote * 1000:.0f} ms over gRPC, {local * 1000:.0f} ms with --data",
                )
        finally:
            collector.stop()


BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "import": bench_import,
    "formats": bench_formats,
    "size": bench_size,
    "collector": bench_collector,
    "query": bench_query,
    "probe": live.bench_probe,
    "agent": live.bench_agent,
    "gpu": live.bench_gpu,
    "sizing": live.bench_sizing,
    "freshness": live.bench_freshness,
    "accuracy": diagnosis.bench_accuracy,
    "diagnosis": diagnosis.bench_diagnosis,
}
# These run only when they are named.
LONG = {"huge": endurance.bench_huge, "soak": endurance.bench_soak}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    known = BENCHMARKS | LONG
    if not set(names) <= set(known):
        sys.exit(f"the benchmarks are: {', '.join(known)}")
    for name in names:
        if name in ("import", "formats", "size", "gpu", "sizing", "huge") and not KINETO.exists():
            print(f"{name}: skipped, because $STEPTRACE_SHARED holds no corpus of real traces")
            continue
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            known[name](Path(scratch))


if __name__ == "__main__":
    main()
