"""Marks steps and spans for steptrace. Under `steptrace run`, PyTorch needs none of this.

    with steptrace.step():
        with steptrace.span("forward"):
            ...
        steptrace.value("loss", loss)
        steptrace.count("tokens", tokens)

No call waits for an agent or for a GPU. Inside code that torch.compile traces, each does nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Literal, SupportsFloat, SupportsInt, TypeVar

from steptrace import _hooks, _probe, _process, _profilers

__all__ = [
    "Kind",
    "count",
    "hook_torch",
    "mark_step",
    "memory",
    "set_step",
    "span",
    "step",
    "steps",
    "tag",
    "value",
]

Kind = Literal["other", "input", "forward", "backward", "optimizer", "checkpoint", "evaluation"]
_Item = TypeVar("_Item")

_begin, _end = _probe.begin, _probe.end
_started_ns = _probe.now()


class _Span:
    __slots__ = ("_name",)

    def __init__(self, name: int) -> None:
        self._name = name

    def __enter__(self) -> None:
        _begin(self._name)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _end(self._name)


class _Step:
    __slots__ = ("_number",)

    def __init__(self, number: int | None) -> None:
        self._number = _probe.NONE if number is None else _step_number(number)

    def __enter__(self) -> None:
        _process.at_step_edge()
        _probe.step_begin(self._number)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _process.at_step_edge()
        (_probe.step_end if kind is None else _probe.step_fail)()


def _whole(what: str, number: SupportsInt) -> int:
    """NONE stands for one that cannot be used."""
    with suppress(TypeError, ValueError, OverflowError):
        if abs(whole := int(number)) < 2**62:
            return whole
    _hooks.warn_once(f"{number!r} is passed over, since it cannot be {what}", what)
    return _probe.NONE


def _step_number(number: int) -> int:
    global _last_number
    whole = _whole("a step's number", number)
    if _probe.NONE < whole < _last_number:
        _hooks.warn_once("step numbers went back, and reports take steps of one number as one")
    _last_number = whole
    return whole


_last_number = _probe.NONE
_spans: dict[str | tuple[str, Kind], _Span] = {}


def span(name: str, kind: Kind | None = None) -> AbstractContextManager[None]:
    """Time a block. A name that is also a kind, such as "forward", is of that kind."""
    if _hooks.compiling():
        return nullcontext()
    key = name if kind is None else (name, kind)
    found = _spans.get(key)
    if found is None:
        if kind is not None and kind not in _probe.KINDS:
            _hooks.warn_once(f"{kind!r} is not a kind of span")
        found = _Span(_probe.intern(str(name), _probe.KINDS.get(kind or name, _probe.OTHER)))
        if len(_spans) < _probe.MOST_NAMES:
            _spans[key] = found
    return found


def step(number: int | None = None) -> AbstractContextManager[None]:
    """Mark a block as a step. From then on, steps no longer come from the optimizer."""
    return nullcontext() if _hooks.compiling() else _Step(number)


def steps(batches: Iterable[_Item]) -> Iterator[_Item]:
    """Make each turn of a loop a step, which begins with the wait for its item."""
    iterator = iter(batches)
    while True:
        _process.at_step_edge()
        _probe.step_begin(_probe.NONE)
        with span("next batch", "input"):
            try:
                item = next(iterator)
            except StopIteration:
                return _probe.step_cancel()
        try:
            yield item
        finally:
            _process.at_step_edge()
            _probe.step_end()


def mark_step() -> None:
    """End a step and begin the next. The first began when this package was imported."""
    if not _hooks.compiling():
        _process.at_step_edge()
        _probe.step_mark(_started_ns)


def set_step(number: int) -> None:
    """Give the step in progress, or else the next, this number. Call it after a resume."""
    if not _hooks.compiling():
        for hook in _process.before_numbering:
            hook()
        _probe.set_step(_step_number(number))


def value(name: str, number: SupportsFloat) -> None:
    """Record a figure such as the loss. A step keeps the last."""
    if not _hooks.compiling() and (plain := _plain(name, number)) is not None:
        _probe.value(_probe.intern(name), plain)


def count(name: str, amount: SupportsFloat = 1) -> None:
    """Add to a count such as tokens, which gives throughput."""
    if not _hooks.compiling() and (plain := _plain(name, amount)) is not None:
        if math.isfinite(plain):
            _probe.count(_probe.intern(name), plain)
        else:
            _hooks.warn_once(f"a count of {name} is not recorded, since it is not finite")


def _plain(name: str, number: SupportsFloat) -> float | None:
    if not getattr(number, "is_cpu", True):
        _hooks.warn_once(f"{name} is not recorded, since reading a GPU's tensor would wait for it")
        return None
    try:
        return float(number.detach() if hasattr(number, "detach") else number)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        _hooks.warn_once(f"{name} is not recorded, since it is not a number")
        return None


def memory(gpu: int | None, allocated_bytes: int, reserved_bytes: int | None = None) -> None:
    """Record the memory level of a GPU, or for None, of the host."""
    if not _hooks.compiling():
        index = -1 if gpu is None else _whole("a GPU's index", gpu)
        reserved = _probe.NONE if reserved_bytes is None else _whole("a size", reserved_bytes)
        if index != _probe.NONE:
            _probe.memory(index, _whole("a size", allocated_bytes), reserved)


def tag(key: str, text: object) -> None:
    """Describe the run."""
    if not _hooks.compiling():
        _probe.tag(key, str(text))


def hook_torch() -> None:
    """Trace PyTorch, now or when it is imported, as `steptrace run` does."""

    def install() -> None:
        from steptrace import _torch

        _torch.install()

    _hooks.when_imported("torch", install)
    _profilers.install()
