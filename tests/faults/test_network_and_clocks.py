"""Bad connections and bad clocks lose nothing, and raise no false alarm."""

import random
import re
import time

import pytest

from tests.e2e.test_live import OBEDIENT, Program, python
from tests.faults.proxy import Proxy
from tests.faults.workload import Workload
from tests.support.processes import BUILD, WITH_PROBE, eventually, faults, run

HOUR = 3600


def test_connections_are_cut_at_random_bytes(cluster, pytestconfig):
    chance = random.Random(pytestconfig.getoption("seed"))
    collector = cluster.collector()
    work = Workload(cluster.folder)
    with Proxy(collector.address) as proxy:
        cluster.agent(proxy, "job")
        for _ in range(pytestconfig.getoption("rounds")):
            proxy.fuse = chance.randrange(8000)
            work.add("job", padding=300)
            eventually(lambda: proxy.fuse is None, "the cut")
        work.check(collector)


def test_acknowledgements_are_lost(cluster):
    collector = cluster.collector()
    work = Workload(cluster.folder)
    with Proxy(collector.address) as proxy:
        agent = cluster.agent(proxy, "job")
        agent.wait_for("connected")
        proxy.drop_answers()
        work.add("job")
        work.wait_for(collector)
        assert cluster.spooled("job")
        proxy.cut()
        eventually(lambda: not cluster.spooled("job"), "an empty spool")
    assert 'batches_total{outcome="duplicate"} 1' in collector.metrics()
    work.check(collector)


def test_a_connection_that_stalls_is_given_up_for_another(cluster):
    collector = cluster.collector()
    work = Workload(cluster.folder)
    with Proxy(collector.address) as proxy:
        agent = cluster.agent(proxy, "job")
        agent.wait_for("connected")
        proxy.stall()
        work.add("job")
        work.check(collector)
        assert "cannot send" in agent.text()


def clock(file, seconds):
    file.with_suffix(".new").write_text(str(seconds))
    file.with_suffix(".new").rename(file)
    return faults(clock=file)


@pytest.mark.skipif(
    BUILD.name == "conda", reason="built for glibc 2.28, it waits by the wall clock"
)
@pytest.mark.parametrize("whose", ["collector", "agent"])
def test_clocks_that_differ_and_jump_by_hours(cluster, whose):
    files = {name: cluster.folder / f"{name}.clock" for name in ("collector", "agent")}
    keep = ("--keep-events", "20s", "--keep-steps", "10m")
    collector = cluster.collector(*keep, env=clock(files["collector"], 3 * HOUR))
    cluster.agent(collector, "job", env=clock(files["agent"], -5 * HOUR)).wait_for("watching")
    heard = eventually(
        lambda: re.search(r"heartbeat_timestamp_seconds{.* (.*)", collector.metrics()), "the agent"
    )
    assert round((float(heard[1]) - time.time()) / HOUR) == 3
    live = {"STEPTRACE_SOCKET": str(cluster.folder / "job.sock"), "STEPTRACE_JOB": "live"}
    program = Program(*python(OBEDIENT), env=WITH_PROBE | live)
    work = Workload(cluster.folder)
    for count, hours in enumerate([0, 9, -9, 0], 1):
        if count > 1:
            clock(files[whose], hours * HOUR)
        work.add("job")
        program.step(5)
        work.wait_for(collector)
        eventually(lambda n=count: collector.ask("status")["steps"] == 10 * n, "the live steps")
        # Long enough for retention and the watch for stalls to look.
        time.sleep(1.1)
    assert program.finish() == 0
    assert [row["step"] for row in collector.ask("steps", "live")] == list(range(1, 21))
    assert [row["step"] for row in collector.ask("steps", "job")] == work.steps["job"]
    assert collector.ask("incidents", "live") == []
    assert 'steptrace_last_step_number{training_job="job"' in collector.metrics()
    run("verify", "--collector", collector.address)
