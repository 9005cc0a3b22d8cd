"""Saving checkpoints."""

from __future__ import annotations

import functools
import io
import sys
from typing import Any

from steptrace import _hooks, _probe
from steptrace._torch.loop import loop


def _patch(module: str, name: str) -> None:
    def before(*args: Any, **kwargs: Any) -> int | None:
        # Pickling a tensor saves it to memory. A save on another thread holds up no step.
        in_memory = any(isinstance(each, io.BytesIO) for each in (*args, *kwargs.values()))
        if in_memory or not loop.is_free():
            return None
        loop.end_evaluation()
        return loop.enter(f"{module}.{name}", _probe.CHECKPOINT)

    if hasattr(sys.modules[module], name):
        _hooks.patch(sys.modules[module], name, before, loop.leave)


def install() -> None:
    _patch("torch", "save")
    for module, name in [
        ("torch.distributed.checkpoint", "save"),
        ("torch.distributed.checkpoint", "async_save"),
        ("safetensors.torch", "save_file"),
    ]:
        _hooks.when_imported(module, functools.partial(_patch, module, name))
