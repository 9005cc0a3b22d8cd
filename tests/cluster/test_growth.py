"""Partitions move with their whole history, also what Kafka no longer holds."""

import shutil
import signal

import pytest

from tests.cluster.jobs import history, import_jobs, make_jobs, owners
from tests.support.kafka import free_address
from tests.support.processes import STEPTRACE, ask, eventually, faults, run

NAMES = [f"job-{number}" for number in range(16)]


def fill(cluster, shards, brokers):
    """Returns the history, none of which is left in Kafka."""
    import_jobs(make_jobs(cluster.folder / "traces", NAMES), "--collector", shards.address)
    shards.settle()
    brokers.truncate(shards.topic, shards.applied())
    return history("--collector", shards.address)


def check_it_goes_on(cluster, shards):
    import_jobs(
        make_jobs(cluster.folder / "more", NAMES, range(8, 10)), "--collector", shards.address
    )
    assert {
        job["job"]: job["steps"] for job in shards.ask("jobs") if job["job"] in NAMES
    } == dict.fromkeys(NAMES, 10)
    for member in shards.members:
        assert member.ask("verify")["problems"] == []


def test_two_shards_grow_to_three_one_collector_at_a_time(cluster, shards, brokers):
    shards.start(2, replicas=2)
    before = fill(cluster, shards, brokers)
    peers = [*shards.address.split(","), free_address(), free_address()]
    old = list(shards.members)
    for address in peers[4:]:
        shards.add("2/3", address, peers)
    for at, member in enumerate(old):
        assert shards.ask("jobs") == before[0]
        member.restart(shard=f"{at // 2}/3", peers=",".join(peers))
    shards.settle()
    assert history("--collector", shards.address) == before
    held = [
        sorted(job["job"] for job in ask("jobs", "--data", member.data))
        for member in shards.members
    ]
    assert held[::2] == held[1::2]
    assert all(held)
    assert sorted(job for jobs in held[::2] for job in jobs) == sorted(NAMES)
    check_it_goes_on(cluster, shards)

    # Retention still finds all that has moved.
    for member in shards.members:
        member.restart(keep_steps="1s")
    eventually(lambda: owners(shards) == {}, "every job to expire", pause=0.5)
    assert not any("error" in member.text() for member in shards.members)


def test_a_copy_that_is_cut_off_shows_nothing_and_is_done_again(cluster, shards, brokers):
    shards.start(1)
    run("simulate", "--job", "large", "--ranks", 8, "--steps", 150, "--collector", shards.address)
    before = fill(cluster, shards, brokers)
    (first,) = shards.members
    peers = [first.address, free_address()]
    first.restart(peers=",".join(peers))
    flags = (
        "--data",
        cluster.folder / "member-1-store",
        "--listen",
        peers[1],
        "--http",
        "127.0.0.1:0",
    )
    slow = cluster.daemon(
        STEPTRACE,
        "collector",
        *flags,
        *shards.flags,
        "--peers",
        ",".join(peers),
        env=faults(root=cluster.folder, sync_ms=300),
    )
    slow.wait_for("copying")
    eventually(
        lambda: sum(file.stat().st_size for file in flags[1].glob("db/*.log")) > 1e6, "a part"
    )
    assert ask("jobs", "--collector", peers[1]) == before[0]
    slow.stop(signal.SIGKILL)
    assert "copied" not in slow.text()
    second = shards.add("0/1", peers[1], peers)
    shards.settle()
    first.stop()
    assert history("--collector", second.address) == before


