"""Hands CUPTI to a profiler that the program starts, since it serves only one."""

from __future__ import annotations

import functools
import sys
from typing import Any

from steptrace import _hooks, _probe


def _before_start(*args: Any, **kwargs: Any) -> None:
    _probe.yield_gpus()


def _patch(module: str, name: str) -> None:
    if hasattr(sys.modules[module], name):
        _hooks.patch(sys.modules[module], name, _before_start)


@functools.cache
def install() -> None:
    """PyTorch's profiler subscribes as it is prepared, whichever devices it is to trace."""
    for module, name in [
        ("torch.autograd.profiler", "_prepare_profiler"),
        ("jax._src.profiler", "start_trace"),
        ("jax._src.profiler", "start_server"),
        ("tensorflow.python.profiler.profiler_v2", "start"),
        ("tensorflow.python.profiler.profiler_v2", "start_server"),
        ("triton.profiler", "start"),
    ]:
        _hooks.when_imported(module, functools.partial(_patch, module, name))
