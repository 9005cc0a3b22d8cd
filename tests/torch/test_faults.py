"""Faults in real four-rank jobs, found both live and from the profiler's files."""

import os
import signal

import pytest

from tests.support.processes import STEPTRACE, ask, eventually, run
from tests.torch.test_pytorch import JOBS, QUIET, TORCHRUN


@pytest.mark.parametrize(
    ("cause", "ranks", "since"),
    [("input", [1], 11), ("compute", [2], 1), ("compute", [0, 1, 3], 1), ("", [], 1)],
)
def test_the_slow_ranks_are_named_with_their_cause(tmp_path, cause, ranks, since):
    store = "--data", tmp_path / "store"
    fault = f"--slow={cause}", f"--ranks={ranks}", f"--since={since}"
    job = *TORCHRUN, JOBS / "faulty.py", tmp_path, "--profile", *fault
    run("run", "--job", "live", *store, "--", *job, env=QUIET)
    run("import", tmp_path / "traces", "--job", "files", *store)
    # The profiler counts steps from 0.
    for job, first in ("live", since), ("files", since - 1):
        found = ask("stragglers", job, *store)
        assert sorted((row["rank"], row["cause"]) for row in found["stragglers"]) == [
            (rank, cause) for rank in ranks
        ], found
        assert found["verdict"] == ("straggler" if ranks else "none")
        why = ask("why", job, *store)
        if since > 1:
            assert (why["first_slow_step"], why["rank"], why["cause"]) == (first, ranks[0], cause)
        else:
            assert why["verdict"] == "steady"
        if not ranks:
            assert ask("overview", job, *store)["verdict"].startswith("Nothing stands out")


@pytest.mark.parametrize("fault", ["hang", "stop", "kill"])
def test_a_rank_that_hangs_stops_or_dies_is_named_while_the_job_runs(cluster, tmp_path, fault):
    collector = cluster.collector()
    flags = "--job", "j", "--collector", collector.address, "--stall-after", "3s"
    job = *TORCHRUN, JOBS / "faulty.py", tmp_path, "--steps=2000", f"--slow={fault}", "--ranks=2"
    launcher = cluster.daemon(
        "env",
        *(f"{k}={v}" for k, v in QUIET.items()),
        STEPTRACE,
        "run",
        *flags,
        "--",
        *job,
        "--since=8",
    )
    eventually(
        lambda: any(job["steps"] >= 5 and job["ranks"] == 4 for job in collector.ask("jobs")),
        "steps",
        0.2,
    )
    victim = int((tmp_path / "2.pid").read_text())
    try:
        if fault != "hang":
            os.kill(victim, signal.SIGSTOP if fault == "stop" else signal.SIGKILL)

        def named():
            return [row for row in collector.ask("incidents", "j") if row["rank"] == 2]

        (incident,) = eventually(named, "the incident", 0.2)
        assert incident["kind"] == ("exit" if fault == "kill" else "stall")
        if fault != "kill":
            (health,) = collector.ask("top")
            assert (health["state"], health["culprits"]) == ("stalled", [2])
            states = [rank["state"] for rank in health["ranks"]]
            assert states == [
                "waiting",
                "waiting",
                "hung" if fault == "hang" else "stopped",
                "waiting",
            ]
            assert 'steptrace_job_stalled{training_job="j"} 1' in collector.metrics()
        if fault == "hang":
            assert "in step 8, in DataLoader.__next__, at faulty.py:" in incident["message"]
    finally:
        if fault == "stop":
            os.kill(victim, signal.SIGKILL)
        launcher.stop()
    assert collector.ask("top") == []
