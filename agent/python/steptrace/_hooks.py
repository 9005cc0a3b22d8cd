"""Hooking into other libraries, so that neither a failure nor torch.compile comes of it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

Function = Callable[..., Any]

_warned: set[str] = set()


def _never() -> bool:
    return False


# Whether torch.compile is tracing the caller, and not running it.
compiling: Callable[[], bool] = _never


def warn_once(message: str, key: str = "") -> None:
    """It does not use `warnings`, which a program may have turned into errors."""
    if (key or message) not in _warned:
        _warned.add(key or message)
        with contextlib.suppress(OSError):
            os.write(2, f"steptrace: warning: {message}\n".encode(errors="replace"))


def failed(hook: Function, error: Exception) -> None:
    name = getattr(hook, "__qualname__", repr(hook))
    warn_once(f"the hook {name} failed, and training goes on: {error!r}", name)


def attempt(hook: Function, *args: Any) -> None:
    try:
        hook(*args)
    except Exception as error:
        failed(hook, error)


def around(original: Function, before: Function, after: Function | None) -> Function:
    """`before` gets the call's arguments. Unless it returns None, `after` gets what it returns."""

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if compiling():
            return original(*args, **kwargs)
        try:
            token = before(*args, **kwargs)
        except Exception as error:
            token = None
            failed(before, error)
        try:
            return original(*args, **kwargs)
        finally:
            if token is not None and after is not None:
                attempt(after, token)

    return hooked


def patch(owner: Any, name: str, before: Function, after: Function | None = None) -> None:
    hooked = around(getattr(owner, name), before, after)
    if isinstance(owner, types.ModuleType):
        # Pickle finds a function by these.
        hooked.__module__, hooked.__qualname__ = owner.__name__, name
    _tell_torchscript(getattr(owner, name), hooked)
    setattr(owner, name, hooked)


def _tell_torchscript(original: Function, hooked: Function) -> None:
    """It knows some functions, such as torch.save, by their identity."""
    builtins = sys.modules.get("torch.jit._builtins")
    if builtins is not None and (operator := builtins._find_builtin(original)):
        builtins._register_builtin(hooked, operator)


class _Finder:
    """Lets the other finders find a module, and has its loader call the hooks afterwards."""

    def __init__(self) -> None:
        self.hooks: dict[str, list[Callable[[], None]]] = {}
        self.finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.hooks or name in self.finding:
            return None
        self.finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self.finding.remove(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            self.follow(spec.loader, name)
        return spec

    def follow(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def execute_and_hook(module: types.ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                loader.exec_module = execute
                for hook in self.hooks.pop(name, ()):
                    attempt(hook)

        loader.exec_module = execute_and_hook


_finder = _Finder()
sys.meta_path.insert(0, _finder)


def when_imported(name: str, hook: Callable[[], None]) -> None:
    if name in sys.modules:
        attempt(hook)
    else:
        _finder.hooks.setdefault(name, []).append(hook)


def _code_in(things: Iterable[Any], package: str) -> Iterable[types.CodeType]:
    for thing in list(things):
        if isinstance(thing, types.FunctionType):
            yield from _code_in([thing.__code__], package)
        elif isinstance(thing, types.CodeType) and thing.co_filename.startswith(package):
            yield thing
            yield from _code_in(thing.co_consts, package)
        elif isinstance(thing, type) and thing.__module__.startswith("steptrace"):
            yield from _code_in(vars(thing).values(), package)


def hide_from_compiler() -> None:
    """After a graph break, torch.compile compiles each function that is called. Ours must run."""
    skip = sys.modules["torch._dynamo.eval_frame"].skip_code
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "steptrace":
            for code in _code_in(vars(module).values(), os.path.dirname(__file__)):
                skip(code)


def _heed_compiler() -> None:
    global compiling
    compiling = sys.modules["torch"].compiler.is_dynamo_compiling
    when_imported("torch._dynamo", hide_from_compiler)


when_imported("torch", _heed_compiler)
