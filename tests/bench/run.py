"""Measure steptrace against its targets. docs/performance.md gives the method."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.bench import collectors, diagnosis, endurance, imports, live, rivals, scale
from tests.support.processes import BUILD

BENCHMARKS: dict[str, Callable[[Path], None]] = {
    "import": imports.bench_import,
    "formats": imports.bench_formats,
    "answer": rivals.bench_answer,
    "size": rivals.bench_size,
    "columns": rivals.bench_columns,
    "collector": collectors.bench_collector,
    "cluster": collectors.bench_cluster,
    "scale": scale.bench_scale,
    "upkeep": scale.bench_upkeep,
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
NEED_CORPUS = {"import", "formats", "answer", "size", "gpu", "sizing", "huge"}


def main() -> None:
    names = sys.argv[1:] or list(BENCHMARKS)
    known = BENCHMARKS | LONG
    if not set(names) <= set(known):
        sys.exit(f"the benchmarks are: {', '.join(known)}")
    for name in names:
        if name in NEED_CORPUS and not imports.KINETO.exists():
            print(f"{name}: skipped, because $STEPTRACE_SHARED holds no corpus of real traces")
            continue
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            known[name](Path(scratch))


if __name__ == "__main__":
    main()
