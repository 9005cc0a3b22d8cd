"""Training loops of many shapes. The first argument names one."""

import contextlib
import copy
import gc
import itertools
import json
import os
import pickle
import sys
import time

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(4, 8)


def make():
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
    return model, torch.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer, steps=1):
    for _ in range(steps):
        loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss


def profiled():
    model, optimizer = make()
    plan = torch.profiler.schedule(wait=0, warmup=1, active=5, repeat=1)
    with torch.profiler.profile(schedule=plan, record_shapes=True, profile_memory=True) as profiler:
        for _ in range(6):
            train(model, optimizer)
            profiler.step()
    profiler.export_chrome_trace(sys.argv[2], use_python_export=sys.argv[3] == "python")


def fetches_ahead():
    class Slow(torch.utils.data.IterableDataset):
        def __iter__(self):
            time.sleep(1)
            yield from range(6)

    model, optimizer = make()
    for _ in itertools.pairwise(torch.utils.data.DataLoader(Slow())):
        train(model, optimizer)


def accumulation():
    model, optimizer = make()
    for turn in range(1, 16):
        model(x).sum().backward()
        if turn % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()


def two_optimizers():
    pairs = make(), make()
    for _ in range(5):
        for pair in pairs:
            train(*pair)


def unused_optimizer():
    pairs = make(), make()
    train(*pairs[0], steps=5)


def wrapped_optimizer():
    class Outer(torch.optim.Optimizer):
        def __init__(self, inner):
            super().__init__(inner.param_groups, {})
            self.inner = inner

        def step(self):
            self.inner.step()

    model, optimizer = make()
    train(model, Outer(optimizer), steps=5)


def closure():
    model, _ = make()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def evaluate():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    for _ in range(5):
        optimizer.step(evaluate)


def skipped_by_scaler():
    model, optimizer = make()
    scaler = torch.amp.GradScaler("cpu")
    for turn in range(5):
        optimizer.zero_grad()
        scaler.scale(model(x).sum() * (float("inf") if turn in (1, 2) else 1)).backward()
        scaler.step(optimizer)
        scaler.update()


def skipped_by_hand():
    model, optimizer = make()
    for turn in range(5):
        model(x).sum().backward()
        if turn != 2:
            optimizer.step()
        optimizer.zero_grad()


def scheduled():
    model, optimizer = make()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    for _ in range(5):
        train(model, optimizer)
        scheduler.step()
    pickle.loads(pickle.dumps((copy.deepcopy(model), optimizer, torch.save)))


def scripted():
    # Jobs on earlier releases of PyTorch know it as torch.jit.script.
    from torch.jit._script import script

    @script
    def backward(loss):
        torch.autograd.backward(loss)

    model, optimizer = make()
    model = script(model)
    for _ in range(5):
        backward(model(x).sum())
        optimizer.step()


def teacher_and_average():
    model, optimizer = make()
    teacher, average = make()[0].eval(), torch.optim.swa_utils.AveragedModel(model).eval()
    for turn in range(5):
        with torch.no_grad():
            teacher(x)
            if turn == 3:
                average(x)
        train(model, optimizer)


def trial_first():
    model, optimizer = make()
    model(x)
    time.sleep(0.01)
    print(time.time_ns())
    for _ in torch.utils.data.DataLoader(range(5)):
        train(model, optimizer)


def pauses():
    class Slow:
        def __reduce__(self):
            time.sleep(0.2)
            return int, ()

    model, optimizer = make()
    train(model, optimizer, steps=2)
    torch.save(Slow(), sys.argv[2])
    train(model, optimizer)
    model.eval()
    with torch.no_grad():
        for _ in range(3):
            model(x)
            time.sleep(0.1)
    model.train()
    train(model, optimizer)
    gc.collect()
    train(model, optimizer)


def resumed():
    import steptrace

    model, optimizer = make()
    steptrace.set_step(500)
    for turn in range(3):
        train(model, optimizer)
        steptrace.value("loss", torch.tensor(float(turn), requires_grad=True))
        steptrace.count("tokens", 100)


