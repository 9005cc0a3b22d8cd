"""Whichever write, sync or rename fails, nothing is falsely acknowledged and nothing crashes."""

import itertools
import re
import shutil
import signal
import subprocess

import pytest

from tests.faults.workload import Workload, stored_steps
from tests.support.processes import ENVIRONMENT, STEPTRACE, Daemon, ask, eventually, faults, run


def attempt(*words, env=None):
    command = [str(word) for word in (STEPTRACE, *words)]
    done = subprocess.run(command, env=ENVIRONMENT | (env or {}), capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert "Sanitizer" not in done.stderr, done.stderr
    assert not re.search(r"\[(warning|error)]", done.stdout), "the log is not a result"
    return done


def started(daemon, pattern):
    """Return the match, or nothing if it refused to start and said why."""
    eventually(lambda: re.search(pattern, daemon.text()) or daemon.process.poll(), "a start", 0.005)
    if found := re.search(pattern, daemon.text()):
        return found
    assert daemon.process.returncode == 1, daemon.text()
    assert re.search("Input/output error|No space left", daemon.text().split("error:")[-1])
    return None


def test_the_nth_operation_of_a_collector_fails(cluster):
    work = Workload(cluster.folder)
    files = [work.add("job") for _ in range(2)]
    other = work.add("other")
    store = cluster.folder / "store"
    for n in itertools.count(1):
        shutil.rmtree(store, ignore_errors=True)
        anywhere = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
        command = (STEPTRACE, "collector", "--data", store, *anywhere)
        collector = cluster.daemon(*command, env=faults(root=store, fail=n))
        if found := started(collector, r"listening on (\S+),"):
            where = ("--collector", found[1])
            for count, file in enumerate([other, *files]):
                # One fault costs at most one try.
                if attempt("import", file, *where).returncode != 0:
                    run("import", file, *where)
                assert stored_steps("job", store) == work.steps["job"][: 5 * count]
            attempt("delete", "other", "--yes", *where)
            assert collector.stop() == 0, collector.text()
        run("import", *files, "--data", store)
        assert stored_steps("job", store) == work.steps["job"]
        assert ask("verify", "--data", store)["problems"] == []
        if "fault injected" not in collector.text():
            break
    print(f"{n - 1} operations")
    assert n > 40


def test_the_nth_operation_of_a_recovery_fails(cluster):
    work = Workload(cluster.folder)
    collector = cluster.collector()
    run("import", work.add("job"), "--collector", collector.address)
    collector.stop(signal.SIGKILL)
    second, store = work.add("job"), cluster.folder / "copy"
    for n in itertools.count(1):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(cluster.folder / "store", store)
        done = attempt("import", second, "--data", store, env=faults(root=store, fail=n))
        stored = stored_steps("job", store)
        assert stored == work.steps["job"] or (done.returncode and stored == work.steps["job"][:5])
        run("import", second, "--data", store)
        assert ask("verify", "--data", store)["steps"] == 10
        if "fault injected" not in done.stderr:
            break
    assert n > 20


def test_the_nth_operation_of_an_agent_fails(cluster):
    collector = cluster.collector()
    work = Workload(cluster.folder)
    for n in itertools.count(1):
        job = f"job{n}"
        work.add(job), work.add(job)
        env = faults(root=cluster.folder / f"{job}-state", fail=n)
        agent: Daemon = cluster.agent(collector, job, env=env)
        refused = not started(agent, "watching")
        if refused:
            agent.env = {}
            agent.start()
        work.wait_for(collector)
        assert agent.stop() == 0
        if not refused and "fault injected" not in agent.text():
            break
    assert n > 15
    work.check(collector)


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_the_nth_operation_of_a_backup_or_a_restore_fails(tmp_path, command):
    work = Workload(tmp_path)
    run("import", work.add("job"), "--data", tmp_path / "store")
    run("backup", tmp_path / "good", "--data", tmp_path / "store")
    out = tmp_path / "out"
    for n in itertools.count(1):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        if command == "backup":
            done = attempt(
                command, out / "b", "--data", tmp_path / "store", env=faults(root=out, fail=n)
            )
            made = [file.read_bytes() for file in out.iterdir()]
            assert made == [(tmp_path / "good").read_bytes()] or (done.returncode and not made)
        else:
            done = attempt(command, tmp_path / "good", "--data", out, env=faults(root=out, fail=n))
            if done.returncode == 0 or (out / "FORMAT").exists():
                assert stored_steps("job", out) == work.steps["job"]
        if "fault injected" not in done.stderr:
            break
    assert n > 4


def test_a_spool_cut_or_flipped_at_every_byte(cluster):
    collector = cluster.collector()
    collector.stop()
    work = Workload(cluster.folder)
    work.add("job", padding=1)
    agent = cluster.agent(collector, "job")
    (batch,) = eventually(lambda: cluster.spooled("job"), "the batch")
    agent.wait_for(": read ")
    agent.stop()
    sound = batch.read_bytes()
    batch.unlink()
    for at in range(len(sound)):
        flipped = sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :]
        for number, damaged in (10 + 2 * at, sound[:at]), (11 + 2 * at, flipped):
            batch.with_name(f"{number:016}.batch").write_bytes(damaged)
    collector.start()
    agent.start()
    eventually(lambda: collector.ask("status")["batch_set_aside"] == 2 * len(sound), "the count")
    assert collector.ask("jobs") == []
    assert agent.stop() == 0
    batch.write_bytes(sound)
    agent.start()
    work.check(collector)


