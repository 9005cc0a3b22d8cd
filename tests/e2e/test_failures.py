"""Crashes, outages and full disks lose nothing and count nothing twice."""

import os
import shutil
import signal

import pytest

from tests.e2e.traces import trace, write
from tests.support.processes import STEPTRACE, Collector, ask, eventually, run


def steps_of(collector, job="job"):
    if job not in [row["job"] for row in collector.ask("jobs")]:
        return []
    return [(row["rank"], row["attempt"], row["step"]) for row in collector.ask("steps", job)]


def test_what_was_acknowledged_survives_sigkill(cluster):
    collector = cluster.collector()
    file = write(cluster.folder / "job/a.json", trace(0, [1, 2]))
    run("import", file, "--collector", collector.address)
    collector.stop(signal.SIGKILL)
    assert len(ask("steps", "job", "--data", cluster.folder / "store")) == 2
    collector.start()
    assert (
        'steptrace_last_step_number{training_job="job",rank="0",host=""} 2' in collector.metrics()
    )


def test_the_agent_stops_reading_at_its_cap_and_resumes(cluster):
    collector = cluster.collector()
    assert collector.stop() == 0
    agent = cluster.agent(collector, "job", "--spool-cap", "28KiB")
    for step in range(8):
        write(cluster.folder / f"job/{step}.json", trace(0, [step], padding=1000))
    agent.wait_for("at its cap")
    assert len(cluster.spooled("job")) == 3
    assert agent.stop() == 0
    agent.start()
    collector.start()
    eventually(lambda: len(steps_of(collector)) == 8, "every step")
    agent.wait_for("caught up")
    assert agent.text().count(": read ") == 5


