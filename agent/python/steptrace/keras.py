"""`model.fit(..., callbacks=[steptrace.keras.Callback()])` makes each batch a step."""

from __future__ import annotations

from typing import Any

import keras

import steptrace
from steptrace import _probe, _process


class Callback(keras.callbacks.Callback):  # type: ignore[misc]
    """Records steps, evaluation, and the figures that Keras logs, which are means of the epoch."""

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        _process.at_step_edge()
        _probe.step_begin(_probe.NONE)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        for name, number in (logs or {}).items():
            steptrace.value(name, number)
        _process.at_step_edge()
        _probe.step_end()

    def on_test_begin(self, logs: dict[str, Any] | None = None) -> None:
        _probe.begin(_probe.intern("evaluation", _probe.EVALUATION))

    def on_test_end(self, logs: dict[str, Any] | None = None) -> None:
        _probe.end(_probe.intern("evaluation", _probe.EVALUATION))
