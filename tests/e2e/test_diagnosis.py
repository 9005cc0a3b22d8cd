"""The questions of the person on call, asked of simulated jobs and of real traces."""

import json
import time

import pytest

from tests.support.processes import SHARED, ask, faults, run


@pytest.fixture
def store(tmp_path):
    return "--data", tmp_path / "store"


def simulate(store, *flags, job="j", ranks=16, steps=40):
    run(
        "simulate",
        "--job",
        job,
        "--ranks",
        ranks,
        "--steps",
        steps,
        "--kernels",
        30,
        *flags,
        *store,
    )
    return lambda command, *more: ask(command, job, *more, *store)


@pytest.mark.parametrize("stages", [1, 4])
@pytest.mark.parametrize(("fault", "cause"), [("gpu", "compute"), ("input", "input"), ("gc", "gc")])
def test_a_slow_rank_is_named_and_dated(store, fault, cause, stages):
    query = simulate(
        store, "--fault", fault, "--fault-rank", 10, "--fault-step", 17, "--stages", stages
    )
    found = query("stragglers")
    (rank,) = found["stragglers"]
    assert [rank[key] for key in ("rank", "host", "device", "cause", "first_step")] == [
        10,
        "simulated-1",
        "gpu:2",
        cause,
        17,
    ]
    periods = [row["period_ns"] for row in query("steps", "--rank", 0)]
    lost_ns = sum(periods[16:]) - 24 * sum(periods[:16]) / 16
    assert found["lost_gpu_hours"] == pytest.approx(16 * lost_ns / 3600e9, rel=0.1)
    why = query("why")
    assert [why[key] for key in ("verdict", "first_slow_step", "rank", "cause")] == [
        "slower",
        17,
        10,
        cause,
    ]
    assert query("overview")["verdict"].startswith("Rank 10 (simulated-1, gpu:2) holds")
    assert "▓" in run("stragglers", "j", *store).stdout
    assert query("why", "--steps", 17)["rank"] == 10
    assert query("why", "--steps", 12)["verdict"] == "steady"


@pytest.mark.parametrize("stages", [1, 4])
def test_a_healthy_job_gets_no_finding(store, stages):
    query = simulate(store, "--noise", 2, "--stages", stages)
    found = query("stragglers")
    assert (found["verdict"], found["summary"]) == ("none", "No rank holds the others up.")
    assert query("why")["verdict"] == "steady"
    assert query("overview")["verdict"].startswith("Nothing stands out")
    assert query("goodput")["goodput"] == 1
    assert not any("growth_bytes_per_step" in device for device in query("memory")["devices"])
    ranks = 16 // stages
    for row in found["collectives"]:
        assert (row["ranks"], row["bytes"]) == (ranks, 400 << 20)
        assert 8e6 <= row["transfer_ns"] <= 10e6
        assert row["bus_bytes_per_second"] == pytest.approx(
            2 * (ranks - 1) / ranks * row["bytes"] / row["transfer_ns"] * 1e9
        )
    assert len(found["collectives"]) == stages


def test_a_slow_link_blames_no_rank(store):
    query = simulate(store, "--fault", "link")
    found, why = query("stragglers"), query("why")
    assert (found["verdict"], found["network"]) == ("none", True)
    assert (why["first_slow_step"], why["cause"], "rank" in why) == (21, "communication", False)


def test_a_slow_stage_is_told_from_a_slow_rank(store):
    found = simulate(
        store, "--fault", "stage", "--stages", 4, "--fault-rank", 9, "--fault-step", 1
    )("stragglers")
    assert (found["verdict"], found["slow_stage"]) == ("none", 2)
    assert "(ranks 8-11)" in found["summary"]


def test_a_stage_that_slows_is_not_blamed_on_one_of_its_ranks(store):
    why = simulate(store, "--fault", "stage", "--stages", 4)("why")
    assert "rank" not in why
    assert "because of pipeline stage 3 (ranks 12-15), from compute" in why["summary"]


def test_a_slow_rank_outside_the_filter_is_not_blamed_on_the_network(store):
    query = simulate(store, "--fault", "gpu")
    found = query("stragglers", "--rank", "0-7")
    assert (found["verdict"], found["network"]) == ("undecided", False)
    assert query("stragglers", "--rank", "14,15")["lost_gpu_hours"] == pytest.approx(
        query("stragglers")["lost_gpu_hours"], rel=0.1
    )
    assert "leaves one rank" in query("stragglers", "--rank", 15)["summary"]
    for command in "stragglers", "why", "goodput":
        assert "no step of j matches" in run(command, "j", "--rank", 99, *store, expect=1).stderr


