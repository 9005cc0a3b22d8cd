"""Input that is too large, too deep or hostile is refused, or stays text."""

import csv
import gzip
import io
import json
import re
import resource
import subprocess
import threading
from compression import zstd

import grpc
import pytest

from tests.e2e.traces import trace, write
from tests.support import rpc, wire
from tests.support.processes import ENVIRONMENT, SANITIZED, STEPTRACE, ask, eventually, faults, run

MIB = 1 << 20
EVENT = b'{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1%s}'
XPLANE = wire.field(2, b"/host:CPU")


def capped(tmp_path, data, memory=1 << 30):
    """Import it with a cap on memory and on CPU time, past which the process would be killed."""

    def limit():
        if not SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / "input").write_bytes(data)
    command = [STEPTRACE, "import", tmp_path / "input", "--job", "j", "--data", tmp_path / "store"]
    return subprocess.run(
        command, env=ENVIRONMENT, preexec_fn=limit, capture_output=True, text=True
    )


def bomb(start, filler, codec=gzip):
    """100 GiB, in a few MB."""
    return codec.compress(start) + codec.compress(filler * (16 * MIB // len(filler))) * 6400


REFUSED = {
    "spaces that inflate": (lambda: bomb(b"[" + EVENT % b"", b" "), "inflates more than"),
    "the same in zstd": (lambda: bomb(b"[" + EVENT % b"", b" ", zstd), "inflates more than"),
    "events that inflate": (lambda: bomb(b"[", EVENT % b"" + b","), "inflates more than"),
    "events that fill memory": (
        lambda: bomb(b"[", b"".join(EVENT % b',"id":%d' % n for n in range(99))),
        "more memory",
    ),
    "a name that inflates": (lambda: bomb(b'[{"ph":"X","name":"', b"a"), "inflates more than"),
    "a log that inflates": (lambda: bomb(b"step 1\n", b"a"), "inflates more than"),
    "deep arrays": (lambda: b'{"a":' + b"[" * (80 * MIB), "before its first event"),
    "deep objects": (lambda: b'{"a":' * (16 * MIB), "before its first event"),
    "endless members": (lambda: b"{" + b'"a":1,' * (8 * MIB), "more than 10000 members"),
    "endless damage": (lambda: b"[" + EVENT % b"" + b',{"ph":"X"}' * (3 * MIB), "damaged events"),
    "empty lines": (lambda: wire.field(1, XPLANE) + wire.field(1, b"\x1a\0" * (20 * MIB)), "2 GiB"),
    "a long host": (
        lambda: b'{"host_name":"%s","traceEvents":[%s]}' % (b"h" * MIB, EVENT % b""),
        "limit of 1024 bytes",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_oversized_input_is_refused_within_a_cap_on_memory_and_time(tmp_path, name):
    make, words = REFUSED[name]
    done = capped(tmp_path, make())
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr[:2000]
    assert ask("jobs", "--data", tmp_path / "store") == []


def test_endless_distinct_names_are_refused(tmp_path):
    event = b'{"ph":"X","name":"%d","pid":1,"tid":%d,"ts":1,"dur":1},'
    done = capped(tmp_path, b"[" + b"".join(event % (n, n) for n in range(2 * MIB)), 3 << 30)
    assert (done.returncode, "distinct kinds of event" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("depth", "flaw"), [(500, None), (100_000, "event_repaired"), (8 * MIB, "event_unreadable")]
)
def test_a_deeply_nested_argument_costs_at_most_its_event(tmp_path, depth, flaw):
    deep = EVENT % (b',"args":{"a":' + b"[" * depth + b"]" * depth + b"}")
    done = capped(tmp_path, b"[%s,\n%s,\n%s]" % (EVENT % b"", deep, EVENT % b',"cat":"last"'))
    assert done.returncode == 0, done.stderr
    status = ask("status", "--data", tmp_path / "store")
    assert status["events"] == (2 if flaw == "event_unreadable" else 3)
    assert not flaw or status[flaw] == 1


def test_oversized_requests_are_refused_and_harm_nobody(cluster):
    collector = cluster.collector()
    empty_steps = wire.field(1, wire.field(7, b"\x22\0" * (7 * MIB)))
    with rpc.connect(collector.address) as channel:
        for request, options, expected in [
            (wire.field(1, bytes(17 * MIB)), {}, "RESOURCE_EXHAUSTED"),
            (empty_steps, {}, "INVALID_ARGUMENT"),
            (b"\x7b" * (8 * MIB), {}, "INVALID_ARGUMENT"),
            (b"\x7b" * MIB, {}, "INVALID_ARGUMENT"),
            (bytes(400 * MIB), {"compression": grpc.Compression.Gzip}, "UNIMPLEMENTED"),
        ]:
            assert rpc.outcome(rpc.call(channel, "Ingest.Upload", request, **options)) == expected
    run("simulate", "--steps", 2, "--collector", collector.address)
    assert SANITIZED or collector.peak_memory_bytes() < 256 * MIB


def test_jobs_ranks_and_series_have_limits_that_block_nothing_else(cluster):
    collector = cluster.collector("--max-jobs", 2, "--max-ranks", 4, "--max-series", 30)
    where = ("--collector", collector.address)
    agent = cluster.agent(collector, "traces")
    for job, rank, refusal in [
        *(("a", 0, None), ("a", 4, "--max-ranks"), ("b", 3, None)),
        *(("c", 0, "--max-jobs"), ("a", 1, None)),
    ]:
        file = write(cluster.folder / f"traces/{job}/{rank}.json", trace(rank, [1]))
        agent.wait_for(refusal or f"read {file}")
    eventually(lambda: collector.ask("status")["steps"] == 3, "the rest")
    eventually(lambda: collector.ask("status")["batch_set_aside"] == 2, "the count")
    assert "steptrace_collector_ranks_left_out 1" in collector.metrics()

    run("delete", "b", "--yes", *where)
    assert agent.stop() == 0
    for file in cluster.folder.glob("traces-state/spool/*.set-aside"):
        file.rename(file.with_suffix(".batch"))
    agent.start()
    eventually(
        lambda: {job["job"] for job in collector.ask("jobs")} == {"a", "c"}, "the second try"
    )


def test_an_overloaded_collector_slows_its_agents_fairly_within_its_memory(cluster):
    collector = cluster.collector(env=faults(root=cluster.folder, sync_ms=200))
    answered = [0] * 24
    enough = threading.Event()

    def flood(number):
        def requests():
            while not enough.is_set():
                # It is refused, but only once it has waited for its turn and for a sync.
                chunk = rpc.message("Chunk", data=bytes(200_000))
                batch = rpc.message("Batch", job="flood", chunks=[chunk])
                heartbeat = rpc.message("Heartbeat", agent=str(number))
                yield rpc.message("UploadRequest", batches=[batch], heartbeat=heartbeat)

        with rpc.connect(collector.address) as channel:
            for _ in rpc.call(channel, "Ingest.Upload", stream=requests()):
                answered[number] += 1

    floods = [threading.Thread(target=flood, args=[n], daemon=True) for n in range(len(answered))]
    for thread in floods:
        thread.start()
    try:
        eventually(lambda: all(answered), "every stream's first answer")
        start = list(answered)
        run(
            "import",
            write(cluster.folder / "j/a.json", trace(0, [1])),
            "--collector",
            collector.address,
        )
        eventually(lambda: sum(answered) > sum(start) + 1500, "the flood")
        shares = [now - then for now, then in zip(answered, start, strict=True)]
    finally:
        enough.set()
    for thread in floods:
        thread.join()
    assert min(shares) > max(shares) / 2
    assert SANITIZED or collector.peak_memory_bytes() < 400 * MIB


def test_stalled_queries_are_limited_hold_up_no_ingest_and_end_with_their_client(cluster):
    collector = cluster.collector()
    where = ("--collector", collector.address)
    run("simulate", "--job", "j", "--steps", 60, *where)
    with rpc.connect(collector.address) as channel:
        request = rpc.message("ExportRequest", job="j")
        exports = [rpc.call(channel, "Query.Export", request) for _ in range(64)]
        assert all(next(export).text for export in exports)
        assert "64 queries, which is its limit" in run("jobs", *where, expect=1).stderr
        run("simulate", "--job", "k", "--steps", 5, *where)
    command = [STEPTRACE, "jobs", *where]
    eventually(lambda: subprocess.run(command, capture_output=True).returncode == 0, "a free place")
    # It would warn if any query still read the job.
    assert run("delete", "j", "--yes", *where).stderr == ""


HOSTILE = '=cmd|" /C calc"!A0\x1b]0;owned\x07\x1b[2J\x9b31m\r\n} 1\nforged_metric 1\\'


def test_text_from_traces_stays_text(cluster):
    collector = cluster.collector()
    where = ("--collector", collector.address)
    for rank in 0, 1:
        whole = json.loads(trace(rank, range(12), padding=1))
        for event in whole["traceEvents"]:
            if event["name"] in ("gemm", "aten::add"):
                event["name"] = HOSTILE
            if event["tid"] == 7:
                event["tid"] = event["args"]["stream"] = HOSTILE
        whole |= {"host_name": HOSTILE, "deviceProperties": [{"id": 0, "name": HOSTILE}]}
        write(cluster.folder / f"=job/\x1b[2J{rank}.json", json.dumps(whole).encode())
    log = f"Traceback (most recent call last):\nRuntimeError: {HOSTILE.splitlines()[0]}\n"
    write(cluster.folder / "=job/\x1b[2J.log", log.encode())
    write(cluster.folder / "=job/\x1b[2J.bin", b"\xff\0")
    done = run("import", cluster.folder / "=job", *where)
    agent = cluster.agent(collector, "=job")
    agent.wait_for(r"(?s)(: read .*){2}")
    texts = [done.stdout, done.stderr, agent.text(), collector.text(), collector.metrics()]
    reports = "steps kernels ops overview input memory placement incidents stragglers why goodput"
    for words in [
        *([report, "=job"] for report in reports.split()),
        *(["step", "=job", 3], ["diff", "=job:0-5", "=job:6-11"]),
        *(["jobs"], ["status"], ["top"], ["verify"]),
    ]:
        table, as_json, as_csv = (
            run(*words, "--format", name, *where).stdout for name in ("table", "json", "csv")
        )
        texts += [table, as_json, as_csv]
        cells = [cell for row in csv.reader(io.StringIO(as_csv)) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*[=+@]|-\D", cell)], words
    assert not [text for text in texts if re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)]
    assert not re.search("^forged_metric", collector.metrics(), re.MULTILINE)
    assert HOSTILE in [row["name"] for row in collector.ask("kernels", "=job")]
