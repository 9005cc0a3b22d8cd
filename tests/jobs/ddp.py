"""A DDP job that knows nothing of steptrace. Each rank writes its own clock and loss to a file."""

import argparse
import gc
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Net(nn.Sequential):
    def forward(self, x):
        # It stands for a GPU's time, and keeps four ranks from fighting over two cores.
        time.sleep(0.1)
        return super().forward(x)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--fail-once-in", type=int, help="the step in which rank 2 fails")
    flags = parser.parse_args()

    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.init_process_group(
        "gloo",
        init_method=f"file://{flags.out}/meet-{attempt}",
        rank=int(os.environ["RANK"]),
        world_size=4,
    )
    rank = dist.get_rank()
    torch.manual_seed(0)
    samples = flags.steps * 4 * 8
    data = TensorDataset(torch.randn(samples, 32), torch.randn(samples, 4))
    loader = DataLoader(data, 8, sampler=DistributedSampler(data), num_workers=flags.workers)
    model = nn.parallel.DistributedDataParallel(
        Net(nn.Linear(32, 64), nn.Dropout(0.1), nn.Linear(64, 4))
    )
    optimizer = torch.optim.AdamW(model.parameters())

    clock = [time.perf_counter_ns()]
    for step, (x, y) in enumerate(loader, 1):
        if (rank, step, attempt) == (2, flags.fail_once_in, "0"):
            raise RuntimeError("a planted failure")
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        dist.all_reduce(total := loss.detach())
        optimizer.step()
        clock.append(time.perf_counter_ns())

    (flags.out / f"{rank}.json").write_text(
        json.dumps({"clock": clock, "loss": total.item().hex()})
    )
    # With the model gone, the next call joins gloo's threads. Otherwise one of them can abort the
    # process, by freeing a tensor while Python shuts down.
    del model
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
