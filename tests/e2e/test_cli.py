"""What people type and read."""

import csv
import gzip
import io
import json
import os
import re
import shlex
import subprocess
from compression import zstd

import pytest

from tests.e2e.traces import ORIGIN_US, trace, write
from tests.support.processes import ENVIRONMENT, ROOT, STEPTRACE, ask, run

FIXTURE = ROOT / "tests/fixtures/gloo-2-ranks"


@pytest.fixture
def data(tmp_path):
    """The flag for a store that holds the job `llama`: two ranks, steps 1 to 5."""
    for rank in 0, 1:
        write(tmp_path / f"llama/{rank}.json", trace(rank, range(1, 6)))
    run("import", tmp_path / "llama", "--data", tmp_path / "store")
    return "--data", tmp_path / "store"


def test_a_step_in_json_has_exactly_what_was_measured(data):
    assert ask("steps", "llama", "--rank", 0, "--steps", 2, *data) == [
        {
            "job": "llama",
            "attempt": 1,
            "rank": 0,
            "step": 2,
            "step_source": "marker",
            "start": "2023-11-14T22:13:20.010000000Z",
            "duration_ns": 1_020_000,
            "host_ns": 1_020_000,
            "gap_ns": 3_990_000,
            "period_ns": 5_010_000,
            "partial": False,
            "notes": [],
            "devices": [
                {
                    "device": "gpu:0",
                    "utilization": 600 / 1020,
                    "busy_ns": 600_000,
                    "compute_ns": 400_000,
                    "exposed_comm_ns": 200_000,
                    "exposed_copy_ns": 0,
                    "idle_ns": 420_000,
                    "peak_allocated_bytes": 6_000_000_002,
                    "streams": [
                        {"stream": "7", "utilization": 400 / 1020, "busy_ns": 400_000},
                        {"stream": "20", "utilization": 300 / 1020, "busy_ns": 300_000},
                    ],
                }
            ],
        }
    ]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--steps", "4-"], [(4, 0), (4, 1), (5, 0), (5, 1)]),
        (["--steps=-2", "--rank", "1,7-9"], [(1, 1), (2, 1)]),
        (["--slowest", "2"], [(5, 1), (4, 1)]),
        (["--limit", "2"], [(5, 0), (5, 1)]),
        (["--since", "2023-11-14T22:13:20.0261Z"], [(5, 1)]),
        (["--until", "2023-11-14T22:13:20.006Z"], [(1, 0), (1, 1)]),
        (["--since", "15m"], []),
        (["--device", "gpu:1"], []),
        (["--host", "elsewhere"], []),
    ],
)
def test_filters(data, flags, expected):
    assert [(row["step"], row["rank"]) for row in ask("steps", "llama", *flags, *data)] == expected


def test_kernels_step_and_jobs(data):
    kernels = ask("kernels", "llama", "--steps", "2-3", *data)
    assert [(row["name"], row["calls"], row["total_ns"]) for row in kernels] == [
        ("gemm", 4, 1_600_000),
        ("ncclKernel", 4, 1_200_000),
    ]
    rows = ask("step", "llama", 3, *data)
    assert [row["rank"] for row in rows] == [0, 1]
    (span,) = rows[1]["timelines"][0]["spans"]
    assert (span["name"], span["offset_ns"], span["duration_ns"]) == ("gemm", 100_000, 400_000)
    assert re.search(
        r"rank 1 gpu:0 stream 20 ·+=+·+ +26\.5%", run("step", "llama", 3, *data).stdout
    )
    (job,) = ask("jobs", *data)
    assert (job["ranks"], job["steps"], job["mean_duration_ns"]) == (2, 5, 1_080_000)
    assert ask("jobs", "--rank", 1, *data)[0]["mean_duration_ns"] == 1_130_000


