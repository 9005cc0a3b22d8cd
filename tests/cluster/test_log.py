"""A log that is not what a collector expects is a loud error, and never a silent gap."""

import pytest

from tests.cluster.jobs import import_jobs, make_jobs
from tests.support.kafka import Shards, free_address
from tests.support.processes import ask, eventually, run

PORTS = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
LARGE = "--config", "max.message.bytes=17825792"


def add_steps(cluster, member, first):
    jobs = make_jobs(cluster.folder / f"from-{first}", ["job"], range(first, first + 2))
    import_jobs(jobs, "--collector", member.address)


def numbers(member, expect=0):
    rows = ask("steps", "job", "--rank", 0, "--collector", member.address, expect=expect)
    return [row["step"] for row in rows]


def check_it_is_loud(member, words):
    member.wait_for(f"error: partition 0: .*{words}")
    where = "--collector", member.address
    assert words in run("steps", "job", *where, expect=4).stderr
    assert words in run("status", *where, expect=4).stdout
    assert 'steptrace_cluster_partition_state{partition="0",state="stopped"} 1' in member.metrics()


def test_an_offset_that_kafka_no_longer_has(cluster, shards, brokers):
    shards.start(1, replicas=2, partitions=1)
    late, other = shards.members
    add_steps(cluster, late, 0)
    assert numbers(late) == [0, 1]
    late.stop()
    add_steps(cluster, other, 2)
    brokers.truncate(shards.topic, {0: -1})
    add_steps(cluster, other, 4)
    late.start()
    late.wait_for("Kafka no longer has offset")
    assert numbers(late) == [0, 1, 2, 3, 4, 5]
    other.stop()
    check_it_is_loud(late, "Kafka no longer has offset")
    assert numbers(late, expect=4) == [0, 1]

    late.restart(accept_log_gap="")
    late.wait_for("Going on without it")
    late.restart(accept_log_gap=None)
    assert numbers(late) == [0, 1, 4, 5]
    said = run("status", "--collector", late.address).stdout
    assert "has passed over some of the log" in said
    assert "Nothing was" not in said

    # The copy with more takes the place of the one with the gap.
    other.start()
    late.wait_for("copied")
    shards.settle()
    other.stop()
    assert numbers(late) == [0, 1, 2, 3, 4, 5]
    assert "passed over" not in run("status", "--collector", late.address).stdout


@pytest.mark.parametrize("when", ["running", "stopped", "outgrown"])
def test_a_topic_that_was_made_anew(cluster, shards, brokers, when):
    shards.start(1, partitions=1)
    (member,) = shards.members
    add_steps(cluster, member, 0)
    if when != "running":
        member.stop()
    brokers.topics("--delete", "--topic", shards.topic)
    if when == "running":
        member.wait_for("error: Kafka has no topic")
    brokers.topics("--create", "--topic", shards.topic, "--replication-factor", 3, *LARGE)
    if when == "outgrown":
        brokers.tool("ConsoleProducer", "--topic", shards.topic, text="not ours\n" * 50)
    if when != "running":
        member.start()
    check_it_is_loud(member, "has been made anew")

    member.restart(accept_log_gap="")
    shards.settle()
    add_steps(cluster, member, 2)
    assert numbers(member) == [0, 1, 2, 3]
    # A collector that reads the new topic from its start learns that there is more.
    member.stop()
    peers = [member.address, free_address()]
    fresh = shards.add("0/1", peers[1], peers)
    fresh.wait_for("history from before the log")
    run("jobs", "--collector", fresh.address, expect=4)
    member.restart(accept_log_gap=None, peers=",".join(peers))
    shards.settle()
    member.stop()
    assert numbers(fresh) == [0, 1, 2, 3]


def test_a_record_from_a_later_release_is_not_passed_over(cluster, shards, brokers):
    shards.start(1, partitions=1)
    add_steps(cluster, shards.members[0], 0)
    keyed = "--topic", shards.topic, "--property", "parse.key=true"
    brokers.tool("ConsoleProducer", *keyed, text="other\tnot ours\nsteptrace 2\tnew\n")
    check_it_is_loud(shards.members[0], "is from a later release")
    assert "is not steptrace's" in shards.members[0].text()


