"""steptrace beside its peers, which run in an environment of their own."""

import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

from tests.bench.costs import Cost, cost_of, cost_of_program, usual_wall
from tests.bench.imports import stretched, trace_in
from tests.bench.results import MIB, ROUNDS, report
from tests.bench.scale import billion_events
from tests.support.processes import ROOT, STEPTRACE, Word, ask, run

PYTHON = ROOT / "build/tools/peers/bin/python"


def peer(task: str, *words: Word) -> tuple[Cost, Any]:
    cost = cost_of_program(PYTHON, "-m", "tests.bench.peers.main", task, *words, keep_output=True)
    return cost, json.loads(cost.output.splitlines()[-1])


def with_folder(task: str, trace: Path, scratch: Path, *words: Word) -> Any:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return peer(task, trace, folder, *words)[1]


def bench_answer(scratch: Path) -> None:
    """From a file to a first answer. The slow peers are run once."""
    file = stretched("hta-nccl-memory", 10, scratch / "stretched.json")
    costs = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory(dir=scratch) as data:
            stored = cost_of("import", file, "--job", "job", "--data", data)
            asked = cost_of_program(
                STEPTRACE, "kernels", "job", "--data", data, "--format", "json", keep_output=True
            )
            costs.append(stored.cpu + asked.cpu)
    ours, top = statistics.median(costs), json.loads(asked.output)[0]
    print("from 541 MB of JSON to a first answer")
    report(
        "  steptrace import and kernels", f"{ours:.2f} s of CPU, {stored.peak_bytes / MIB:.0f} MiB"
    )
    duck, kernels = peer("duckdb_kernels", file)
    assert kernels[0][1:] == [top["calls"], top["total_ns"] / 1000]
    theirs = {
        "DuckDB, top kernels": duck,
        "HolisticTraceAnalysis, temporal breakdown": peer("hta_breakdown", file)[0],
    }
    if shutil.which("trace_processor"):
        query = (
            "select name, sum(dur) from slice where category = 'kernel' group by 1 order by 2 desc"
        )
        (scratch / "query.sql").write_text(query)
        theirs["Perfetto, top kernels"] = cost_of_program(
            "trace_processor", "-q", scratch / "query.sql", file
        )
    else:
        print("  Perfetto: skipped, because trace_processor is not on the PATH")
    for name, cost in theirs.items():
        result = f"{cost.cpu:.1f} s, {cost.cpu / ours:.1f}x ours, {cost.peak_bytes / MIB:.0f} MiB"
        report(f"  {name}", result, "at least 2x", cost.cpu >= 2 * ours)


def bench_size(scratch: Path) -> None:
    for name in "hta-nccl-memory", "hta-nccl-metadata", "hta-ns-resolution-ddp":
        data, trace = scratch / name, trace_in(name)

        def size_after(file: Path, data: Path = data) -> int:
            run("import", file, "--data", data)
            return sum(path.stat().st_size for path in data.rglob("*") if path.is_file())

        # A store that has been opened twice has all its fixed files.
        size_after(trace_in("hta-multi-stream-sync"))
        before = size_after(trace_in("hta-multi-stream-sync"))
        ours = size_after(trace) - before
        events = next(job["events"] for job in ask("jobs", "--data", data) if job["job"] == name)
        report(f"size of {name}", f"{ours:,} B, {ours / events:.2f} an event")
        for rival, size, least in [
            ("the .json.gz", trace.stat().st_size, 6),
            ("tuned Parquet", peer("parquet_size", trace)[1], 1.5),
            ("tuned ClickHouse", with_folder("clickhouse_size", trace, scratch), 1.5),
        ]:
            report(
                f"  {rival}",
                f"{size:,} B, {size / ours:.2f}x ours",
                f"at least {least}x",
                size >= least * ours,
            )


def bench_columns(scratch: Path) -> None:
    """The column stores get a million simulated events, and for the query a thousand copies."""
    shape: list[Word] = ["--ranks", 8, "--steps", 63]
    run("simulate", *shape, "--data", scratch / "sample")
    run("export", "simulated", "-o", trace := scratch / "sample.json", "--data", scratch / "sample")
    (job,), (top, *_) = (
        ask(*words, "--data", scratch / "sample") for words in (["jobs"], ["kernels", "simulated"])
    )

    def storing(*flags: Word) -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as data:
            return cost_of("simulate", *flags, "--data", data).cpu

    # Ours includes making the events up, and leaves out starting the process.
    ours = statistics.median(
        storing(*shape) - storing("--ranks", 1, "--steps", 1) for _ in range(ROUNDS)
    )
    theirs = with_folder("clickhouse_insert", trace, scratch)
    print("from events in memory to the disk")
    report("  steptrace", f"{job['events'] / ours / 1e6:.1f} million events a CPU-second")
    result = (
        f"{theirs['events'] / theirs['cpu'] / 1e6:.1f} million, {theirs['cpu'] / ours:.1f}x our CPU"
    )
    report("  ClickHouse", result, "at least 3x", theirs["cpu"] >= 3 * ours)

    data = billion_events(scratch)
    copies = round(ask("status", "--data", data)["events"] / job["events"])
    ours = usual_wall("kernels", "simulated", "--data", data)
    print("top kernels of a billion events")
    report("  steptrace, whole process", f"{ours * 1000:.0f} ms")
    for name in "ClickHouse", "DuckDB":
        theirs = with_folder(f"{name.lower()}_query", trace, scratch, copies)
        assert list(map(int, theirs["kernels"][0][1:])) == [
            copies * top["calls"],
            copies * top["total_ns"],
        ]
        result = f"{theirs['wall'] * 1000:.0f} ms, {theirs['wall'] / ours:.1f}x ours"
        report(f"  {name}, the query alone", result, "at least 10x", theirs["wall"] >= 10 * ours)
