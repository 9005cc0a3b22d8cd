"""Users who share a node, and its agent. Only root can be several users."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import BUILD, ENVIRONMENT, STEPTRACE, eventually, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be other users")

# It has no name.
STRANGER = 54321


@pytest.fixture
def node():
    """A folder that every user can enter, with the programs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(STEPTRACE, folder)
        shutil.copy(BUILD / "tests/train", folder)
        shutil.copytree(BUILD / "lib", folder / "lib")
        yield folder


def as_user(user, node, *command, job="train"):
    variables = {"STEPTRACE_SOCKET": node / "agent.sock", "STEPTRACE_JOB": job}
    variables |= {"LD_LIBRARY_PATH": node / "lib", "STEPTRACE_STATE": "/dev/null"}
    env = ENVIRONMENT | {name: str(value) for name, value in variables.items()}
    command = [str(word) for word in command]
    return subprocess.run(command, user=user, cwd=node, env=env, capture_output=True, text=True)


def steps_by_job(collector):
    return {job["job"]: job["steps"] for job in collector.ask("jobs")}


def test_each_user_writes_only_jobs_of_their_own(cluster, node):
    nobody = pwd.getpwnam("nobody").pw_uid
    collector = cluster.collector()
    agent = cluster.node_agent(collector, "--all-users", "--socket", node / "agent.sock")
    agent.wait_for("connected")
    for user, job in (0, "train"), (nobody, "train"), (STRANGER, "nobody/train"):
        assert as_user(user, node, "./train", job=job).returncode == 0
    assert as_user(nobody, node, "./train", job="nobody/named").returncode == 0
    # With no probe, it is recorded through the agent's gRPC service.
    done = as_user(STRANGER, node, "./steptrace", "run", "--", "true")
    assert f"{STRANGER}/train: 1 rank" in done.stderr
    expected = {"train": 20, "nobody/train": 20, "nobody/named": 20}
    expected |= {f"{STRANGER}/nobody/train": 20, f"{STRANGER}/train": 0}
    eventually(lambda: steps_by_job(collector) == expected, str(expected))


def test_by_default_another_user_gets_neither_the_agent_nor_admin(cluster, node):
    collector = cluster.collector()
    cluster.node_agent(collector, "--socket", node / "agent.sock").wait_for("connected")
    assert as_user(STRANGER, node, "./train", job="theirs").returncode == 0
    assert as_user(0, node, "./train").returncode == 0
    eventually(lambda: steps_by_job(collector) == {"train": 20}, "only root's job")
    where = ("--collector", collector.address)
    for words in ("delete", "train", "--yes"), ("backup", "-"), ("verify",):
        assert "only its own user" in as_user(STRANGER, node, "./steptrace", *words, *where).stderr
    run("delete", "train", "--yes", *where)