def test_a_topic_or_flags_that_cannot_work_are_refused(cluster, shards, brokers):
    def refusal(*flags, expect=1):
        return run(
            "collector", "--data", cluster.folder / "new", *PORTS, *flags, expect=expect
        ).stderr

    assert "lower --kafka-replicas" in refusal(*shards.flags, "--kafka-replicas", 4)
    brokers.topics("--create", "--topic", shards.topic, "--partitions", 2)
    assert "max.message.bytes=1048588. Set it to 17825792" in refusal(*shards.flags)
    assert "has 2 partitions, and the cluster needs 3" in refusal(*shards.flags, "--partitions", 3)
    assert "needs --kafka" in refusal("--shard", "0/2", expect=2)
    assert "--peers must list" in refusal(*shards.flags, "--shard", "0/2", expect=2)
    for shard in "2/2", "1", "-1/2", "0/0", "a/b":
        assert "is not I/N" in refusal(*shards.flags, f"--shard={shard}", expect=2)
    (properties := cluster.folder / "kafka.properties").touch(0o600)
    for line, words in [
        ("acks=1", "line 2: steptrace sets acks itself"),
        ("ssl.keystore.type=a-secret", "line 2: librdkafka has no such property"),
        ("security.protocol=a-secret", "line 2: Invalid value"),
        ("a-secret", "line 2: a line is NAME=VALUE"),
    ]:
        properties.write_text(f"# A comment.\n{line}\n")
        said = refusal(*shards.flags, "--kafka-config", properties)
        assert words in said
        assert "a-secret" not in said
    assert "Connection refused" in refusal("--kafka", free_address())
    run("simulate", "--data", cluster.folder / "new")


def test_more_partitions_in_the_topic_move_no_job(cluster, shards, brokers):
    shards.start(1, partitions=2)
    add_steps(cluster, shards.members[0], 0)
    brokers.topics("--alter", "--topic", shards.topic, "--partitions", 7)
    peers = [shards.address, free_address()]
    added = shards.add("0/1", peers[1], peers)
    eventually(lambda: "copied" in added.text(), "the copy")
    add_steps(cluster, added, 2)
    assert numbers(shards.members[0]) == numbers(added) == [0, 1, 2, 3]


def test_another_clusters_collector_or_topic_is_kept_apart(cluster, shards, brokers):
    shards.start(2, partitions=2)
    (folder := cluster.folder / "other").mkdir()
    other = Shards(folder, brokers.bootstrap)
    try:
        other.start(2, partitions=2)
        import_jobs(make_jobs(cluster.folder / "theirs", "abcdef"), "--collector", other.address)
        first = shards.members[0]
        first.restart(peers=f"{first.address},{other.members[1].address}")
        done = run("jobs", "--collector", first.address, "--names", expect=4)
        assert (done.stdout, "it is of another cluster" in done.stderr) == ("", True)
        first.stop()
        done = run("collector", "--data", first.data, *PORTS, *other.flags, expect=1)
        assert f"follows the topic {shards.topic}" in done.stderr
    finally:
        other.stop()


def test_replicas_refuse_the_same_jobs_in_whatever_order_they_read(cluster, shards):
    shards.flags += ["--max-jobs", 1]
    shards.start(1, replicas=2, partitions=3)
    late, other = shards.members
    late.stop()
    where = "--collector", other.address
    for turn, job in enumerate("abcdefghijkl"):
        run("simulate", "--job", job, "--ranks", 1, "--steps", 1, *where, expect=(0, 1))
        if turn % 3 == 2:
            run("delete", other.ask("jobs")[-1]["job"], "--yes", *where)
    expected = other.ask("jobs")
    assert 1 <= len(expected) <= 2
    late.start()
    shards.settle()
    other.stop()
    assert late.ask("jobs") == expected