def test_tables_fit_and_say_when_they_are_shortened_and_csv_is_whole(data):
    for command in ["steps", "llama"], ["step", "llama", 1], ["kernels", "llama"], ["jobs"]:
        table = run(*command, *data, env={"COLUMNS": "64"}).stdout
        assert max(map(len, table.splitlines())) <= 64
        assert "\x1b" not in table
    assert "latest 3 rows" in run("steps", "llama", "--limit", 3, *data).stdout
    rows = list(csv.DictReader(io.StringIO(run("steps", "llama", "--format", "csv", *data).stdout)))
    assert len(rows) == 10
    assert (rows[0]["busy_ns"], rows[0]["gap_ns"]) == ("600000", "")


def test_importing_again_in_any_form_changes_nothing(tmp_path, data):
    before = ask("steps", "llama", *data), ask("kernels", "llama", *data)
    pretty = json.dumps(json.loads(trace(1, range(1, 6))), indent=2, sort_keys=True).encode()
    copy = write(tmp_path / "elsewhere/renamed.json.gz", pretty)
    assert (
        "3 files already stored"
        in run("import", tmp_path / "llama", copy, "--job", "llama", *data).stdout
    )
    assert "keeps the rank" in run("import", copy, "--job", "llama", "--rank", 9, *data).stderr
    assert (ask("steps", "llama", *data), ask("kernels", "llama", *data)) == before


def test_a_restarted_job_has_the_same_step_in_two_attempts(tmp_path, data):
    later = trace(0, [5, 6]).replace(str(ORIGIN_US)[:7].encode(), b"1700001")
    run("import", write(tmp_path / "llama/restart.json", later), *data)
    rows = ask("steps", "llama", "--rank", 0, "--steps", "5-6", *data)
    assert [(row["attempt"], row["step"]) for row in rows] == [(1, 5), (2, 5), (2, 6)]


def test_bad_files_are_named_and_the_others_still_load(tmp_path):
    folder, data = tmp_path / "job", ("--data", tmp_path / "store")
    good = write(folder / "good.json", trace(0, [1]))
    causes = {
        write(folder / "empty.json", b""): "empty",
        write(folder / "notes.txt", b"hello"): "not a trace",
        write(folder / "config.json", b'{"lr": 1}'): "no trace events",
    }
    listed = run("import", folder, *data).stderr
    for path, cause in causes.items():
        assert re.search(f"skipped: {re.escape(str(path))}: .*{cause}", listed)

    causes[tmp_path / "missing.json"] = "No such file"
    causes[write(tmp_path / "broken", b"\x1f\x8b" + bytes(40))] = "gzip data is damaged"
    causes[write(tmp_path / "flipped", zstd.compress(b"[" * 99)[:4] + b"\xff" * 40)] = "zstd data"
    named = run("import", *causes, good, "--job", "named", *data, expect=1).stderr
    for path, cause in causes.items():
        assert re.search(f"error: {re.escape(str(path))}: .*{cause}", named)
    assert len(ask("steps", "named", *data)) == 1


def test_a_trace_in_zstd_is_the_same_capture_as_the_plain_one(tmp_path):
    data, text = ("--job", "j", "--data", tmp_path / "store"), trace(0, range(1, 3001))
    # Two frames, and far more than one window of input.
    packed = zstd.compress(text[:1000]) + zstd.compress(text[1000:], level=-100)
    assert len(packed) > 1 << 19
    run("import", write(tmp_path / "a.json.zst", packed), *data)
    steps = ask("steps", *data[1:])
    assert [row["step"] for row in steps] == list(range(1, 3001))
    assert "already" in run("import", write(tmp_path / "a.json", text), *data).stdout
    assert ask("steps", *data[1:]) == steps


