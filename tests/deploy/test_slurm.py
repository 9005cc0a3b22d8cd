"""The Slurm example, with real torchrun. Small scripts stand in for srun and scontrol."""

import random
import signal
import socket

import pytest

from tests.deploy.hosts import addresses, output
from tests.support.processes import BUILD, ENVIRONMENT, ROOT, TORCH_PYTHON, ask, eventually, run

SLURM = ROOT / "deploy/slurm"
# The first attempt stops making steps after its sixth, and waits to be requeued.
TRAIN = """
import os, time, steptrace
again = "SLURM_RESTART_COUNT" in os.environ
for number in range(5, 11) if again else range(1, 7):
    with steptrace.step(number):
        time.sleep(0.01)
print("ready", flush=True)
time.sleep(0 if again else 600)
"""


def free_ports():
    """The first of two, below the range from which the kernel hands them out."""
    while True:
        port = random.randrange(20000, 29999)
        with socket.socket() as first, socket.socket() as second:
            try:
                first.bind(("127.0.0.1", port))
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
        return port


@pytest.mark.parametrize("root", [True, False])
def test_a_requeued_job_is_one_job_with_two_attempts(cluster, tmp_path, root):
    (tools := tmp_path / "bin").mkdir()
    scripts = {
        "srun": 'SLURM_PROCID=0 SLURM_NTASKS=1 exec "$@"',
        "scontrol": '[ "$*" = "show hostnames node[1]" ] && echo 127.0.0.1',
        "torchrun": f'exec {TORCH_PYTHON} -m torch.distributed.run --local-addr 127.0.0.1 "$@"',
    }
    for name, line in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{line}\n")
        (tools / name).chmod(0o755)
    (tools / "steptrace-make-credentials").symlink_to(ROOT / "deploy/make-credentials")
    env = {"PATH": f"{tools}:{BUILD}:{ENVIRONMENT['PATH']}"}

    if root:
        collector = cluster.collector()
        cluster.node_agent(collector).wait_for("connected")
        where = ["--collector", collector.address]
    else:
        place = {"STEPTRACE_HOST": "127.0.0.1", "STEPTRACE_PORT": str(free_ports())}
        addresses(
            cluster.daemon(
                SLURM / "no-root", tmp_path / "shared", tmp_path / "store", "1GB", env=env | place
            )
        )
        exported = output("bash", "-c", f"source {tmp_path}/shared/env; env", env={}).splitlines()
        settings = dict(line.split("=", 1) for line in exported if line.startswith("STEPTRACE_"))
        env |= settings
        where = [
            f"--{name[10:].lower().replace('_', '-')}={value}" for name, value in settings.items()
        ]

    (tmp_path / "train.py").write_text(TRAIN)
    number = free_ports() - 20000
    env |= {"SLURM_JOB_ID": str(number), "SLURM_JOB_NAME": "llama", "SLURM_JOB_NODELIST": "node[1]"}
    env |= {"SLURM_JOB_NUM_NODES": "1", "SLURM_GPUS_ON_NODE": "2"}
    command = "bash", SLURM / "train.sbatch", tmp_path / "train.py"
    first = cluster.daemon(*command, env=env)
    first.wait_for("(?s)ready.*ready")
    assert first.stop(signal.SIGTERM) != 0
    output(*command, env=ENVIRONMENT | env | {"SLURM_RESTART_COUNT": "1"})

    job = f"llama-{number}"
    expected = {
        (attempt, rank, step)
        for attempt, steps in [(1, range(1, 7)), (2, range(5, 11))]
        for rank in (0, 1)
        for step in steps
    }
    eventually(
        lambda: (
            {(row["attempt"], row["rank"], row["step"]) for row in ask("steps", job, *where)}
            == expected
        ),
        "both attempts",
    )
    assert run("jobs", "--names", *where).stdout.split() == [job]
    assert ask("goodput", job, *where)["repeated_steps"] == 2


def test_removing_the_token_of_a_collector_without_root_revokes_it(cluster, tmp_path):
    (tmp_path / "steptrace-make-credentials").symlink_to(ROOT / "deploy/make-credentials")
    env = {"PATH": f"{tmp_path}:{BUILD}:{ENVIRONMENT['PATH']}", "STEPTRACE_HOST": "127.0.0.1"}
    shared, tokens = tmp_path / "shared", []
    for _ in range(2):
        command = SLURM / "no-root", shared, tmp_path / "store", "1GB"
        collector = cluster.daemon(*command, env=env | {"STEPTRACE_PORT": str(free_ports())})
        addresses(collector)
        collector.stop()
        tokens.append((shared / "user.token").read_text().strip())
        (shared / "user.token").unlink()
    assert [token in (shared / "access").read_text() for token in tokens] == [False, True]
