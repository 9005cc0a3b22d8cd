"""From a file to the store."""

import gzip
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench import stretch
from tests.bench.costs import Cost, cost_of
from tests.bench.results import MIB, ROUNDS, report
from tests.support.processes import BUILD, SHARED, ask

KINETO = SHARED / "corpus/kineto"


def import_cost(file: Path, scratch: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=scratch) as data:
        return cost_of("import", file, "--data", data)


def trace_in(name: str) -> Path:
    return next((KINETO / name).glob("*.gz"))


def stretched(name: str, copies: int, file: Path) -> Path:
    with file.open("wb") as out:
        command = [sys.executable, SHARED / "tools/stretch", trace_in(name), copies]
        subprocess.run(list(map(str, command)), stdout=out, check=True)
    return file


def bench_import(scratch: Path) -> None:
    file, packed = scratch / "stretched.json", scratch / "stretched.json.gz"
    for name, copies in ("hta-nccl-memory", 10), ("tracelens-mi300-resnet18-cpu-memory", 50):
        size = stretched(name, copies, file).stat().st_size
        subprocess.run(["gzip", "-1", "--force", "--keep", file], check=True)
        bare, inflating, plain, zipped = [], [], [], []
        for _ in range(ROUNDS):
            bare.append(
                float(subprocess.check_output([BUILD / "tests/bare_pass", file]).split()[0])
            )
            plain.append(import_cost(file, scratch))
            inflating.append(
                float(subprocess.check_output([BUILD / "tests/bare_pass", packed]).split()[0])
            )
            zipped.append(import_cost(packed, scratch))
        cpu, floor = statistics.median(cost.cpu for cost in plain), statistics.median(bare)
        print(f"import of {name} x{copies}, {size / 1e6:.0f} MB")
        result = f"{cpu:.3f} s, {cpu / floor:.2f}x the bare pass's {floor:.3f} s"
        report("  CPU", result, "at most 2.5x", cpu <= 2.5 * floor)
        report("  wall time", f"{statistics.median(cost.wall for cost in plain):.3f} s")
        peak, limit = max(cost.peak_bytes for cost in plain), 0.12 * size + 64 * MIB
        report(
            "  peak memory",
            f"{peak / MIB:.0f} MiB",
            f"at most {limit / MIB:.0f} MiB",
            peak <= limit,
        )
        cpu = statistics.median(cost.cpu for cost in zipped)
        limit = 2.5 * floor + statistics.median(inflating)
        report("  CPU from gzip", f"{cpu:.3f} s", f"at most {limit:.3f} s", cpu <= limit)
    file.write_bytes(gzip.decompress(trace_in("hta-nccl-metadata").read_bytes()))
    wall = statistics.median(import_cost(file, scratch).wall for _ in range(ROUNDS))
    report(
        "import of hta-nccl-metadata, 10 MB, whole process",
        f"{wall * 1000:.0f} ms",
        "at most 70 ms",
        wall <= 0.07,
    )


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
