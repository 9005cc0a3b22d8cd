"""Expiry, the disk cap, deletion, backups, and the stores of earlier releases."""

import json
import shutil
import subprocess
import threading

import pytest

from tests.e2e.test_live import OBEDIENT, Program, python
from tests.e2e.traces import trace, write
from tests.support import rpc
from tests.support.processes import (
    ENVIRONMENT,
    ROOT,
    STEPTRACE,
    WITH_PROBE,
    ask,
    eventually,
    faults,
    run,
)

VERSION_1 = ROOT / "tests/fixtures/version-1"


def size_of(store):
    try:
        return sum(file.stat().st_size for file in store.glob("db/*"))
    except FileNotFoundError:
        return size_of(store)


def test_events_expire_first_and_queries_say_so(cluster):
    collector = cluster.collector()
    where, store = ("--collector", collector.address), cluster.folder / "store"
    run("simulate", "--job", "j", "--steps", 60, *where)
    before = [collector.ask(command, "j") for command in ("steps", "kernels", "overview")]
    collector.stop()
    size = size_of(store)
    collector.command[2:2] = ["--keep-events", "1s"]
    collector.start()
    collector.wait_for("retention deleted")
    (job,) = eventually(lambda: [j for j in collector.ask("jobs") if j["events"] == 0], "expiry")
    assert job["expired_events"] > 400_000
    eventually(lambda: size_of(store) < size / 2, "the space")
    assert [collector.ask(command, "j") for command in ("steps", "kernels", "overview")] == before
    assert "events expired" in run("jobs", *where).stdout
    assert "events have expired" in run("step", "j", 3, *where).stdout
    assert collector.ask("step", "j", 3)[0]["events_expired"]
    assert "have expired" in run("export", "j", "-o", "-", *where, expect=1).stderr
    assert 'steptrace_collector_expired_total{kind="steps"} 0' in collector.metrics()
    assert collector.ask("verify")["problems"] == []


def test_steps_expire_by_their_arrival_and_the_job_goes_with_the_last(cluster):
    collector = cluster.collector("--keep-steps", "3s")
    where = ("--collector", collector.address)
    for step in range(1, 1000):
        file = write(cluster.folder / f"job/{step}.json", trace(0, [step]))
        run("import", file, *where)
        done = run("steps", "job", "--format", "json", *where)
        steps = [row["step"] for row in json.loads(done.stdout)]
        assert steps == list(range(steps[0], step + 1))
        if steps[0] > 1:
            break
    assert f"steps have expired, and are left out: {steps[0] - 1}," in done.stderr
    again = run("import", cluster.folder / "job/1.json", *where)
    assert "does not come back" in again.stderr
    eventually(lambda: collector.ask("jobs") == [], "the job's end")
    assert "training_job" not in collector.metrics()


def test_a_job_that_pauses_until_all_its_steps_expire_loses_no_later_ones(cluster):
    collector = cluster.collector("--keep-steps", "5s")
    cluster.node_agent(collector).wait_for("connected")
    program = Program(*python(OBEDIENT), env=WITH_PROBE | {"STEPTRACE_JOB": "j"})
    program.step(3)
    eventually(
        lambda: [job for job in collector.ask("jobs") if job["expired_steps"] == 3], "expiry"
    )
    program.step(2)
    assert program.finish() == 0
    eventually(lambda: [row["step"] for row in collector.ask("steps", "j")] == [4, 5], "the rest")
    eventually(lambda: collector.ask("jobs") == [], "the job's end")
    assert collector.ask("status")["batch_set_aside"] == 0


@pytest.mark.parametrize("sync_ms", [0, 40])
def test_the_disk_cap_holds_and_takes_the_oldest_events_first(cluster, sync_ms):
    cap, store = 8 << 20, cluster.folder / "store"
    collector = cluster.collector("--max-disk", cap, env=faults(root=store, sync_ms=sync_ms))
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.01):
            sizes.append(size_of(store))

    threading.Thread(target=watch, daemon=True).start()
    for job in range(8):
        run("simulate", "--job", f"job{job}", "--seed", job, "--collector", collector.address)
    done.set()
    # Compaction holds the old files and the new for a moment.
    assert max(sizes) < 1.75 * cap
    eventually(lambda: size_of(store) < cap, "the cap")
    jobs = sorted(collector.ask("jobs"), key=lambda job: job["job"])
    assert [job["steps"] for job in jobs] == [100] * 8
    events = [job["events"] for job in jobs]
    assert events[0] == 0 < events[-1]
    assert events == sorted(events)
    assert collector.ask("verify")["problems"] == []


def test_a_stalled_client_holds_up_neither_ingest_nor_the_cap(cluster):
    collector = cluster.collector("--max-disk", "6MiB")
    where = ("--collector", collector.address)
    run("simulate", "--job", "first", *where)
    with rpc.connect(collector.address) as channel:
        export = rpc.call(channel, "Query.Export", rpc.message("ExportRequest", job="first"))
        next(export)
        for job in range(5):
            run("simulate", "--job", f"job{job}", *where)
        assert rpc.outcome(export) == "CANCELLED"
    eventually(lambda: size_of(cluster.folder / "store") < 6 << 20, "the cap")