def test_diff_names_a_slow_rank_that_only_one_side_has(store):
    simulate(store, job="a", ranks=4)
    simulate(store, "--fault", "gpu", "--fault-step", 1, job="b", ranks=8)
    diff = ask("diff", "a", "b", *store)
    assert (diff["rank"], diff["cause"]) == (7, "compute")
    assert "8 ranks against 4" in diff["summary"]


def test_a_leak_is_given_the_steps_that_remain(store):
    devices = simulate(store, "--fault", "leak", "--fault-rank", 3)("memory")["devices"]
    (leaking,) = (device for device in devices if "growth_bytes_per_step" in device)
    growth = (15 << 30) / 40
    assert (leaking["rank"], leaking["growth_bytes_per_step"]) == (3, growth)
    assert leaking["steps_until_full"] == ((80 << 30) - leaking["peak_allocated_bytes"]) // growth


def test_a_restart_costs_goodput(store):
    query = simulate(store, "--fault", "restart")
    time = query("goodput")
    assert (time["restart_ns"], time["repeated_steps"]) == (60e9, 10)
    assert time["counted_ns"] + time["repeated_ns"] + time["restart_ns"] == time["wall_ns"]
    assert len(query("steps", "--rank", 0, "--attempt", 2)) == 30
    assert query("why")["verdict"] == "steady"


def test_a_hang_is_an_incident_and_comes_first_in_top(store):
    start = time.monotonic_ns()
    query = simulate(store, "--fault", "hang", "--fault-rank", 5)
    (incident,) = query("incidents")
    assert (incident["kind"], incident["rank"], incident["step"]) == ("stall", 5, 41)
    assert query("overview")["verdict"].startswith("It stalled.")
    # It began two minutes before the simulation did.
    assert 120e9 <= query("goodput")["stall_ns"] <= 120e9 + time.monotonic_ns() - start
    later = store[1].parent / "clock"
    later.write_text("7200")
    long_after = run("goodput", "j", *store, "--format", "json", env=faults(clock=later))
    assert json.loads(long_after.stdout) == query("goodput")
    assert [job["job"] for job in ask("top", *store)] == ["j"]


def test_diff_fails_above_its_threshold(store):
    simulate(store, job="a:b")
    simulate(store, "--fault", "gpu", job="c")
    diff = ask("diff", "a:b", "c:21-", *store)
    assert (diff["rank"], diff["cause"]) == (15, "compute")
    assert diff["change"] == pytest.approx(0.3, abs=0.03)
    assert diff["kernels"][0]["more_calls_ns"] == 0 < diff["kernels"][0]["slower_calls_ns"]
    run("diff", "a:b", "c:1-20", "--fail-above", 5, *store)
    assert (
        "above 5%"
        in run("diff", "c:1-20", "c:21-40", "--fail-above", "5%", *store, expect=3).stderr
    )
    assert "no whole step" in run("diff", "c:100-", "c", *store, expect=1).stderr


def test_one_rank_or_a_few_of_many_cannot_be_cleared(store):
    assert simulate(store, ranks=1, job="one")("stragglers")["verdict"] == "undecided"
    assert "12 others are missing" in simulate(store)("stragglers", "--rank", "0-3")["summary"]


@pytest.mark.skipif(not (SHARED / "corpus").exists(), reason="$STEPTRACE_SHARED holds no corpus")
def test_real_traces(store):
    for job in "param-dlrm-8ranks", "tracelens-mi300-resnet18-cpu-memory":
        run("import", SHARED / "corpus/kineto" / job, "--job", job[:5], *store)
    found = ask("stragglers", "param", *store)
    assert (found["verdict"], [rank["rank"] for rank in found["ranks"]]) == (
        "undecided",
        list(range(8)),
    )
    assert sorted(rank["wait_ns"] for rank in found["ranks"])[1] > 0
    assert "WAIT" in run("stragglers", "param", *store).stdout
    why = ask("why", "trace", *store)
    assert (why["first_slow_step"], why["cause"], why["culprit"]) == (3, "host", "hipFree")
