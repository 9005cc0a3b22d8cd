"""SIGKILL at random moments loses nothing and counts nothing twice."""

import json
import random
import signal
import subprocess
import sys
import time

from tests.faults.workload import STEPS_A_FILE, Workload, stored_steps
from tests.support.processes import ENVIRONMENT, STEPTRACE, WITH_PROBE, eventually, faults, run

# It keeps count itself, and goes on until its input ends.
TRAINER = """
import select, sys, steptrace
steps = 0
while not select.select([sys.stdin], [], [], 0.02)[0]:
    steps += 1
    with steptrace.step(steps), steptrace.span("forward"):
        pass
print(steps)
"""


def test_collector_and_agents_are_killed_at_random_moments(cluster, pytestconfig):
    rounds, seed = pytestconfig.getoption("rounds"), pytestconfig.getoption("seed")
    chance = random.Random(seed)
    # Slow syncs make it likely that a kill falls between a write and its answer.
    slow = faults(root=cluster.folder, sync_ms=8)
    collector = cluster.collector(env=slow)
    agents = [cluster.agent(collector, job, env=slow) for job in "ab"]
    work = Workload(cluster.folder)
    live = {"STEPTRACE_SOCKET": str(cluster.folder / "a.sock"), "STEPTRACE_JOB": "live"}
    trainer = subprocess.Popen(
        [sys.executable, "-c", TRAINER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=ENVIRONMENT | WITH_PROBE | live,
    )
    in_flight = 0
    for _ in range(rounds):
        if chance.random() < 0.7:
            work.wait_for(collector)
        for job in "aabb":
            work.add(job, padding=chance.choice([5, 5, 5, 50, 50, 9000 if rounds <= 50 else 500]))
        command = [STEPTRACE, "import", work.add("c"), "--collector", collector.address]
        importer = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, 0.15))
        victims = chance.sample([collector, *agents], chance.randint(1, 3))
        acknowledged = importer.poll() == 0
        for victim in victims:
            assert victim.stop(signal.SIGKILL) == -signal.SIGKILL, victim.text()
        in_flight += bool(cluster.spooled("a") or cluster.spooled("b") or not acknowledged)
        if collector in victims:
            stored = stored_steps("c", cluster.folder / "store")
            assert stored == work.steps["c"] or (
                not acknowledged and stored == work.steps["c"][:-STEPS_A_FILE]
            )
        for victim in victims:
            if chance.random() < 0.3:
                # Once more, while it recovers.
                again = subprocess.Popen(list(map(str, victim.command)), env=ENVIRONMENT | slow)
                time.sleep(chance.uniform(0, 0.12))
                again.kill()
                again.wait()
            victim.start()
        if importer.wait() != 0:
            run(*command[1:])
    print(f"{in_flight} of {rounds} rounds had data in flight")

    agents[0].wait_for("following process")
    steps = int(trainer.communicate()[0])
    eventually(lambda: len(collector.ask("steps", "live")) >= steps, "the live steps")
    assert [row["step"] for row in collector.ask("steps", "live")] == list(range(1, steps + 1))
    export = run("export", "live", "-o", "-", "--collector", collector.address)
    spans = [one for one in json.loads(export.stdout)["traceEvents"] if one["name"] == "forward"]
    assert len({span["ts"] for span in spans}) == len(spans) == steps
    work.check(collector)
    assert collector.ask("status")["batch_set_aside"] == 0
