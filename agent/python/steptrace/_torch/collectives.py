"""The rank, and the collectives that a program calls through torch.distributed.

Those that DDP issues from C++ are not seen here. Its communication hook would show them, but takes
the place of the program's own, and moves a division.
"""

from __future__ import annotations

import collections
import inspect
from typing import Any

import torch
import torch.distributed as dist

from steptrace import _hooks, _probe, _process

# Each function's kind, and the argument that is its input. isend and irecv are left alone, because
# P2POp compares them with the originals.
_FUNCTIONS = {
    "all_reduce": ("allreduce", "tensor"),
    "all_gather": ("allgather", "tensor"),
    "all_gather_into_tensor": ("allgather", "input_tensor"),
    "all_gather_single": ("allgather", "input_tensor"),
    "reduce_scatter": ("reducescatter", "input_list"),
    "reduce_scatter_tensor": ("reducescatter", "input"),
    "reduce_scatter_single": ("reducescatter", "input"),
    "all_to_all": ("alltoall", "input_tensor_list"),
    "all_to_all_single": ("alltoall", "input"),
    "broadcast": ("broadcast", "tensor"),
    "reduce": ("reduce", "tensor"),
    "gather": ("gather", "tensor"),
    "gather_into_tensor": ("gather", "tensor"),
    "gather_single": ("gather", "tensor"),
    "scatter": ("scatter", "tensor"),
    "barrier": ("barrier", ""),
    "send": ("send", "tensor"),
    "recv": ("recv", "tensor"),
}

_sequences: collections.Counter[str] = collections.Counter()


def _patch(name: str, kind: str, input_name: str) -> None:
    parameters = list(inspect.signature(getattr(dist, name)).parameters)

    def before(*args: Any, **kwargs: Any) -> int | None:
        given = dict(zip(parameters, args, strict=False), **kwargs)
        group = getattr(given.get("group") or dist.group.WORLD, "group_name", None)
        data = given.get(input_name, ())
        tensors = data if isinstance(data, (list, tuple)) else [data]
        # A tensor of another class is being traced or wrapped, and is not being sent.
        plain = all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in tensors)
        if group is None or not plain or not _process.start():
            return None
        sequence = _probe.NONE
        if kind not in ("send", "recv"):
            sequence = _sequences[group] = _sequences[group] + 1
        waits = not given.get("async_op") and all(each.is_cpu for each in tensors)
        span = _probe.intern(kind, _probe.COLLECTIVE if waits else _probe.COLLECTIVE_CALL)
        size = sum(each.numel() * each.element_size() for each in tensors)
        _probe.collective_begin(span, _probe.intern(group), sequence, size)
        return span

    _hooks.patch(dist, name, before, _probe.end)


def _before_init(*args: Any, rank: int = -1, world_size: int = -1, **kwargs: Any) -> int:
    if min(rank, world_size) >= 0:
        _probe.set_rank(rank, world_size)
    name = _probe.intern("init_process_group")
    if _process.start():
        _probe.begin(name)
    return name


def _after_init(name: int) -> None:
    _probe.end(name)
    if dist.is_initialized():
        _probe.set_rank(dist.get_rank(), dist.get_world_size())


def install() -> None:
    if not dist.is_available():
        return
    _hooks.patch(dist, "init_process_group", _before_init, _after_init)
    for name, (kind, input_name) in _FUNCTIONS.items():
        if hasattr(dist, name):
            _patch(name, kind, input_name)