@pytest.mark.parametrize("codec", [gzip, zstd])
def test_a_compressed_log_is_read_whole_or_refused(tmp_path, codec):
    def half(steps):
        return codec.compress(
            "".join(f"loss = 1.{n}, step = {n} (0.5 sec)\n" for n in steps).encode()
        )

    def load(content, expect):
        file = write(tmp_path / "a.log", content)
        return run("import", file, "--job", *where, expect=expect).stderr

    where = "j", "--data", tmp_path / "store"
    first, second = half(range(1, 51)), half(range(51, 101))
    assert "cut short" in load(first + second[:-9], 1)
    assert "runs into something else" in load(first + b"junk" + second, 1)
    assert "ends before any of it" in load(first[:10], 1)
    skipped = b"\x50\x2a\x4d\x18" + bytes(4) if codec is zstd else b""
    load(skipped + first + bytes(512) + second + b"\n", 0)
    assert [row["step"] for row in ask("steps", *where)] == list(range(1, 101))


def test_repairs_are_counted_and_noted_on_their_step(tmp_path):
    data = "--data", tmp_path / "store"
    file = write(tmp_path / "job/a.json", trace(0, [1, 2]).replace(b'"gemm"', b'"a "b" \xff"', 1))
    assert "event_repaired: 1" in run("import", file, *data).stderr
    assert [len(row["notes"]) for row in ask("steps", "job", *data)] == [1, 0]
    assert ask("status", *data)["event_repaired"] == 1
    assert 'a "b" \ufffd' in [row["name"] for row in ask("kernels", "job", *data)]


def test_errors_say_what_to_try(tmp_path, cluster, data):
    assert "The nearest: llama" in run("steps", "lama", *data, expect=1).stderr
    assert "has no step 9" in run("step", "llama", 9, *data, expect=1).stderr
    assert "no store in" in run("jobs", "--data", tmp_path / "typo", expect=1).stderr
    assert not (tmp_path / "typo").exists()
    gone = cluster.collector(data=tmp_path / "other")
    gone.stop()
    for command in ["jobs"], ["import", tmp_path / "llama"]:
        message = run(*command, "--collector", gone.address, expect=1).stderr
        assert f"cannot reach a collector at {gone.address}" in message
    for wrong in (
        ["--steps", "9-1"],
        ["--since", "5"],
        ["--format", "xml"],
        ["--rank", "x"],
        ["--nope"],
    ):
        assert wrong[0] in run("steps", "llama", *wrong, *data, expect=2).stderr
    assert "JOB is required" in run("steps", expect=2).stderr


def test_flags_beat_the_environment_which_beats_the_config_file(tmp_path, cluster, data):
    collector = cluster.collector(data=tmp_path / "other")
    config = tmp_path / "steptrace.toml"
    config.write_text(f'data = "{data[1]}"\nformat = "csv"\n\n[jobs]\nformat = "json"\n')
    environment = {"STEPTRACE_COLLECTOR": collector.address}

    def jobs(*flags, env=None):
        return len(json.loads(run("jobs", "--config", config, *flags, env=env).stdout))

    assert (jobs(), jobs(env=environment), jobs(*data, env=environment)) == (1, 0, 1)
    config.write_text("colector = 1\n")
    assert '"colector" is not a setting' in run("jobs", "--config", config, expect=2).stderr


def test_a_simulated_job_is_labelled(tmp_path):
    data = "--data", tmp_path / "store"
    run("simulate", "--ranks", 9, "--steps", 3, *data)
    rows = ask("steps", "simulated", *data)
    assert len(rows) == 27
    assert all(row["simulated"] and not row["partial"] and row["attempt"] == 1 for row in rows)
    assert len({(row["step"], row["duration_ns"]) for row in rows}) == 3
    assert ask("jobs", *data)[0]["simulated"]
    assert "is simulated" in run("kernels", "simulated", *data).stdout


def test_simulated_steps_never_join_a_real_job(data):
    assert "is a real job" in run("simulate", "--job", "llama", *data, expect=1).stderr
    assert len(ask("steps", "llama", *data)) == 10


