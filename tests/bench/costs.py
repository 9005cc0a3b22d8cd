"""What a whole process costs."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.bench.results import ROUNDS
from tests.support.processes import ENVIRONMENT, STEPTRACE, Word


@dataclass
class Cost:
    cpu: float
    wall: float
    peak_bytes: int
    output: bytes = b""


def cost_of_program(*words: Word, keep_output: bool = False) -> Cost:
    out = subprocess.PIPE if keep_output else subprocess.DEVNULL
    # A child's peak memory starts from ours, so ours is reset first.
    Path("/proc/self/clear_refs").write_text("5")
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, words)), stdout=out, stderr=errors, env=ENVIRONMENT
        )
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert process.returncode == 0, (words, errors.read())
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024, output)


def cost_of(*words: Word) -> Cost:
    return cost_of_program(STEPTRACE, *words)


def usual_wall(*words: Word) -> float:
    """The median of several runs, or of fewer if they take seconds."""
    walls: list[float] = []
    while len(walls) < ROUNDS and sum(walls) < 2:
        walls.append(cost_of(*words).wall)
    return statistics.median(walls)