@pytest.mark.parametrize("comes", ["first", "last"])
def test_one_machine_becomes_a_cluster(cluster, shards, brokers, comes):
    single = cluster.collector(data=cluster.folder / f"member-{0 if comes == 'first' else 1}-store")
    import_jobs(make_jobs(cluster.folder / "traces", NAMES), "--collector", single.address)
    before = history("--collector", single.address)
    single.stop()
    peers = [free_address(), free_address()]
    shards.add("0/2", peers[0], peers, "--partitions=12")
    shards.add("1/2", peers[1], peers)
    eventually(lambda: len(set(owners(shards).values())) == 2, "both to have jobs")
    shards.settle()
    assert history("--collector", shards.address) == before
    assert sum(len(ask("jobs", "--data", member.data)) for member in shards.members) == len(NAMES)
    check_it_goes_on(cluster, shards)

    # Neither a second history nor a write beside the log can get in.
    other = "--data", cluster.folder / "other"
    run("simulate", *other)
    ports = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
    done = run("collector", *other, *ports, *shards.flags, "--peers", peers[0], expect=1)
    assert "began with another store" in done.stderr
    run("simulate", "--job", "still-its-own", *other)
    shards.members[0].stop()
    assert (
        "one of a cluster's" in run("simulate", "--data", shards.members[0].data, expect=1).stderr
    )


def test_a_lost_disk_comes_back_from_a_backup_and_the_log(cluster, shards, brokers):
    shards.start(2)
    fill(cluster, shards, brokers)
    lost = shards.members[1]
    backup = cluster.folder / "backup"
    assert "each shard" in run("backup", backup, "--collector", shards.address, expect=2).stderr
    assert (
        "6 of the cluster's 12 partitions"
        in run("backup", backup, "--collector", lost.address).stderr
    )
    check_it_goes_on(cluster, shards)
    before = history("--collector", shards.address)
    lost.stop(signal.SIGKILL)
    shutil.rmtree(lost.data)

    lost.start()
    lost.wait_for("error: partition 1: Kafka no longer has its start")
    assert "restore a backup" in run("jobs", "--collector", lost.address, expect=4).stderr
    lost.stop()
    shutil.rmtree(lost.data)
    run("restore", backup, "--data", lost.data)
    lost.start()
    shards.settle()
    assert history("--collector", shards.address) == before


def test_a_lost_disk_comes_back_from_the_log_alone_while_that_is_whole(cluster, shards):
    shards.start(1)
    import_jobs(make_jobs(cluster.folder / "traces", NAMES), "--collector", shards.address)
    run("delete", NAMES[0], "--yes", "--collector", shards.address)
    before = history("--collector", shards.address)
    (only,) = shards.members
    only.stop(signal.SIGKILL)
    shutil.rmtree(only.data)
    only.start()
    shards.settle()
    assert history("--collector", shards.address) == before


def test_history_from_before_the_log_that_is_lost_can_be_given_up(cluster, shards):
    run("simulate", "--job", "old", "--data", cluster.folder / "member-0-store")
    shards.start(1, partitions=1)
    run("simulate", "--job", "new", "--collector", shards.address)
    (only,) = shards.members
    only.stop()
    shutil.rmtree(only.data)
    only.start()
    assert (
        "history from before the log" in run("jobs", "--collector", only.address, expect=4).stderr
    )
    only.restart(accept_log_gap="")
    shards.settle()
    assert [job["job"] for job in only.ask("jobs")] == ["new"]


def test_three_shards_shrink_to_two_and_status_says_when(cluster, shards, brokers):
    shards.start(3)
    before = fill(cluster, shards, brokers)
    where = "--collector", shards.members[0].address
    for at, member in enumerate(shards.members[:2]):
        member.restart(shard=f"{at}/2")
    leaving = shards.members.pop()
    try:
        eventually(
            lambda: (
                leaving.address
                in " ".join(run("status", *where).stdout.split()).partition("stopped:")[2]
            ),
            "the last to be spare",
        )
    finally:
        leaving.stop()
    for member in shards.members:
        member.restart(peers=shards.address)
    shards.settle()
    assert history(*where) == before
    shards.members[1].restart(shard="0/2")
    assert "No collector has the --shard 1/2" in run("status", *where).stdout
