"""The calls of steptrace.h."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_int, c_int64, c_uint32
from typing import Any

NONE = -(2**63)
MOST_NAMES = 49152
OTHER, INPUT, FORWARD, BACKWARD, OPTIMIZER, CHECKPOINT, EVALUATION, GC = range(8)
COLLECTIVE, COLLECTIVE_CALL = 8, 9
KINDS = {
    "other": OTHER,
    "input": INPUT,
    "forward": FORWARD,
    "backward": BACKWARD,
    "optimizer": OPTIMIZER,
    "checkpoint": CHECKPOINT,
    "evaluation": EVALUATION,
}

# No call waits, so they keep the interpreter's lock, which is faster and switches no threads.
_library = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "libsteptrace.so"))


def _bind(name: str, *arguments: Any, result: Any = None) -> Any:
    """A function that takes only a name is left without types, which would double its cost."""
    function = getattr(_library, "steptrace_" + name)
    function.restype = result
    if arguments:
        function.argtypes = arguments
    return function


now: Callable[[], int] = _bind("now", result=c_int64)
step_begin: Callable[[int], None] = _bind("step_begin", c_int64)
step_end: Callable[[], None] = _bind("step_end")
step_fail: Callable[[], None] = _bind("step_fail")
step_cancel: Callable[[], None] = _bind("step_cancel")
step_mark: Callable[[int], None] = _bind("step_mark", c_int64)
step_infer: Callable[[int], None] = _bind("step_infer", c_int64)
set_step: Callable[[int], None] = _bind("set_step", c_int64)
begin: Callable[[int], None] = _bind("begin")
end: Callable[[int], None] = _bind("end")
span: Callable[[int, int, int], None] = _bind("span", c_uint32, c_int64, c_int64)
collective_begin: Callable[[int, int, int, int], None] = _bind(
    "collective_begin", c_uint32, c_uint32, c_int64, c_int64
)
value: Callable[[int, float], None] = _bind("value", c_uint32, c_double)
count: Callable[[int, float], None] = _bind("count", c_uint32, c_double)
memory: Callable[[int, int, int], None] = _bind("memory", c_int, c_int64, c_int64)
set_rank: Callable[[int, int], None] = _bind("set_rank", c_int, c_int)
yield_gpus: Callable[[], None] = _bind("yield_gpus")
_gpu: Callable[[int, bytes, bytes, int], None] = _bind("gpu", c_int, c_char_p, c_char_p, c_int64)
_stack: Callable[[bytes], None] = _bind("stack", c_char_p)
_intern: Callable[[bytes, int], int] = _bind("intern", c_char_p, c_int, result=c_uint32)
_tag: Callable[[bytes, bytes], None] = _bind("tag", c_char_p, c_char_p)
_exiting: Callable[[int, bytes | None], None] = _bind("exiting", c_int, c_char_p)


def _encode(text: str) -> bytes:
    return str(text).encode(errors="replace")


@functools.lru_cache(maxsize=4096)
def intern(text: str, kind: int = OTHER) -> int:
    return _intern(_encode(text), kind)


def tag(key: str, text: str) -> None:
    _tag(_encode(key), _encode(text))


def gpu(index: int, uuid: str, model: str, memory_bytes: int) -> None:
    _gpu(index, _encode(uuid), _encode(model), memory_bytes)


def stack(text: str) -> None:
    _stack(_encode(text))


def exiting(code: int, reason: str | None = None) -> None:
    _exiting(code, None if reason is None else _encode(reason))
