"""What was acknowledged survives a power cut, and would not without our syncs."""

import queue
import random
import signal
import subprocess
import time

import pytest

from tests.faults.power import Disk
from tests.faults.workload import Workload, stored_steps
from tests.support import rpc
from tests.support.processes import ENVIRONMENT, STEPTRACE, eventually, run


def cut_the_collector(cluster, rounds, chance, **more_faults):
    disk = Disk(cluster.folder, chance, **more_faults)
    store = disk.root / "new/store"
    collector = cluster.collector(data=store, env=disk.env)
    cluster.agent(collector, "watched")
    work = Workload(cluster.folder)
    for _ in range(rounds):
        where = ("--collector", collector.address)
        run("import", work.add("imported"), *where)
        acknowledged = list(work.steps["imported"])
        work.add("watched")
        command = [STEPTRACE, "import", work.add("imported"), *where]
        importer = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, 0.05))
        if chance.random() < 0.3:
            # The cut then falls in the flush at its end.
            collector.process.terminate()
            time.sleep(chance.uniform(0.49, 0.55))
        collector.stop(signal.SIGKILL)
        disk.cut_power()
        assert stored_steps("imported", store)[: len(acknowledged)] == acknowledged
        collector.start()
        if importer.wait() != 0:
            run(*command[1:])
    work.check(collector)


def record_steps(socket, numbers):
    """Return the open call, once the agent has said that the steps are on its disk."""
    now = time.time_ns()
    step = rpc.message("Event").KIND_STEP
    events = [
        rpc.message("Event", kind=step, number=n, start_ns=now + n * 10, end_ns=now + n * 10 + 9)
        for n in numbers
    ]
    requests = queue.Queue()
    requests.put(rpc.message("RecordRequest", job="live", rank=0, events=events))
    channel = rpc.connect(f"unix:{socket}.grpc")
    stream = iter(requests.get, None)
    answers = rpc.call(channel, "Agent.Record", stream=stream, wait_for_ready=True)
    assert next(answers).steps == len(numbers)
    return channel, answers, requests


def cut_the_agent(cluster, rounds, chance, **more_faults):
    disk = Disk(cluster.folder, chance, **more_faults)
    collector = cluster.collector()
    # So that all is in the spool alone.
    collector.stop()
    socket = cluster.folder / "agent.sock"
    agent = cluster.daemon(
        *(STEPTRACE, "agent", "--state", disk.root / "new/state", "--socket", socket),
        *("--watch", cluster.folder / "watched", "--poll", "10ms"),
        *("--collector", collector.address),
        env=disk.env,
    )
    work = Workload(cluster.folder)
    for number in range(rounds):
        agent.wait_for("watching")
        work.add("watched")
        channel, _, requests = record_steps(socket, [2 * number, 2 * number + 1])
        time.sleep(chance.uniform(0, 0.04))
        agent.stop(signal.SIGKILL)
        requests.put(None)
        channel.close()
        disk.cut_power()
        agent.start()
    collector.start()
    agent.wait_for("connected")
    eventually(lambda: not list(disk.root.glob("new/state/spool/*.batch")), "an empty spool")
    assert stored_steps("live", cluster.folder / "store") == list(range(2 * rounds))
    work.check(collector)


@pytest.mark.parametrize("cut", [cut_the_collector, cut_the_agent])
def test_power_cuts_lose_nothing_that_was_acknowledged(cluster, pytestconfig, cut):
    cut(cluster, pytestconfig.getoption("rounds"), random.Random(pytestconfig.getoption("seed")))


@pytest.mark.parametrize(
    ("cut", "unsynced"),
    [(cut_the_collector, ".log"), (cut_the_agent, ".batch.tmp"), (cut_the_agent, "/spool")],
)
def test_the_same_test_fails_when_a_sync_is_removed(cluster, cut, unsynced):
    with pytest.raises(AssertionError, match=r"assert \[.*\] == \[|its log lacks"):
        cut(cluster, 6, random.Random(1), no_sync=unsynced)
