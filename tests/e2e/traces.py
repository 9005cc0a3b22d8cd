"""Small Kineto traces whose figures are known by construction."""

import gzip
import json
import random
from collections.abc import Iterable
from pathlib import Path

ORIGIN_US = 1_700_000_000_000_000


def step_us(rank: int, step: int) -> int:
    return 1000 + 100 * rank + 10 * (step % 50)


def peak_bytes(rank: int, step: int) -> int:
    return 6_000_000_000 + 1000 * rank + step


def trace(rank: int, steps: Iterable[int], padding: int = 0) -> bytes:
    """Each step computes for 400 us on stream 7, and communicates for 300 us on stream 20.

    The two overlap by 100 us. `padding` adds that many host events, which do not compress, to each.
    """
    noise = random.Random(f"{rank} {steps}")
    events: list[dict[str, object]] = []

    def span(
        category: str, name: str, start: int, duration: int, stream: int = 0, **args: int
    ) -> None:
        track = {"pid": 0, "tid": stream} if stream else {"pid": 100 + rank, "tid": 100 + rank}
        events.append(
            {"ph": "X", "cat": category, "name": name, **track, "ts": start, "dur": duration}
            | {"args": args}
        )

    for step in steps:
        start = ORIGIN_US + 5000 * step
        span("user_annotation", f"ProfilerStep#{step}", start, step_us(rank, step))
        for name, stream, offset, duration in ("gemm", 7, 100, 400), ("ncclKernel", 20, 400, 300):
            span("cuda_runtime", "cudaLaunchKernel", start + stream, 2, correlation=len(events))
            span("kernel", name, start + offset, duration, stream, correlation=len(events) - 1)
        memory = {"Device Type": 1, "Device Id": 0, "Total Allocated": peak_bytes(rank, step)}
        events.append(
            {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": start + 1, "args": memory}
        )
        for _ in range(padding):
            span("cpu_op", "aten::add", start + 30, 1, noise=noise.getrandbits(60))
    return json.dumps(
        {"schemaVersion": 1, "distributedInfo": {"rank": rank}, "traceEvents": events}
    ).encode()


def write(path: Path, data: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path
