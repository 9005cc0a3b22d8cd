"""The training loop: loading, forward, backward, evaluation and the optimizer."""

from __future__ import annotations

import atexit
import functools
import os
import threading
import weakref
from typing import Any

import torch

from steptrace import _hooks, _probe, _process
from steptrace._torch import allocator
from steptrace._torch.stepping import Stepper

# With an optimizer for each parameter, reading the allocator after each would cost too much.
_FEW_OPTIMIZERS = 8
# Where DDP and torch.compile keep the module that they wrap.
_WRAPPED = "module", "_orig_mod"
# A batch that is not used within this long was only looked at.
_PROMPT_NS = 500_000_000
# Loops fetch ahead, or a whole step's batches at once. More than this is a scan of the data.
_MOST_FETCHES = 16


class Loop:
    """It follows one thread, and only the outermost phase: what that calls is a part of it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.busy = False
        self.thread: int | None = None
        self.stepper = Stepper(self.end_step)
        self.stepping = False
        self.has_gradients = False
        # When the loop last turned to its loader, and how many batches it has fetched since.
        self.fetch_ns = 0
        self.fetches = 0
        self.fetch_end_ns = 0
        self.has_trained = False
        self.trained: set[int] = set()
        # Modules that ran without gradients in this step, and in the last if there was one.
        self.frozen: set[int] = set()
        self.frozen_before: set[int] | None = None
        self.evaluation_start_ns = self.evaluation_end_ns = 0

    def enter(self, text: str, kind: int) -> int:
        name = _probe.intern(text, kind)
        _probe.begin(name)
        self.busy = True
        return name

    def leave(self, name: int) -> None:
        self.busy = False
        _probe.end(name)

    def end_step(self, time_ns: int) -> None:
        _probe.step_infer(time_ns)
        self.frozen_before, self.frozen = self.frozen, set()

    def is_free(self) -> bool:
        return not self.busy and self.thread in (None, threading.get_ident()) and _process.start()

    def train(self) -> None:
        """The first step starts with the wait for its batch."""
        self.end_evaluation()
        if not self.stepping and self.stepper.in_use:
            self.stepping = True
            _process.begin_training()
            _hooks.attempt(allocator.sample)
            _probe.step_infer(self.work_start_ns())
        self.fetch_ns = 0

    def work_start_ns(self) -> int:
        now_ns = _probe.now()
        return (
            self.fetch_ns if self.fetch_ns and now_ns < self.fetch_end_ns + _PROMPT_NS else now_ns
        )

    def end_evaluation(self) -> None:
        if self.evaluation_start_ns:
            name = _probe.intern("evaluation", _probe.EVALUATION)
            _probe.span(name, self.evaluation_start_ns, self.evaluation_end_ns)
            self.evaluation_start_ns = 0

    def finish(self) -> None:
        self.end_evaluation()
        self.stepper.settle()

    def before_iter(self, loader: Any) -> int | None:
        if not self.is_free():
            return None
        if self.stepping and not self.has_trained and not _process.marked:
            # The forward pass that began the first step was only a trial.
            self.stepping = False
            _probe.step_cancel()
        self.fetch_ns, self.fetches = _probe.now(), 0
        return self.enter("DataLoader.__iter__", _probe.INPUT)

    def before_next(self, iterator: Any) -> int | None:
        if not self.is_free():
            return None
        if not self.fetch_ns or self.fetches == _MOST_FETCHES:
            self.fetch_ns, self.fetches = _probe.now(), 0
        elif self.fetches:
            self.fetch_ns = self.work_start_ns()
        self.fetches += 1
        return self.enter("DataLoader.__next__", _probe.INPUT)

    def after_next(self, name: int) -> None:
        self.leave(name)
        self.fetch_end_ns = _probe.now()

    def is_evaluated(self, module: int) -> bool:
        """A frozen part of training, such as a teacher, is not trained and runs in every step."""
        self.frozen.add(module)
        now_and_then = self.frozen_before is not None and module not in self.frozen_before
        return module in self.trained or now_and_then

    def before_forward(self, module: Any) -> int | None:
        if not self.is_free():
            return None
        if torch.is_grad_enabled():
            self.train()
            inner = module
            while inner is not None and inner.training and id(inner) not in self.trained:
                self.trained.add(id(inner))
                inner = next(
                    (part for key, part in inner._modules.items() if key in _WRAPPED), None
                )
        elif not module.training and self.is_evaluated(id(module)):
            self.evaluation_start_ns = self.evaluation_start_ns or self.work_start_ns()
            return self.enter("evaluation#" + type(module).__name__, _probe.EVALUATION)
        return self.enter("forward#" + type(module).__name__, _probe.FORWARD)

    def after_forward(self, name: int) -> None:
        self.leave(name)
        if self.evaluation_start_ns:
            self.evaluation_end_ns = _probe.now()

    def before_backward(self, *args: Any, **kwargs: Any) -> int | None:
        if self.busy or not _process.start():
            return None
        self.thread = threading.get_ident()
        self.train()
        self.has_gradients = self.has_trained = True
        return self.enter("backward", _probe.BACKWARD)

    def before_init(self, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        # A helper makes no optimizer, so this is a rank, whoever started it.
        _process.start(even_if_helper=True)
        self.fetch_ns = 0
        self.stepper.in_use.add(id(optimizer))
        weakref.finalize(optimizer, self.forget, id(optimizer)).atexit = False

    def forget(self, optimizer: int) -> None:
        self.stepper.in_use.discard(optimizer)

    def before_step(self, optimizer: Any, /, *args: Any, **kwargs: Any) -> tuple[int, int] | None:
        if self.busy:
            return None
        _process.start(even_if_helper=True)
        if not self.stepper.in_use:
            self.stepper.in_use.add(id(optimizer))
        self.train()
        name = f"Optimizer.step#{type(optimizer).__name__}.step"
        return self.enter(name, _probe.OPTIMIZER), id(optimizer)

    def before_scaled_step(
        self, scaler: Any, /, optimizer: Any, *args: Any, **kwargs: Any
    ) -> tuple[int, int] | None:
        """It counts even when it skips the optimizer, for gradients that are not finite."""
        return self.before_step(optimizer)

    def after_step(self, token: tuple[int, int]) -> None:
        self.leave(token[0])
        self.stepped(token[1])

    def before_zero_grad(self, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        """Throwing away the gradients of the only optimizer is how a loop skips a step."""
        if self.has_gradients and not self.busy and self.stepper.in_use == {id(optimizer)}:
            self.stepped(id(optimizer))

    def stepped(self, optimizer: int) -> None:
        self.has_gradients, self.has_trained = False, True
        in_use = self.stepper.in_use
        if len(in_use) <= _FEW_OPTIMIZERS or self.stepper.is_last(optimizer):
            _hooks.attempt(allocator.sample)
        self.stepper.stepped(optimizer, _probe.now())


loop = Loop()


def hook_process() -> None:
    os.register_at_fork(after_in_child=loop.reset)
    atexit.register(_hooks.attempt, loop.finish)
    _process.before_numbering.append(loop.finish)
    _process.at_edges += loop.end_evaluation, allocator.sample


def hook_loader() -> None:
    loaders = torch.utils.data.dataloader
    _hooks.patch(loaders.DataLoader, "__iter__", loop.before_iter, loop.leave)
    _hooks.patch(loaders._BaseDataLoaderIter, "__next__", loop.before_next, loop.after_next)


def hook_forward() -> None:
    """PyTorch's own global hooks would slow every layer, and torch.compile would trace them."""
    call = torch.nn.Module.__call__

    def before(module: Any, /, *args: Any, **kwargs: Any) -> int | None:
        return loop.before_forward(module)

    outermost = _hooks.around(call, before, loop.after_forward)
    compiling = _hooks.compiling

    @functools.wraps(call)
    def hooked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if compiling() or loop.busy:
            return call(self, *args, **kwargs)
        return outermost(self, *args, **kwargs)

    torch.nn.Module.__call__ = hooked


def hook_backward() -> None:
    _hooks.patch(torch.autograd, "backward", loop.before_backward, loop.leave)


def hook_optimizer() -> None:
    base = torch.optim.Optimizer
    add_hooks = base.profile_hook_step

    def add_more_hooks(step: _hooks.Function) -> _hooks.Function:
        return _hooks.around(add_hooks(step), loop.before_step, loop.after_step)

    base.profile_hook_step = staticmethod(add_more_hooks)
    _hooks.patch(base, "__init__", loop.before_init)
    _hooks.patch(base, "zero_grad", loop.before_zero_grad)


def hook_scaler() -> None:
    _hooks.patch(torch.amp.GradScaler, "step", loop.before_scaled_step, loop.after_step)


HOOKS = hook_process, hook_loader, hook_forward, hook_backward, hook_optimizer, hook_scaler
