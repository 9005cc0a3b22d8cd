"""What is recorded of the process as a whole: its libraries, its collections and its end."""

from __future__ import annotations

import _thread
import atexit
import gc
import os
import sys
import time
from collections.abc import Callable
from types import FrameType

from steptrace import _hooks, _probe

# Loader workers and compilers inherit this, and so know that they are not ranks.
_TRACED = "STEPTRACE_TRACED_PID"
_LIBRARIES = (
    *("torch", "jax", "tensorflow", "keras", "numpy", "triton"),
    *("transformers", "accelerate", "lightning", "deepspeed"),
)

recording = False
_followed = 0
# Whether the program marks its own steps.
marked = False
before_numbering: list[Callable[[], None]] = []
at_edges: list[Callable[[], None]] = []


def start(*, even_if_helper: bool = False) -> bool:
    """Start to record, unless this helps a process that does. Return whether it records."""
    global recording
    if recording:
        return True
    if not even_if_helper and os.environ.get(_TRACED, str(os.getpid())) != str(os.getpid()):
        return False
    recording = True
    os.environ[_TRACED] = str(os.getpid())
    _hooks.attempt(tag_versions)
    follow_this_thread()
    # One from `threading` would show among the program's own.
    _hooks.attempt(_thread.start_new_thread, _keep_telling_the_stack, ())
    return True


def at_step_edge() -> None:
    global marked
    if not marked:
        marked = start(even_if_helper=True)
        _hooks.attempt(begin_training)
    for hook in at_edges:
        _hooks.attempt(hook)


def begin_training() -> None:
    """Importing libraries collects much garbage, and that holds up no step."""
    if _on_collection not in gc.callbacks:
        gc.callbacks.append(_on_collection)
    tag_versions()
    follow_this_thread()


def follow_this_thread() -> None:
    global _followed
    _followed = _thread.get_ident()


def _tell_the_stack() -> None:
    frame: FrameType | None = sys._current_frames().get(_followed)
    lines: list[str] = []
    while frame is not None and len(lines) < 20:
        path = frame.f_code.co_filename
        if not path.startswith(os.path.dirname(__file__)):
            lines.append(f"{os.path.basename(path)}:{frame.f_lineno} in {frame.f_code.co_name}")
        frame = frame.f_back
    _probe.stack("\n".join(lines))


def _keep_telling_the_stack() -> None:
    """A thread that hangs in a collective or in I/O lets go of the interpreter's lock."""
    while recording:
        _hooks.attempt(_tell_the_stack)
        time.sleep(1)


def tag_versions() -> None:
    _probe.tag("python", sys.version.split()[0])
    for name in _LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            _probe.tag(name, version)
    if cuda := getattr(sys.modules.get("torch.version"), "cuda", None):
        _probe.tag("cuda", cuda)


def _on_collection(phase: str, info: dict[str, int]) -> None:
    name = _probe.intern("garbage collection", _probe.GC)
    (_probe.begin if phase == "start" else _probe.end)(name)


def _stop() -> None:
    global recording, marked
    if _on_collection in gc.callbacks:
        gc.callbacks.remove(_on_collection)
    recording = marked = False


def _fail(error: BaseException | None) -> None:
    """The exit code follows, from whatever ends the process."""
    if error is not None:
        _probe.exiting(1, ": ".join([type(error).__name__, *str(error).splitlines()[:1]]))


def _explain_exit() -> None:
    _stop()
    # Python keeps an exception that nothing caught.
    _fail(getattr(sys, "last_value", None))


def _after_child_ran(token: object) -> None:
    error = sys.exc_info()[1]
    # torch.multiprocessing catches a child's exception, and exits from the handler.
    _fail(error.__context__ if isinstance(error, SystemExit) else error)


def _hook_children() -> None:
    base = sys.modules["multiprocessing.process"].BaseProcess
    _hooks.patch(base, "run", id, _after_child_ran)


def _before_exit(status: int) -> None:
    _probe.exiting(status)


os.register_at_fork(after_in_child=_stop)
atexit.register(_hooks.attempt, _explain_exit)
# The children of multiprocessing end with this, which runs no handlers.
_hooks.patch(os, "_exit", _before_exit)
_hooks.when_imported("multiprocessing.process", _hook_children)