def test_a_profile_of_a_real_gloo_job(tmp_path):
    data = "--data", tmp_path / "store"
    assert run("import", FIXTURE, *data).stderr == ""
    rows = ask("steps", FIXTURE.name, "--rank", 1, *data)
    assert [(row["step"], row["partial"]) for row in rows] == [
        (1, False),
        (2, False),
        (3, False),
        (4, True),
    ]
    # The script that recorded it sleeps for 20 ms in each step.
    assert all(row["duration_ns"] > 20_000_000 and row["input_wait_ns"] > 0 for row in rows[:3])
    assert [list(device) for device in rows[0]["devices"]] == [["device", "peak_allocated_bytes"]]


@pytest.mark.parametrize(("paths", "rows"), [([], r"^ *100 +3 "), ([FIXTURE], r"^ *3 +1 ")])
def test_the_demo_shows_steps_and_cleans_up(tmp_path, paths, rows):
    env = ENVIRONMENT | {"STEPTRACE": str(STEPTRACE), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [ROOT / "deploy/demo", *paths], env=env, text=True, capture_output=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    assert re.search(rows, done.stdout, re.M)
    assert "/metrics" in done.stdout
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_settings_file_may_end_its_lines_in_any_way(tmp_path, end):
    file = tmp_path / "settings"
    file.touch(0o600)
    file.write_bytes(f"# A comment{end}threads = many{end}".encode())
    where = "--data", tmp_path / "store"
    assert '"many"' in run("simulate", "--config", file, *where, expect=2).stderr
    kafka = "--kafka", "127.0.0.1:1", "--shard", "0/1", "--kafka-config", file
    ports = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
    assert "line 2" in run("collector", *where, *ports, *kafka, expect=(1, 2)).stderr


def test_a_typo_gets_the_nearest_name(tmp_path):
    assert "no command overveiw. The nearest: overview." in run("overveiw", "j", expect=2).stderr
    said = run("steps", "j", "--slowset", 3, expect=2).stderr
    assert "steps has no flag --slowset. The nearest: --slowest." in said
    assert '"k" is one word too many' in run("steps", "j", "k", expect=2).stderr
    assert run("help", "steps").stdout == run("steps", "--help").stdout
    said = run("run", "--data", tmp_path / "store", "train.py", expect=127).stderr
    assert "`steptrace run -- python train.py`" in said


def test_the_command_that_overview_suggests_can_be_pasted(tmp_path):
    where = "--data", tmp_path / "a store"
    run("simulate", "--job", "it's", "--ranks", 4, "--steps", 40, "--fault", "input", *where)
    screen = run("overview", "it's", *where).stdout
    (command,) = re.findall(r"^ +steptrace (.*)", screen, re.MULTILINE)
    assert "holds the others up" in run(*shlex.split(command)).stdout


def test_a_large_damaged_file_is_stored_the_same_by_any_number_of_threads(tmp_path):
    text = bytearray(trace(0, range(400), padding=400))
    # A name that holds a whole event must not be taken for one.
    inner = text[text.index(b'{"ph": "X", "cat": "cpu_op"') :].split(b"}}")[0] + b"}}"
    for at in range(5_000_000, len(text) - 1_000_000, 777_777):
        start = text.index(b"aten::add", at)
        text[start : start + 9] = inner
        text[at + 5000] = ord("\n" if at % 2 else '"')
    # An event that is too long, and otherwise like the rest.
    start = text.index(b'"Total Allocated": ', 9_000_000) + len('"Total Allocated": ')
    text[start : start + 10] = b'"' + b"x" * (3 << 20) + b'"'
    file = write(tmp_path / "large.json", bytes(text))
    stored = []
    for threads in 1, 2, 7:
        where = "--data", tmp_path / f"store-{threads}"
        (summary,) = ask("import", file, "--job", "j", "--threads", threads, *where)
        stored.append((summary, hash(run("export", "j", "-o", "-", *where).stdout)))
    assert len(text) > 20_000_000
    assert stored[0][0]["events"] > 160_000
    assert stored[0] == stored[1] == stored[2]
