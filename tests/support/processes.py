"""Real steptrace processes on loopback, for the end-to-end tests and the benchmarks."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STEPTRACE_BUILD", ROOT / "build/release"))
SHARED = Path(os.environ.get("STEPTRACE_SHARED", ROOT / "no-shared-folder"))
STEPTRACE = BUILD / "steptrace"
TORCH_PYTHON = ROOT / "build/tools/torch/bin/python"
# For a Python program that is not started by `run`.
WITH_PROBE = {"PYTHONPATH": str(BUILD / "lib/steptrace")}
# So that the shell that runs the tests cannot lend them a rank, a collector or a width.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name == "PATH" or "SAN_OPTIONS" in name
}

# Sanitizers take much memory of their own.
SANITIZED = BUILD.name.endswith("san")

Word = str | int | Path
Variables = dict[str, str]


def faults(**settings: Word) -> Variables:
    """For a process that is to suffer them. tests/faults/shim.cc lists the settings."""
    return {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()} | {
        "LD_PRELOAD": str(BUILD / "tests/libfaults.so"),
        "ASAN_OPTIONS": ENVIRONMENT.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def run(
    *words: Word, expect: int | tuple[int, ...] = 0, env: Variables | None = None
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [STEPTRACE, *map(str, words)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=ENVIRONMENT | (env or {}),
        timeout=600,
    )
    allowed = expect if isinstance(expect, tuple) else (expect,)
    assert done.returncode in allowed, f"{words} exited {done.returncode}: {done.stderr}"
    assert "Sanitizer" not in done.stderr, done.stderr
    return done


def ask(*words: Word, expect: int | tuple[int, ...] = 0) -> Any:
    return json.loads(run(*words, "--format", "json", expect=expect).stdout)


def eventually[Result](
    check: Callable[[], Result | None], what: str, pause: float = 0.05
) -> Result:
    """Return the first result of `check` that is true. The deadline only ends a hung test."""
    deadline = time.monotonic() + 90
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


def fetch(url: str) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=60) as response:
        return str(response.read().decode())


class Daemon:
    """A process whose output goes to a log file. It can be stopped and started again."""

    def __init__(self, log: Path, command: Sequence[Word], env: Variables | None = None) -> None:
        self.log = log
        self.env = env or {}
        self.command = list(command)
        self.start()

    def start(self) -> None:
        assert not self.log.exists() or "Sanitizer" not in self.text(), self.text()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)), stdout=log, stderr=log, env=ENVIRONMENT | self.env
            )

    def text(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, pattern: str) -> re.Match[str]:
        def found() -> re.Match[str] | None:
            assert self.process.poll() is None, self.text()
            return re.search(pattern, self.text())

        return eventually(found, f"{pattern!r} in {self.log}", pause=0.01)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait(timeout=60)

    def cpu_seconds(self) -> float:
        """Of all its threads, living and dead, from the process's own CPU clock."""
        return time.clock_gettime((~self.process.pid << 3) | 2)

    def peak_memory_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


class Collector(Daemon):
    """It takes any free ports, and the same gRPC port again when it is restarted."""

    def __init__(
        self,
        log: Path,
        data: Path,
        *flags: Word,
        env: Variables | None = None,
        address: str = "127.0.0.1:0",
    ) -> None:
        self.address = address
        super().__init__(
            log,
            [
                STEPTRACE,
                "collector",
                "--data",
                data,
                "--http",
                "127.0.0.1:0",
                *flags,
                "--listen",
                "",
            ],
            env,
        )

    def start(self) -> None:
        self.command[-1] = self.address
        super().start()
        found = self.wait_for(r"listening on (\S+), metrics at https?://(\S+)/metrics")
        self.address, self.http = found.groups()

    def ask(self, *words: Word) -> Any:
        return ask(*words, "--collector", self.address)

    def metrics(self) -> str:
        return fetch(f"http://{self.http}/metrics")
