"""Every command, as a whole process, on small stores and on each kind of large one."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.bench.costs import cost_of, usual_wall
from tests.bench.results import MIB, report
from tests.support.processes import Collector, Word, ask, run

JOB = "simulated"
# With the target in seconds on a billion events, if there is one.
QUERIES = {
    "jobs": None,
    "status": None,
    "top": None,
    f"step {JOB} 1 --rank 0": 0.03,
    f"step {JOB} 1": 0.03,
    f"steps {JOB} --steps 1-2 --format json": 0.03,
    f"steps {JOB} --slowest 10": 0.03,
    f"kernels {JOB} --steps 1 --rank 0": 0.03,
    f"export {JOB} --steps 1 --rank 0 -o -": 0.03,
    f"kernels {JOB}": 0.3,
    f"overview {JOB}": 0.3,
    f"why {JOB}": 0.3,
    **dict.fromkeys(
        f"{name} {JOB}"
        for name in ("ops", "input", "memory", "placement", "incidents", "stragglers", "goodput")
    ),
    f"diff {JOB} {JOB}": None,
}


def made(name: str, scratch: Path, fill: Callable[[Path], list[Word]]) -> Path:
    """$STEPTRACE_BENCH_STORES names a folder in which the stores are kept for the next run."""
    data = Path(os.environ.get("STEPTRACE_BENCH_STORES", scratch)) / name.replace(" ", "-")
    if not data.exists():
        cost = cost_of(*fill(scratch / "input"), "--data", data)
        shutil.rmtree(scratch / "input", ignore_errors=True)
        report(
            f"storing {name}",
            f"{cost.wall:.1f} s, {cost.cpu:.1f} s of CPU, {cost.peak_bytes / MIB:.0f} MiB",
        )
    return data


def simulated(ranks: int, steps: int, kernels: int = 560) -> Callable[[Path], list[Word]]:
    return lambda _: ["simulate", "--ranks", ranks, "--steps", steps, "--kernels", kernels]


def billion_events(scratch: Path) -> Path:
    return made("a billion events", scratch, simulated(512, 1000))


def events_of(steps: int, kernels: int, distinct: bool) -> Iterator[dict[str, object]]:
    for step in range(1, steps + 1):
        start = 1_700_000_000_000_000 + 10 * kernels * step
        marker = {"ph": "X", "cat": "user_annotation", "pid": 1, "tid": 1}
        yield marker | {"name": f"ProfilerStep#{step}", "ts": start, "dur": 10 * kernels}
        for at in range(kernels):
            own = step * kernels + at if distinct else at % 7
            kernel = {"ph": "X", "cat": "kernel", "pid": 0, "tid": 7, "name": f"kernel_{own}"}
            yield kernel | {
                "ts": start + 10 * at,
                "dur": 1 + at % 9,
                "args": {"note": f"text {own}"},
            }


def write_trace(path: Path, steps: int, kernels: int, distinct: bool = False) -> None:
    """An event at a time, because a child's peak memory starts from this process's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as out:
        out.write('{"schemaVersion": 1, "traceEvents": [')
        for at, event in enumerate(events_of(steps, kernels, distinct)):
            out.write(", " * (at > 0) + json.dumps(event))
        out.write("]}")


def small_jobs(folder: Path) -> list[Word]:
    for number in range(10_000):
        write_trace(folder / (f"job-{number}" if number else JOB) / "trace.json", 5, 10)
    return ["import", folder]


def distinct_names(folder: Path) -> list[Word]:
    write_trace(folder / JOB / "trace.json", 50, 10_000, distinct=True)
    return ["import", folder]


STORES = {
    "2 ranks and 20 steps": simulated(2, 20),
    "a billion events": simulated(512, 1000),
    "4096 ranks": simulated(4096, 100, 20),
    "a million steps": simulated(1, 1_000_000, 4),
    "10000 small jobs": small_jobs,
    "one huge step": simulated(1, 1, 1_000_000),
    "500000 distinct names": distinct_names,
}


def bench_scale(scratch: Path) -> None:
    for name, fill in STORES.items():
        data = made(name, scratch, fill)
        collector = Collector(scratch / "collector.log", data)
        try:
            print(f"{name}: {collector.ask('status')['events']:,} events")
            for query, target in QUERIES.items():
                wall = usual_wall(*query.split(), "--collector", collector.address)
                direct = cost_of(*query.split(), "--data", data)
                result = f"{wall * 1000:.0f} ms; with --data {direct.wall * 1000:.0f} ms"
                result += f", {direct.peak_bytes / MIB:.0f} MiB"
                if target and name == "a billion events":
                    report(f"  {query}", result, f"at most {target * 1000:.0f} ms", wall <= target)
                else:
                    report(f"  {query}", result)
        finally:
            collector.stop()


def bench_upkeep(scratch: Path) -> None:
    data, file = scratch / "store", scratch / "file"
    run("simulate", "--ranks", 8, "--steps", 500, "--data", data)
    print(f"a store of {ask('status', '--data', data)['events']:,} simulated events")
    cpu = min(cost_of("export", JOB, "-o", "-", "--data", data).cpu for _ in range(2))
    run("export", JOB, "-o", file, "--data", data)
    rate = file.stat().st_size / cpu / 1e6
    report("  export", f"{rate:.0f} MB of JSON a CPU-second", "at least 500", rate >= 500)
    file.unlink()
    commands: list[list[Word]] = [["verify"], ["backup", file], ["delete", JOB, "--yes"]]
    for words in commands:
        report(f"  {words[0]}", f"{cost_of(*words, '--data', data).wall:.2f} s")
    report("  restore", f"{cost_of('restore', file, '--data', scratch / 'again').wall:.2f} s")
