import itertools
import signal

import pytest

from tests.support.processes import ENVIRONMENT, STEPTRACE, Collector, Daemon


class Cluster:
    """Starts daemons, and remembers them so that none outlives its test."""

    def __init__(self, folder):
        self.folder = folder
        self.daemons = []
        self.logs = (folder / f"{number}.log" for number in itertools.count())

    def keep(self, daemon):
        self.daemons.append(daemon)
        return daemon

    def daemon(self, *command):
        return self.keep(Daemon(next(self.logs), command))

    def collector(self, *flags, data=None):
        return self.keep(Collector(next(self.logs), data or self.folder / "store", *flags))

    def agent(self, collector, name, *flags):
        """It watches the folder `name`, and keeps its state in `name`-state."""
        return self.daemon(
            *(STEPTRACE, "agent", "--collector", collector.address, "--poll", "50ms", *flags),
            *("--watch", self.folder / name, "--state", self.folder / f"{name}-state"),
            *("--socket", self.folder / f"{name}.sock"),
        )

    def node_agent(self, collector, *flags):
        """It listens where the test's probes look."""
        state = self.folder / "node-state"
        return self.daemon(
            STEPTRACE, "agent", "--collector", collector.address, "--state", state, *flags
        )


@pytest.fixture(autouse=True)
def _own_node(tmp_path, monkeypatch):
    """So that no test meets the machine's own agent, or leaves anything in its user's home."""
    monkeypatch.setitem(ENVIRONMENT, "STEPTRACE_SOCKET", str(tmp_path / "node.sock"))
    monkeypatch.setitem(ENVIRONMENT, "STEPTRACE_STATE", str(tmp_path / "home"))
    monkeypatch.setitem(ENVIRONMENT, "HOME", str(tmp_path))


@pytest.fixture
def cluster(tmp_path):
    started = Cluster(tmp_path)
    yield started
    for daemon in started.daemons:
        daemon.stop(signal.SIGKILL)
        # pytest shows this if the test failed.
        print(f"--- {daemon.command[:2]}\n{daemon.text()[-2000:]}")
        assert "Sanitizer" not in daemon.text()
