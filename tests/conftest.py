import itertools
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import ENVIRONMENT, STEPTRACE, Collector, Daemon

# A shell ignores it in a background job, and what the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--rounds", type=int, default=20, help="of kills, and of power cuts")
    parser.addoption("--seed", type=int, default=1, help="for the moments of faults")


class Cluster:
    """Starts daemons, and remembers them so that none outlives its test."""

    def __init__(self, folder):
        self.folder = folder
        self.daemons = []
        self.logs = (folder / f"{number}.log" for number in itertools.count())

    def keep(self, daemon):
        self.daemons.append(daemon)
        return daemon

    def daemon(self, *command, env=None):
        return self.keep(Daemon(next(self.logs), command, env))

    def collector(self, *flags, data=None, env=None):
        return self.keep(Collector(next(self.logs), data or self.folder / "store", *flags, env=env))

    def agent(self, collector, name, *flags, env=None):
        """It watches the folder `name`, and keeps its state in `name`-state."""
        return self.daemon(
            *(STEPTRACE, "agent", "--collector", collector.address, "--poll", "50ms", *flags),
            *("--watch", self.folder / name, "--state", self.folder / f"{name}-state"),
            *("--socket", self.folder / f"{name}.sock"),
            env=env,
        )

    def spooled(self, name):
        return sorted((self.folder / f"{name}-state/spool").glob("*.batch"))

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


@pytest.fixture
def small_disk(cluster):
    """A real 48 MiB file system, in a mount namespace that lasts as long as the test."""
    mount = cluster.folder / "disk"
    mount.mkdir()
    script = f"mount -t tmpfs -o size=48m tmpfs {mount}"
    if subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    holder = cluster.daemon("unshare", "-rm", "sh", "-c", f"{script}; echo mounted; exec sleep 900")
    holder.wait_for("mounted")
    return Path(f"/proc/{holder.process.pid}/root{mount}")
