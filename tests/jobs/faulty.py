"""A DDP job in which some ranks are slow. It mostly sleeps, so that its ranks share no core."""

import argparse
import contextlib
import gc
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.profiler import profile, schedule, tensorboard_trace_handler

parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--slow", default="", help="input, compute or hang")
parser.add_argument("--ranks", default="")
parser.add_argument("--since", type=int, default=1)
parser.add_argument("--profile", action="store_true")
flags = parser.parse_args()
rank = int(os.environ["RANK"])
(flags.out / f"{rank}.pid").write_text(str(os.getpid()))


def dawdle(where, step, seconds=0.08):
    if flags.slow == where and str(rank) in flags.ranks and step >= flags.since:
        time.sleep(seconds)


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return flags.steps

    def __getitem__(self, index):
        dawdle("input", index + 1)
        dawdle("hang", index + 1, 600)
        return torch.randn(8)


class Net(nn.Linear):
    def forward(self, x, step):
        time.sleep(0.15)
        dawdle("compute", step)
        return super().forward(x)


dist.init_process_group("gloo", f"file://{flags.out}/meet", rank=rank, world_size=4)
model = nn.parallel.DistributedDataParallel(Net(8, 8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
profiler = profile(
    schedule=schedule(wait=0, warmup=1, active=flags.steps - 1, repeat=1),
    on_trace_ready=tensorboard_trace_handler(flags.out / "traces"),
)
with profiler if flags.profile else contextlib.nullcontext():
    dist.barrier()
    for step, batch in enumerate(torch.utils.data.DataLoader(Data()), 1):
        model(batch, step).sum().backward()
        optimizer.step()
        if flags.profile:
            profiler.step()
# With the model gone, the next call joins gloo's threads. Otherwise one of them can abort the
# process, by freeing a tensor while Python shuts down.
del model
gc.collect()
dist.destroy_process_group()