@pytest.mark.parametrize("damage", ["flip", "length", "cut", "zeros", "gone"])
def test_damage_in_the_middle_of_the_log_is_reported(cluster, damage):
    work = Workload(cluster.folder)
    collector = cluster.collector()
    store = cluster.folder / "store"
    run("import", work.add("job"), "--collector", collector.address)
    (log,) = store.glob("db/*.log")
    second = log.stat().st_size
    for _ in range(2):
        run("import", work.add("job"), "--collector", collector.address)
    collector.stop(signal.SIGKILL)
    data = bytearray(log.read_bytes())
    if damage in ("flip", "length"):
        data[second + (100 if damage == "flip" else 5)] ^= 0x40
    else:
        data[second:] = bytes(len(data) - second if damage == "zeros" else 0)
    log.unlink() if damage == "gone" else log.write_bytes(data)

    before = {file: file.read_bytes() for file in store.glob("db/*")}
    anywhere = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
    for command in ("collector", *anywhere), ("jobs",), ("verify",):
        assert "is damaged" in run(*command, "--data", store, expect=1).stderr
    assert before == {file: file.read_bytes() for file in store.glob("db/*")}
    assert "is lost" in run("verify", "--salvage", "--data", store).stderr
    assert stored_steps("job", store) == ([] if damage == "gone" else work.steps["job"][:5])
    collector.start()
    run("import", cluster.folder / "job", "--collector", collector.address)
    work.check(collector)


@pytest.mark.parametrize("pattern", ["*.blob", "*.sst"])
def test_verify_finds_a_flipped_bit_in_a_file_of_the_store(tmp_path, pattern):
    run("simulate", "--steps", 20, "--data", tmp_path)
    file = max(tmp_path.glob(f"db/{pattern}"), key=lambda file: file.stat().st_size)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    done = run("verify", "--data", tmp_path, expect=1)
    assert "Corruption" in done.stdout + done.stderr
    run("backup", tmp_path / "backup", "--data", tmp_path, expect=1)
    assert not list(tmp_path.glob("backup*"))


def test_a_batch_that_cannot_be_read_for_a_moment_is_not_set_aside(cluster):
    collector = cluster.collector()
    collector.stop()
    work = Workload(cluster.folder)
    for _ in range(4):
        work.add("a")
    agent = cluster.agent(collector, "a")
    agent.wait_for(r"(?s)(read [^\n]* events of job.*){4}")
    last = cluster.spooled("a")[-1]
    moved = last.rename(cluster.folder / "moved")
    last.mkdir()
    collector.start()
    eventually(lambda: len(cluster.spooled("a")) <= 1, "the other batches")
    assert last.exists()
    last.rmdir()
    moved.rename(last)
    work.wait_for(collector)
    assert "aside" not in agent.text()
