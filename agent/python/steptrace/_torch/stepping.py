"""Finds where steps end, from when optimizers step."""

from __future__ import annotations

from collections.abc import Callable


class Stepper:
    """A step ends when every optimizer that is in use has stepped.

    At first, all that were made are taken to be in use. If one steps again before the others have,
    the step ended with the last that did step, and only those are waited for from then on.
    """

    def __init__(self, end_step: Callable[[int], None]) -> None:
        self._end_step = end_step
        self.in_use: set[int] = set()
        self._stepped: set[int] = set()
        self._last_ns = 0

    def is_last(self, optimizer: int) -> bool:
        return len(self._stepped) + (optimizer not in self._stepped) >= len(self.in_use)

    def stepped(self, optimizer: int, time_ns: int) -> None:
        if optimizer in self._stepped:
            self.settle()
        self._stepped.add(optimizer)
        self._last_ns = time_ns
        if self._stepped >= self.in_use:
            self._stepped = set()
            self._end_step(time_ns)

    def settle(self) -> None:
        """Stop waiting for the others."""
        if self._stepped:
            self.in_use, self._stepped = self._stepped, set()
            self._end_step(self._last_ns)