def inference():
    model, _ = make()
    with torch.no_grad():
        for _ in range(5):
            model(x)


def compiled():
    """Prints what the compiler made, which tracing must not change."""
    import torch.distributed as dist

    graphs = []

    def backend(graph, inputs):
        graphs.append([str(node.target).split(" at ")[0] for node in graph.graph.nodes])
        return graph

    class Broken(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = make()[0]
            self.layers[0].register_forward_hook(lambda module, given, result: result + 1)

        def forward(self, x):
            x = self.layers(x)
            torch._dynamo.graph_break()
            return x * 2

    dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=0, world_size=1)
    model, optimizer = make()
    losses = [train(torch.compile(model, backend=backend, fullgraph=True), optimizer, steps=3)]
    whole_step = torch.compile(train, backend=backend)
    losses += [whole_step(model, optimizer) for _ in range(3)]
    optimizer.step = torch.compile(optimizer.step, backend=backend)
    losses.append(train(torch.compile(Broken(), backend=backend), optimizer, steps=3))

    @torch.compile(backend=backend, fullgraph=True)
    def reduced(x):
        dist.all_reduce(y := model(x).detach())
        return y.sum()

    losses.append(reduced(x))
    print(json.dumps({"graphs": graphs, "losses": [loss.item() for loss in losses]}))
    # The compiler holds the group, so its threads cannot be joined. One of them can abort the
    # process, by freeing a tensor while Python shuts down.
    sys.stdout.flush()
    os._exit(0)


def compiled_spans():
    import steptrace

    model, optimizer = make()

    @torch.compile(backend="aot_eager", fullgraph=True)
    def forward(x):
        with steptrace.span("inside"):
            steptrace.count("rows", 4)
            return model(x)

    train(forward, optimizer, steps=5)


def allocator():
    """With a stand-in for the GPU's allocator. Prints the peaks that the program itself reads."""
    level = {"current": 0, "peak": 0}

    def allocate(size):
        level.update(current=level["current"] + size)
        level.update(peak=max(level.values()))

    torch.cuda.is_initialized = torch.cuda.memory.is_initialized = lambda: True
    torch.cuda.device_count = lambda: 1
    torch._C._cuda_resetPeakMemoryStats = lambda device: level.update(peak=level["current"])
    torch._C._cuda_memoryStats = lambda device: {
        "num_ooms": 0,
        "allocated_bytes": {"all": dict(level)},
        "reserved_bytes": {"all": {"current": 9000, "peak": 9000}},
    }
    model, optimizer = make()
    model.register_forward_hook(lambda *_: allocate(size) or allocate(-size))
    allocate(100)
    peaks = []
    for size in 500, 3000, 200, 700, 50:
        train(model, optimizer)
        peaks.append(torch.cuda.max_memory_allocated(0))
        if size == 200:
            torch.cuda.reset_peak_memory_stats(0)
    print(json.dumps(peaks))


def failing_hook():
    torch.cuda.is_initialized = lambda: True
    torch.cuda.device_count = lambda: 1
    torch._C._cuda_memoryStats = None
    train(*make(), steps=5)


def _spawned(rank, meeting):
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    train(*make(), steps=5)
    torch.distributed.destroy_process_group()


def forked_ranks():
    make()[0](x)
    torch.multiprocessing.start_processes(_spawned, (sys.argv[2],), 2, start_method="fork")


def _failing(rank):
    train(*make())
    raise ValueError("bad batch")


def failing_child():
    with contextlib.suppress(torch.multiprocessing.ProcessRaisedException):
        torch.multiprocessing.start_processes(_failing, start_method="fork")


def keras_fit():
    import keras
    import steptrace.keras

    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    data = x.numpy(), x[:, :1].numpy()
    callbacks = [steptrace.keras.Callback()]
    model.fit(*data, batch_size=2, epochs=2, validation_data=data, callbacks=callbacks, verbose=0)


globals()[sys.argv[1]]()
