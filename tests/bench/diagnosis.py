"""How often the analyses are right about simulated jobs, and how fast they are on a huge one."""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.results import ROUNDS, report
from tests.support.processes import Word, ask, run

CAUSES = {"gpu": "compute", "input": "input", "gc": "gc"}


def judge(seed: int, faulty: bool, scratch: Path) -> tuple[bool, bool]:
    """Return whether the ranks are right, and whether the cause is too. A healthy job has none."""
    chance = random.Random(seed)
    ranks, steps = round(2 ** chance.uniform(3, 10)), chance.randint(20, 40)
    fault = chance.choice([*CAUSES, "link", "stage"]) if faulty else "none"
    stages = chance.choice([2, 4] if fault == "stage" else [1, 1, 2, 4])
    rank = chance.randrange(ranks)
    since = 1 if fault == "stage" else chance.randint(6, steps - 8)
    flags: list[Word] = ["--seed", seed, "--ranks", ranks, "--steps", steps, "--stages", stages]
    flags += "--noise", str(chance.uniform(0.5, 2)), "--kernels", 4, "--threads", 1
    flags += "--fault", fault, "--fault-rank", rank, "--fault-step", since
    flags += "--fault-cost", str(chance.uniform(15, 60))
    with tempfile.TemporaryDirectory(dir=scratch) as data:
        run("simulate", *flags, "--data", data)
        found, why = (ask(name, "simulated", "--data", data) for name in ("stragglers", "why"))
    named = [(each["rank"], each["cause"]) for each in found["stragglers"]]
    if fault in CAUSES:
        return [each[0] for each in named] == [rank], named == [(rank, CAUSES[fault])]
    stage = rank * stages // ranks if fault == "stage" else None
    signs = found["network"], found.get("slow_stage"), found["rotates"], why["verdict"]
    expected = fault == "link", stage, False, "slower" if fault == "link" else "steady"
    return not named, not named and signs == expected


def bench_accuracy(scratch: Path) -> None:
    with ThreadPoolExecutor(2) as pool:
        faulty = list(pool.map(lambda seed: judge(seed, True, scratch), range(500)))
        healthy = list(pool.map(lambda seed: judge(seed, False, scratch), range(500, 700)))
    ranks, causes = (sum(column) for column in zip(*faulty, strict=True))
    alarms = sum(not quiet for _, quiet in healthy)
    report("500 simulated faults: the right ranks", str(ranks), "at least 490", ranks >= 490)
    report("  and the right cause", str(causes), "at least 475", causes >= 475)
    report("200 healthy simulated jobs: any finding", str(alarms), "at most 1", alarms <= 1)


def bench_diagnosis(scratch: Path) -> None:
    shape: list[Word] = ["--ranks", 4096, "--steps", 1000, "--kernels", 2, "--data", scratch / "s"]
    run("simulate", *shape, "--fault", "gpu", "--fault-rank", 3000, "--fault-step", 617)
    for name in "stragglers", "why":
        seconds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            answer = ask(name, "simulated", "--data", scratch / "s")
            seconds.append(time.perf_counter() - start)
            assert "ank 3000" in answer["summary"]
        assert answer.get("first_slow_step", 617) == 617
        median = statistics.median(seconds)
        report(
            f"{name}, 4,096 simulated ranks and 1,000 steps",
            f"{median:.2f} s",
            "under 1 s",
            median < 1,
        )