@pytest.mark.parametrize("direct", [False, True])
def test_delete_asks_first_and_gives_the_space_back(cluster, direct):
    store = cluster.folder / "store"
    where = ("--data", store) if direct else ("--collector", cluster.collector().address)
    # Their blocks share files.
    run("simulate", "--job", "kept", "--steps", 10, *where)
    run("simulate", "--job", "keptlonger", *where)
    kept, size = ask("steps", "kept", *where), size_of(store)
    assert "nothing was deleted" in run("delete", "keptlonger", *where, expect=1).stderr
    assert "The nearest: kept" in run("delete", "kep", "--yes", *where, expect=1).stderr
    command = [str(word) for word in (STEPTRACE, "delete", "keptlonger", *where)]
    for answer, left in ("n\n", 2), ("y\n", 1):
        done = subprocess.run(
            command, input=answer, text=True, capture_output=True, env=ENVIRONMENT
        )
        assert "It has 4 ranks and 100 steps" in done.stderr
        assert len(ask("jobs", *where)) == left
    assert size_of(store) < size / 4
    assert ask("steps", "kept", *where) == kept
    assert ask("verify", *where)["problems"] == []


def test_a_backup_of_a_busy_collector_restores_to_one_instant(cluster):
    collector = cluster.collector()
    where, backup = ("--collector", collector.address), cluster.folder / "backup"
    run("simulate", "--job", "done", "--fault", "gpu", *where)
    busy = cluster.daemon(STEPTRACE, "simulate", "--job", "busy", "--steps", 20_000, *where)
    eventually(lambda: len(collector.ask("jobs")) == 2, "the busy job")
    run("backup", backup, *where)
    busy.process.kill()
    copy = ("--data", cluster.folder / "copy")
    run("restore", backup, *copy)
    assert ask("verify", *copy)["jobs"] == 2
    for command in "steps", "kernels", "stragglers":
        assert ask(command, "done", *copy) == collector.ask(command, "done")
    export = ("export", "done", "--steps", 7, "-o", "-")
    assert run(*export, *copy).stdout == run(*export, *where).stdout
    assert "is not empty" in run("restore", backup, *copy, expect=1).stderr

    assert "not a backup" in run("backup", collector.log, *where, expect=1).stderr
    sound = backup.read_bytes()
    middle = len(sound) // 2
    for damaged, words in [
        (sound[:-1], "cut short or damaged"),
        (sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1 :], "cut short or damaged"),
        (sound.replace(b"backup 1", b"backup 2", 1), "this release reads version 1"),
        (b"", "not a backup"),
    ]:
        backup.write_bytes(damaged)
        assert words in run("restore", backup, "--data", cluster.folder / "no", expect=1).stderr
        assert "no store" in run("jobs", "--data", cluster.folder / "no", expect=1).stderr


@pytest.mark.parametrize("source", ["store", "backup", "agent"])
def test_what_version_1_wrote_still_opens_whole(cluster, source):
    store = cluster.folder / "store"
    if source == "store":
        shutil.copytree(VERSION_1 / "store", store)
    elif source == "backup":
        run("restore", VERSION_1 / "backup", "--data", store)
    collector = cluster.collector()
    if source == "agent":
        shutil.copytree(VERSION_1 / "agent", cluster.folder / "job-state")
        cluster.agent(collector, "job")
        eventually(lambda: not cluster.spooled("job"), "an empty spool")
    answer = collector.ask("verify")
    assert (answer["problems"], answer["recomputed_steps"]) == ([], 26)
    for job, expected in json.loads((VERSION_1 / "steps.json").read_text()).items():
        # A later release may say more.
        found = collector.ask("steps", job)
        assert [
            {key: row[key] for key in old} for row, old in zip(found, expected, strict=True)
        ] == expected
    export = run("export", "traced", "--rank", 0, "-o", "-", "--collector", collector.address)
    expected = json.loads((VERSION_1 / "export.json").read_text())
    assert json.loads(export.stdout)["traceEvents"] == expected["traceEvents"]


def test_what_a_later_release_wrote_is_refused_untouched(tmp_path):
    anywhere = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
    for kind, commands in [
        ("store", [("collector", *anywhere), ("simulate",), ("jobs",), ("verify", "--salvage")]),
        ("agent", [("agent",)]),
    ]:
        folder = shutil.copytree(VERSION_1 / kind, tmp_path / kind)
        (folder / "FORMAT").write_text(f"steptrace {kind} 2\n")
        before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
        for command in commands:
            done = run(*command, "--data" if kind == "store" else "--state", folder, expect=1)
            assert f'is marked "steptrace {kind} 2"' in done.stderr
        assert before == {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
