"""The hooks into PyTorch. Each goes in by itself, so that one which fails costs no other."""

from __future__ import annotations

import functools

from steptrace import _hooks
from steptrace._torch import checkpoints, collectives, loop


@functools.cache
def install() -> None:
    for hook in *loop.HOOKS, checkpoints.install, collectives.install:
        _hooks.attempt(hook)
    _hooks.when_imported("torch._dynamo", _hooks.hide_from_compiler)
