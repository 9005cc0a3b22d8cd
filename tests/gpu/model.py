"""Trains a small model on a GPU, in the way that the first argument names, and prints JSON."""

import json
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

WARM_UP, STEPS = 5, 20


def make_step(width: int = 2048, depth: int = 8, rows: int = 4096, ddp: bool = False) -> Any:
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(width, width) for _ in range(depth))).cuda()
    if ddp:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    data = torch.randn(rows, width, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        model(data).square().mean().backward()
        optimizer.step()

    return step


def repeat(step: Callable[[], object], count: int) -> None:
    for _ in range(count):
        step()
    torch.cuda.synchronize()


def plain() -> dict[str, Any]:
    repeat(make_step(), WARM_UP + STEPS)
    return {"peak": torch.cuda.max_memory_allocated()}


def profiled() -> dict[str, Any]:
    """The same steps, and some after them. Those past the warm-up are in the profile."""
    step = make_step()
    repeat(step, WARM_UP)
    time.sleep(1)
    with torch.profiler.profile(profile_memory=True) as profiler:
        repeat(step, STEPS)
    repeat(step, WARM_UP)
    profiler.export_chrome_trace(sys.argv[2])
    return {"peak": torch.cuda.max_memory_allocated()}


def graphs() -> dict[str, Any]:
    import steptrace

    data = torch.zeros(1 << 20, device="cuda")
    data.add_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            data.add_(1)
    for _ in steptrace.steps(range(STEPS)):
        graph.replay()
    return {"sum": data[0].item()}


def nccl() -> dict[str, Any]:
    """One rank's all-reduce launches no kernel, so it also sends to itself."""
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group("nccl", f"file://{folder}/meet", rank=0, world_size=1)
        step, (sent, received) = make_step(ddp=True), torch.ones(2, 1024, device="cuda")
        repeat(lambda: (dist.all_to_all([received], [sent]), step()), STEPS)
        dist.destroy_process_group()
    return {"version": torch.cuda.nccl.version()}


def slow() -> dict[str, Any]:
    """Long enough for NVML's samples."""
    repeat(make_step(width=4096), STEPS)
    return {}


def seconds_for(step: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    repeat(step, count)
    return (time.perf_counter() - start) / count


def timed(step: Callable[[], None]) -> dict[str, Any]:
    repeat(step, WARM_UP)
    count = math.ceil(0.4 / seconds_for(step, WARM_UP))
    return {"seconds": statistics.median(seconds_for(step, count) for _ in range(7))}


def long_kernels() -> dict[str, Any]:
    return timed(make_step(width=4096, rows=4096))


def tiny_kernels() -> dict[str, Any]:
    return timed(make_step(width=32, depth=400, rows=8))


print(json.dumps(globals()[sys.argv[1]]()))
