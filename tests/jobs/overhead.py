"""Prints a transformer's CPU seconds a step without the hooks, and the ratio with them.

Whole runs differ by more than the hooks cost, so one process takes them in and out by turns.
"""

import gc
import statistics
import time

import steptrace
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

torch.set_num_threads(1)
layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
model = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
batches = iter(DataLoader(TensorDataset(torch.randn(8008, 48, 64)), 8))
places = [
    *((nn.Module, "__call__"), (torch.autograd, "backward"), (_BaseDataLoaderIter, "__next__")),
    *((torch.optim.AdamW, "step"), (torch.optim.Optimizer, "zero_grad")),
]
steptrace.hook_torch()
optimizer = torch.optim.AdamW(model.parameters())
hooked = [getattr(*place) for place in places]
model(next(batches)[0])
callbacks = list(gc.callbacks)


def step(traced):
    for place, function in zip(places, hooked, strict=True):
        setattr(*place, function if traced else function.__wrapped__)
    gc.callbacks[:] = callbacks if traced else []
    start = time.process_time()
    optimizer.zero_grad()
    model(next(batches)[0]).square().mean().backward()
    optimizer.step()
    return time.process_time() - start


rounds = [[step(traced) for traced in (False, True, True, False)] for _ in range(250)][10:]
print(
    statistics.median(a for a, *_ in rounds),
    statistics.median((b + c) / (a + d) for a, b, c, d in rounds),
)
