"""Real PyTorch jobs under `steptrace run`."""

import itertools
import json
import re
import statistics
import subprocess
from datetime import datetime

import pytest

from tests.support.processes import ENVIRONMENT, ROOT, TORCH_PYTHON, ask, run

JOBS = ROOT / "tests/jobs"
TORCHRUN = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=4"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
QUIET = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "KERAS_BACKEND": "torch"}


def untraced(*words):
    done = subprocess.run(words, env=ENVIRONMENT | QUIET, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Traced:
    def __init__(self, folder, *words):
        self.store = folder / "store"
        self.done = run("run", "--job", "j", "--data", self.store, "--", *words, env=QUIET)
        self.steps = self.ask("steps")

    def ask(self, command, *flags):
        return ask(command, "j", "--data", self.store, *flags)

    def calls(self):
        return {op["name"]: op["calls"] for op in self.ask("ops")}


def loop(folder, name):
    return Traced(folder, TORCH_PYTHON, JOBS / "loops.py", name, folder / "scratch")


def test_ddp_gives_every_step_of_every_rank_and_the_same_loss(tmp_path):
    for name in "with", "without":
        (tmp_path / name).mkdir()
    untraced(*TORCHRUN, JOBS / "ddp.py", tmp_path / "without", "--workers=1")
    job = Traced(tmp_path, *TORCHRUN, JOBS / "ddp.py", tmp_path / "with", "--workers=1")

    assert {row["rank"] for row in job.steps} == {0, 1, 2, 3}
    for rank in range(4):
        own = json.loads((tmp_path / f"with/{rank}.json").read_text())
        assert own["loss"] == json.loads((tmp_path / f"without/{rank}.json").read_text())["loss"]
        rows = [row for row in job.steps if row["rank"] == rank]
        assert [row["step"] for row in rows] == list(range(1, 31))
        assert {(row["step_source"], row["attempt"], row["partial"]) for row in rows} == {
            ("optimizer", 1, False)
        }
        # Both clocks time the same steps, so a slow machine moves both alike. Only being put off
        # the core between the two readings of one boundary can part them, for the steps beside it.
        lengths = [end - start for start, end in itertools.pairwise(own["clock"])]
        off = [abs(row["duration_ns"] / ns - 1) for row, ns in zip(rows, lengths, strict=True)]
        assert statistics.median(off) < 0.02, off
        assert sum(row["duration_ns"] for row in rows) == pytest.approx(sum(lengths), rel=0.02)
        for row in rows:
            parts = [
                row[f"{part}_ns"] for part in ("input_wait", "forward", "backward", "optimizer")
            ]
            assert min(parts) > 0
            assert sum(parts) <= row["duration_ns"]
            assert row["forward_ns"] >= 100e6
    calls = job.calls()
    assert calls["allreduce"] == calls["backward"] == 120
    assert calls["forward#DistributedDataParallel"] == calls["Optimizer.step#AdamW.step"] == 120
    assert job.ask("incidents") == []
    assert {"torch", "python"} <= set(job.ask("overview")["tags"])
    assert "j: 4 ranks, 30 steps of " in job.done.stderr


def test_a_rank_that_fails_is_an_incident_and_the_restart_is_an_attempt(tmp_path):
    flags = "--steps=6", "--fail-once-in=4"
    job = Traced(tmp_path, *TORCHRUN, "--max-restarts=1", JOBS / "ddp.py", tmp_path, *flags)
    steps = {(row["attempt"], row["rank"], row["step"]) for row in job.steps if not row["partial"]}
    assert (1, 2, 4) in {(row["attempt"], row["rank"], row["step"]) for row in job.steps}
    assert steps == {
        (attempt, rank, step)
        for attempt, last in [(1, 3), (2, 6)]
        for rank in range(4)
        for step in range(1, last + 1)
    }
    incidents = job.ask("incidents")
    assert {(row["kind"], row["attempt"]) for row in incidents} == {("exit", 1)}
    (cause,) = (row for row in incidents if row["rank"] == 2)
    assert cause["step"] == 4
    # If another rank ends first, torchrun kills this one on its way out.
    assert re.search("(code 1|killed by .*): RuntimeError: a planted failure$", cause["message"])


@pytest.mark.parametrize(
    "name",
    [
        *("accumulation", "two_optimizers", "unused_optimizer", "wrapped_optimizer", "closure"),
        *("skipped_by_scaler", "skipped_by_hand", "scheduled", "scripted", "compiled_spans"),
    ],
)
def test_each_turn_of_a_loop_is_one_step(tmp_path, name):
    job = loop(tmp_path, name)
    assert [(row["step"], row["step_source"]) for row in job.steps] == [
        (step, "optimizer") for step in range(1, 6)
    ]
    assert "steptrace: warning" not in job.done.stderr
    backwards = {"accumulation": 3, "two_optimizers": 2, "closure": 0, "scripted": 0}.get(name, 1)
    for step in range(1, 6):
        calls = {op["name"]: op["calls"] for op in job.ask("ops", "--steps", step)}
        assert calls.get("backward", 0) == backwards


def test_checkpoints_evaluation_and_collections_are_told_apart(tmp_path):
    steps = loop(tmp_path, "pauses").steps
    assert [row["checkpoint_ns"] >= 200e6 for row in steps] == [False, False, True, False, False]
    assert [row["evaluation_ns"] >= 200e6 for row in steps] == [False, False, False, True, False]
    assert steps[4]["gc_ns"] > 0


def test_a_teacher_is_a_part_of_training_and_an_average_is_evaluated(tmp_path):
    steps = loop(tmp_path, "teacher_and_average").steps
    assert [row["evaluation_ns"] > 0 for row in steps] == [False, False, False, True, False]


def test_a_trial_forward_pass_does_not_begin_the_first_step(tmp_path):
    job = loop(tmp_path, "trial_first")
    assert len(job.steps) == 5
    assert (
        datetime.fromisoformat(job.steps[0]["start"]).timestamp()
        > int(job.done.stdout) / 1e9 - 0.005
    )


def test_the_exception_of_a_spawned_child_is_in_its_incident(tmp_path):
    (incident,) = loop(tmp_path, "failing_child").ask("incidents")
    assert incident["message"].endswith("exited with code 1: ValueError: bad batch")


def test_a_resumed_job_keeps_its_numbers_and_a_loss_goes_to_the_step_before_it(tmp_path):
    steps = loop(tmp_path, "resumed").steps
    assert [(row["step"], row["loss"], row["counts"]) for row in steps] == [
        (500 + turn, turn, {"tokens": 100}) for turn in range(3)
    ]


def test_the_first_step_has_the_wait_of_a_loop_that_fetches_ahead(tmp_path):
    steps = loop(tmp_path, "fetches_ahead").steps
    assert len(steps) == 5
    assert steps[0]["input_wait_ns"] >= 1e9


def test_a_job_with_no_steps_is_recorded_in_windows(tmp_path):
    job = loop(tmp_path, "inference")
    assert {row["step_source"] for row in job.steps} == {"window"}
    assert job.calls()["forward#Sequential"] == 5


def test_the_compiler_makes_the_same_graphs(tmp_path):
    alone = untraced(TORCH_PYTHON, JOBS / "loops.py", "compiled", tmp_path / "alone")
    job = loop(tmp_path, "compiled")
    assert json.loads(job.done.stdout) == json.loads(alone)
    assert len(job.steps) == 9
    assert "steptrace: warning" not in job.done.stderr


def test_each_step_has_its_own_peak_and_the_program_keeps_its_own(tmp_path):
    alone = untraced(TORCH_PYTHON, JOBS / "loops.py", "allocator")
    job = loop(tmp_path, "allocator")
    assert json.loads(job.done.stdout) == json.loads(alone) == [600, 3100, 3100, 800, 800]
    assert [row["devices"] for row in job.steps] == [
        [{"device": "gpu:0", "peak_allocated_bytes": peak, "peak_reserved_bytes": 9000}]
        for peak in (600, 3100, 300, 800, 150)
    ]


@pytest.mark.parametrize("exporter", ["kineto", "python"])
def test_each_of_the_profilers_exports_is_read(tmp_path, exporter):
    untraced(TORCH_PYTHON, JOBS / "loops.py", "profiled", file := tmp_path / "a.json", exporter)
    where = "j", "--data", tmp_path / "store"
    run("import", file, "--job", *where)
    steps = ask("steps", *where)
    assert [(row["step"], row["notes"]) for row in steps] == [(n, []) for n in range(1, 6)]
    assert {op["name"]: op["calls"] for op in ask("ops", *where)}["aten::addmm"] == 10


def test_a_hook_that_fails_warns_once_and_training_goes_on(tmp_path):
    job = loop(tmp_path, "failing_hook")
    assert job.done.stderr.count("failed, and training goes on") == 1
    assert len(job.steps) == 5


def test_ranks_that_a_program_forks_itself(tmp_path):
    job = loop(tmp_path, "forked_ranks")
    assert sorted((row["rank"], row["step"]) for row in job.steps) == [
        (rank, step) for rank in (0, 1) for step in range(1, 6)
    ]
    assert job.ask("incidents") == []


def test_the_keras_callback(tmp_path):
    steps = loop(tmp_path, "keras_fit").steps
    assert [(row["step"], row["step_source"]) for row in steps] == [
        (step, "marker") for step in range(1, 5)
    ]
    assert all(row["loss"] > 0 for row in steps)
    assert [row["evaluation_ns"] > 0 for row in steps] == [False, False, True, False]
