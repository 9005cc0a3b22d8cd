"""Every collector of a cluster answers as one collector with the same data does."""

import itertools
import json
import re
import signal
import subprocess
import sys
import urllib.error

import pytest

from tests.cluster.jobs import OF_A_JOB, import_jobs, make_jobs, owners
from tests.e2e.traces import trace, write
from tests.faults.test_kills import TRAINER
from tests.support import rpc
from tests.support.processes import (
    BUILD,
    ENVIRONMENT,
    SHARED,
    WITH_PROBE,
    ask,
    eventually,
    fetch,
    run,
)

NAMES = [f"job-{letter}" for letter in "abcdefgh"]
MEGATRON = " iteration {:8}/ 100 | elapsed time per iteration (ms): {}.5 | lm loss: 2.5E+00 |\n"


def said(*words):
    done = run(*words, expect=(0, 1))
    # When the data came is the one thing that differs.
    return done.returncode, re.sub(r'"last_arrival": "[^"]*"', "", done.stdout), done.stderr


def test_every_query_has_the_same_answer_as_from_one_collector(cluster, shards):
    folder = make_jobs(cluster.folder / "traces", NAMES[:4])
    for fault in "input", "link":
        made = "--data", cluster.folder / "made"
        run("simulate", "--job", fault, "--fault", fault, "--kernels", 40, *made)
        (folder / fault).mkdir()
        run("export", fault, "-o", folder / fault / "all.json", *made)
    log = "".join(MEGATRON.format(step, 100 + step) for step in range(1, 30))
    write(folder / "logged/train.log", (log + "RuntimeError: CUDA out of memory.\n").encode())
    for real in "hta-nccl-metadata", "hta-ns-resolution-ddp":
        if (SHARED / "corpus/kineto" / real).exists():
            (folder / real).symlink_to(SHARED / "corpus/kineto" / real)
    single = cluster.collector()
    shards.start(2, replicas=2)
    for job in sorted(folder.iterdir()):
        words = "import", job, "--job", job.name, "--format", "json", "--collector"
        # The second time, both say that they have it already.
        for _ in range(2):
            assert run(*words, shards.address).stdout == run(*words, single.address).stdout

    jobs = [job["job"] for job in single.ask("jobs")]
    assert len(jobs) >= 7
    assert len(set(owners(shards).values())) == 2
    questions = [(name, job) for name in OF_A_JOB for job in [*jobs, "job-z"]]
    questions += [
        ("diff", *pair) for pair in itertools.permutations(["input", "link", *NAMES[:4]], 2)
    ]
    questions += [("diff", "link:1-20", "link:60-80"), ("diff", "job-a", "job-z"), ("verify",)]
    questions += [("jobs",), ("jobs", "--steps", "20-"), ("top",), ("top", "job-a")]
    questions += [("step", "input", 3), ("steps", "link", "--slowest", 5, "--rank", 1)]
    questions = [(*words, "--format", "json") for words in questions]
    questions += [("export", job, "-o", "-", "--align") for job in jobs]
    answered = 0
    for at, words in enumerate(questions):
        expected = said(*words, "--collector", single.address)
        answered += expected[0] == 0
        # One of each shard, so that one has the job and the other must ask for it.
        for member in shards.members[at % 2 :: 2]:
            assert said(*words, "--collector", member.address) == expected, words
    assert answered >= 120

    own = {"data", "store_bytes", "free_bytes", "collectors"}
    expected = {name: value for name, value in single.ask("status").items() if name not in own}
    pages = [f"/steps?job={job}" for job in ("input", "link", *NAMES[:4])]
    pages += [f"/timeline?job={job}&attempt=1&rank=1&step=3" for job in NAMES[:4]]
    for member in shards.members:
        assert {
            name: value for name, value in member.ask("status").items() if name not in own
        } == expected
        for page in pages:
            assert fetch(f"http://{member.http}{page}") == fetch(f"http://{single.http}{page}")
        assert re.findall(r'job=([\w-]+)"', fetch(f"http://{member.http}/")) == jobs