def test_a_damaged_spool_file_is_set_aside_and_its_trace_read_again(cluster):
    collector = cluster.collector()
    collector.stop()
    write(cluster.folder / "job/a.json", trace(0, [1, 2], padding=60_000))
    agent = cluster.agent(collector, "job")
    agent.wait_for(": read ")
    agent.stop()
    first, *others = cluster.spooled("job")
    assert others
    first.write_bytes(first.read_bytes()[:-1])
    collector.start()
    agent.start()
    eventually(lambda: collector.ask("status")["events"] == 120_012, "every event")
    eventually(lambda: collector.ask("status")["batch_set_aside"] > 0, "the count")
    assert steps_of(collector) == [(0, 1, 1), (0, 1, 2)]
    assert first.with_suffix(".set-aside").exists()


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_a_file_that_is_still_being_written_is_waited_for(cluster, name):
    collector = cluster.collector()
    agent = cluster.agent(collector, "job")
    whole = write(cluster.folder / name, trace(0, range(200))).read_bytes()
    file = cluster.folder / "job" / name
    write(cluster.folder / "job/notes.txt", b"not a trace")
    file.write_bytes(whole[: len(whole) // 2])
    # Files are read oldest first, so by then the agent has looked at the unfinished one.
    write(cluster.folder / "job/other/z.json", trace(0, [1]))
    eventually(lambda: steps_of(collector, "other"), "the finished file")
    assert steps_of(collector) == []
    file.write_bytes(whole)
    eventually(lambda: len(steps_of(collector)) == 200, "the whole file")
    assert collector.ask("status")["file_cut"] == 0
    assert "notes.txt: it is not a trace" in agent.text()


def test_a_file_whose_writer_died_is_read_as_partial_until_it_is_whole(cluster):
    collector = cluster.collector()
    cluster.agent(collector, "job", "--settle", "200ms")
    whole = trace(3, range(10))
    file = write(cluster.folder / "job/a.json", whole[: len(whole) // 2])
    assert len(eventually(lambda: steps_of(collector), "the cut file")) < 10
    assert all(row["partial"] for row in collector.ask("steps", "job"))
    file.write_bytes(whole)
    eventually(
        lambda: steps_of(collector) == [(3, 1, step) for step in range(10)], "the whole file"
    )
    assert not any(row["partial"] for row in collector.ask("steps", "job"))


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as filler:
        os.posix_fallocate(filler.fileno(), filler.tell(), shutil.disk_usage(disk).free)


# With no reserve, the write itself fails, as it does when another program takes the last space.
@pytest.mark.parametrize("flags", [[], ["--min-free", "0"]])
def test_a_full_disk_refuses_data_answers_queries_and_recovers(cluster, small_disk, flags):
    collector = cluster.collector(*flags, data=small_disk / "store")
    first = write(cluster.folder / "job/1.json", trace(0, [1]))
    agent = cluster.agent(collector, "job")
    eventually(lambda: steps_of(collector), "the first step")

    fill(small_disk)
    second = write(cluster.folder / "job/2.json", trace(0, [2], padding=5000))
    agent.wait_for("nearly full|No space left")
    refused = run("import", first, second, "--collector", collector.address, expect=1)
    assert "nearly full" in refused.stderr or "No space left" in refused.stderr
    assert steps_of(collector) == [(0, 1, 1)]
    assert collector.ask("status")["refusal"]
    assert "steptrace_collector_refusing 1" in collector.metrics()

    assert collector.stop() == 0
    collector.start()
    assert steps_of(collector) == [(0, 1, 1)]

    (small_disk / "filler").unlink()
    eventually(lambda: steps_of(collector) == [(0, 1, 1), (0, 1, 2)], "the second step")
    assert "refusal" not in collector.ask("status")
    assert collector.stop() == 0


def test_a_job_can_be_deleted_to_make_room_on_a_disk_that_is_nearly_full(cluster, small_disk):
    collector = cluster.collector("--min-free", "46MiB", data=small_disk / "store")
    where = ("--collector", collector.address)
    refused = run("simulate", "--steps", 2000, "--job", "large", *where, expect=1)
    assert "nearly full" in refused.stderr
    assert collector.stop() == 0
    collector.start()
    run("delete", "large", "--yes", *where)
    run("import", write(cluster.folder / "job/1.json", trace(0, [1])), *where)
    assert [job["job"] for job in collector.ask("jobs")] == ["job"]


def test_an_agent_whose_own_disk_is_full_waits(cluster, small_disk):
    collector = cluster.collector()
    flags = ["--state", small_disk / "state", "--watch", cluster.folder / "job", "--poll", "50ms"]
    agent = cluster.daemon(STEPTRACE, "agent", *flags, "--collector", collector.address)
    agent.wait_for("caught up")
    fill(small_disk)
    write(cluster.folder / "job/1.json", trace(0, [1]))
    agent.wait_for("No space left")
    (small_disk / "filler").unlink()
    eventually(lambda: steps_of(collector) == [(0, 1, 1)], "the step")


def test_a_second_collector_or_agent_is_told_what_is_taken(cluster):
    first: Collector = cluster.collector()
    free, store, other = "127.0.0.1:0", cluster.folder / "store", cluster.folder / "other"
    for data, listen, http, words in [
        (other, first.address, free, f"{first.address}: the port is already in use"),
        (other, free, first.http, f"{first.http}: the port is already in use"),
        (store, free, free, f"{store} is in use by another"),
    ]:
        done = run("collector", "--data", data, "--listen", listen, "--http", http, expect=1)
        assert words in done.stderr
    file = write(cluster.folder / "a.json", trace(0, [1]))
    assert "use --collector" in run("import", file, "--data", store, expect=1).stderr
    cluster.agent(first, "job").wait_for("connected")
    again = run(
        "agent", "--state", cluster.folder / "job-state", "--collector", first.address, expect=1
    )
    assert "in use by another" in again.stderr


@pytest.mark.parametrize("flag", ["--listen", "--http"])
@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", ":0"])
def test_an_address_beyond_loopback_is_refused(tmp_path, flag, address):
    done = run("collector", "--data", tmp_path / "store", flag, address, expect=2)
    assert "--insecure" in done.stderr
    assert not (tmp_path / "store").exists()
