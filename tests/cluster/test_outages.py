"""Brokers and collectors die under load. Nothing is lost or counted twice, and queries go on."""

import contextlib
import itertools
import re
import shutil
import signal
import subprocess
import sys
import threading

from tests.faults.test_kills import TRAINER
from tests.faults.workload import Workload
from tests.support.processes import ENVIRONMENT, WITH_PROBE, ask, eventually, run

WATCHED = [f"watched-{letter}" for letter in "abcdefgh"]
IMPORTED = ["imported-a", "imported-b"]


class Repeating:
    """Does something over and over on a thread, and keeps its first failure."""

    def __init__(self, act):
        self.count, self.failure, self.finished = 0, None, threading.Event()
        self.thread = threading.Thread(target=self.repeat, args=(act,))

    def repeat(self, act):
        try:
            while not self.finished.wait(0.1):
                act()
                self.count += 1
        except Exception as failure:
            self.failure = failure

    def wait_for(self, more):
        goal = self.count + more
        eventually(lambda: self.failure or self.count >= goal, "the load to go on")
        assert self.failure is None

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.finished.set()
        self.thread.join()
        assert self.failure is None


def test_a_broker_a_collector_and_a_disk_are_lost_under_load(cluster, shards, brokers):
    shards.start(2, replicas=2)
    work = Workload(cluster.folder)
    agents = [
        cluster.agent(shards, job, "--watch", cluster.folder / other)
        for job, other in zip(WATCHED[::2], WATCHED[1::2], strict=True)
    ]
    live = {"STEPTRACE_SOCKET": str(cluster.folder / f"{WATCHED[0]}.sock"), "STEPTRACE_JOB": "live"}
    trainer = subprocess.Popen(
        [sys.executable, "-c", TRAINER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=ENVIRONMENT | WITH_PROBE | live,
    )
    acknowledged, seen = {}, {}
    watched, imported, asked = map(itertools.cycle, (WATCHED, IMPORTED, WATCHED + IMPORTED))
    firsts = itertools.cycle(shards.members)

    def write():
        for _ in range(3):
            work.add(next(watched))
        job = next(imported)
        run("import", work.add(job), "--collector", shards.address)
        acknowledged[job] = len(work.steps[job])

    def query():
        # Each collector is asked first in turn, dead or alive.
        where = "--collector", f"{next(firsts).address},{shards.address}"
        least = dict(acknowledged)
        steps = {job["job"]: job["steps"] for job in ask("jobs", *where)}
        assert all(steps[job] >= count for job, count in least.items())
        if (job := next(asked)) in steps:
            numbers = [row["step"] for row in ask("steps", job, *where)]
            assert len(set(numbers)) == len(numbers) >= least.get(job, 1)
            seen[job] = len(numbers)

    def busiest():
        """The collector that most agents send to."""
        addresses = [
            re.findall(r"connected to the collector at (\S+)", agent.text())[-1] for agent in agents
        ]
        return max(shards.members, key=lambda member: addresses.count(member.address))

    with contextlib.ExitStack() as stack:
        stack.callback(trainer.stdin.close)
        writes, queries = (
            stack.enter_context(Repeating(write)),
            stack.enter_context(Repeating(query)),
        )

        def go_on():
            writes.wait_for(6)
            queries.wait_for(8)

        go_on()
        brokers.daemons[1].stop(signal.SIGKILL)
        go_on()
        brokers.wait_until_whole()

        victim = busiest()
        victim.stop(signal.SIGKILL)
        go_on()
        victim.start()
        shards.settle()

        # Only the replica now has what came before.
        brokers.truncate(shards.topic, shards.applied())
        victim = busiest()
        victim.stop(signal.SIGKILL)
        shutil.rmtree(victim.data)
        go_on()
        victim.start()
        victim.wait_for("copied")
        shards.settle()
        go_on()

    steps = int(trainer.stdout.read())
    assert trainer.wait() == 0
    assert set(seen) == {*WATCHED, *IMPORTED}
    eventually(lambda: len(shards.ask("steps", "live")) >= steps, "the live steps")
    work.wait_for(shards)
    assert shards.ask("status")["batch_set_aside"] == 0
    # Each replica by itself.
    for replica in 0, 1:
        others = shards.members[replica::2]
        for member in others:
            assert member.stop() == 0
        work.check(shards)
        assert [row["step"] for row in shards.ask("steps", "live")] == list(range(1, steps + 1))
        for member in others:
            member.start()
        shards.settle()


def test_without_kafka_queries_go_on_and_data_waits_in_the_spool(cluster, shards, brokers):
    shards.start(2)
    work = Workload(cluster.folder)
    agent = cluster.agent(shards, "a")
    work.add("a")
    work.wait_for(shards)
    for daemon in brokers.daemons:
        daemon.process.send_signal(signal.SIGSTOP)
    try:
        work.add("a")
        agent.wait_for("Kafka did not take the data")
        assert cluster.spooled("a")
        done = run("steps", "a", "--collector", shards.address)
        assert "has not heard from Kafka" in done.stderr
        for member in shards.members:
            assert member.metric("steptrace_cluster_kafka_up") == [0]
            # An outage of ours is not the agent's.
            assert member.metric("steptrace_agent_up") == []
        assert shards.members[0].stop() == 0
    finally:
        for daemon in brokers.daemons:
            daemon.process.send_signal(signal.SIGCONT)
    brokers.wait_until_whole()
    shards.members[0].start()
    shards.settle()
    work.check(shards)