def test_what_was_acknowledged_is_at_once_in_every_collectors_answers(cluster, shards):
    shards.start(2, replicas=2)
    for turn in range(12):
        file = write(cluster.folder / f"{turn}.json", trace(0, [turn]))
        writer, reader = shards.members[turn % 4], shards.members[(turn + 1 + turn // 4) % 4]
        run("import", file, "--job", "one", "--collector", writer.address)
        assert len(reader.ask("steps", "one")) == turn + 1
    done = run("run", "--job", "live", "--collector", shards.address, BUILD / "tests/train")
    assert "20 steps" in done.stderr


def test_the_owners_refusals_reach_the_sender(cluster, shards):
    shards.start(2)
    import_jobs(make_jobs(cluster.folder / "traces", ["real"]), "--collector", shards.address)
    for member in shards.members:
        done = run("simulate", "--job", "real", "--collector", member.address, expect=1)
        assert "real is a real job" in done.stderr
        batches = [rpc.message("Batch", job=job, capture_id=7) for job in ("real", "")]
        with rpc.connect(member.address) as channel:
            (answer,) = rpc.call(
                channel, "Ingest.Upload", rpc.message("UploadRequest", batches=batches)
            )
        assert "is not in this store" in answer.receipts[0].message
        assert [receipt.outcome for receipt in answer.receipts] == [4, 3]


def test_a_batch_larger_than_kafkas_usual_limit_goes_through(cluster, shards):
    shards.start(1)
    details = rpc.message("CaptureDetails", tags={"large": "x" * 15_000_000})
    batch = rpc.message("Batch", job="large", capture_id=1, capture={}, details=details)
    request = rpc.message("UploadRequest", batches=[batch], must_be_applied=True)
    with rpc.connect(shards.address) as channel:
        (answer,) = rpc.call(channel, "Ingest.Upload", request)
    assert [receipt.outcome for receipt in answer.receipts] == [1]
    assert shards.ask("status")["captures"] == 1


def test_deleting_reaches_every_replica_even_one_that_is_down(cluster, shards):
    shards.start(2, replicas=2)
    import_jobs(make_jobs(cluster.folder / "traces", NAMES), "--collector", shards.address)
    job = next(name for name, owner in owners(shards).items() if owner is shards.members[0])
    shards.members[1].stop()
    assert "Deleted" in run("delete", job, "--yes", "--collector", shards.members[2].address).stdout
    run("steps", job, "--collector", shards.address, expect=1)
    with rpc.connect(shards.members[3].address) as channel:
        request = rpc.message("DeleteRequest", job=job)
        assert rpc.outcome(rpc.call(channel, "Admin.Delete", request)) == "NOT_FOUND"
    shards.members[1].start()
    shards.settle()
    assert sorted(owners(shards)) == [name for name in NAMES if name != job]
    run("import", cluster.folder / "traces" / job, "--collector", shards.address)
    for member in shards.members:
        assert len(member.ask("steps", job)) == 16


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_an_answer_that_lacks_a_shard_says_which_and_exits_4(cluster, shards, how):
    shards.start(2)
    import_jobs(make_jobs(cluster.folder / "traces", NAMES), "--collector", shards.address)
    up, down = shards.members
    theirs = sorted(name for name, owner in owners(shards).items() if owner is down)
    ours = sorted(set(NAMES) - set(theirs))
    down.process.send_signal(how)
    where = "--collector", up.address
    for words in (
        ("jobs",),
        ("top",),
        ("status",),
        ("verify",),
        ("steps", theirs[0]),
        ("diff", ours[0], theirs[0]),
    ):
        assert (
            f"shard 1 of 2 did not answer ({down.address}: " in run(*words, *where, expect=4).stderr
        )
    assert sorted(job["job"] for job in ask("jobs", *where, expect=4)) == ours
    assert "not answering" in run("status", *where, expect=4).stdout
    assert len(ask("steps", ours[0], "--collector", f"{down.address},{up.address}")) == 16
    assert "shard 1 of 2 did not answer" in fetch(f"http://{up.http}/")
    with pytest.raises(urllib.error.HTTPError):
        fetch(f"http://{up.http}/steps?job={theirs[0]}")
    with rpc.connect(up.address) as channel:
        assert "shard 1 of 2" in next(rpc.call(channel, "Query.Jobs", b"")).lacking

    # An agent is answered once Kafka has its data, and an import only once that can be queried.
    agent = cluster.agent(up, "watched")
    make_jobs(cluster.folder / "watched", theirs[:1], range(8, 12))
    eventually(
        lambda: agent.text().count("events of job") == 2 and not cluster.spooled("watched"),
        "the agent",
    )
    if how == signal.SIGKILL:
        later = make_jobs(cluster.folder / "later", theirs[1:2], range(8, 12)) / theirs[1]
        assert (
            "cannot be queried yet: shard 1 of 2" in run("import", later, *where, expect=4).stderr
        )
    down.start() if how == signal.SIGKILL else down.process.send_signal(signal.SIGCONT)
    shards.settle()
    assert len(up.ask("steps", theirs[0])) == 24


def test_running_jobs_of_one_agent_are_judged_by_their_own_shards(cluster, shards):
    shards.start(2, replicas=2)
    agent = cluster.node_agent(shards)
    agent.wait_for("connected")
    jobs = [
        subprocess.Popen(
            [sys.executable, "-c", TRAINER],
            stdin=subprocess.PIPE,
            env=ENVIRONMENT | WITH_PROBE | {"STEPTRACE_JOB": name},
        )
        for name in NAMES[:4]
    ]
    try:
        healthy = dict.fromkeys(NAMES[:4], "healthy")
        eventually(
            lambda: {job["job"]: job["state"] for job in shards.ask("top")} == healthy, "all four"
        )
        assert len(set(owners(shards).values())) == 2
        for member in shards.members:
            (listed,) = member.ask("status")["agents"]
            assert sorted(rank["job"] for rank in listed["ranks"]) == NAMES[:4]
    finally:
        for job in jobs:
            job.communicate()
    eventually(lambda: shards.ask("top") == [], "the jobs to end")

    run("simulate", "--job", "hung", "--fault", "hang", "--collector", shards.address)
    (stall,) = eventually(lambda: shards.ask("incidents", "hung"), "the stall")
    assert stall["kind"] == "stall"
    assert {json.dumps(member.ask("incidents", "hung")) for member in shards.members} == {
        json.dumps([stall])
    }
