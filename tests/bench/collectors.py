"""What simulated fleets cost one collector, and a cluster."""

import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.bench.results import MIB, ROUNDS, report
from tests.support.kafka import Brokers, Shards
from tests.support.processes import BUILD, Collector, Daemon, ask

# The arguments of tests/bench/fleet.cc, after the addresses.
Shape = tuple[int, int, int, int, int, int, int]


@dataclass
class Played:
    events: int
    seconds: float
    slowest_scrape: float
    peak_bytes: int
    # Of each collector, from the first batch to its exit, which folds the last roll-ups.
    cpu: list[float]
    others_cpu: float


def play(collectors: Sequence[Collector], shape: Shape, others: Sequence[Daemon] = ()) -> Played:
    """Stops the collectors."""
    addresses = ",".join(each.address for each in collectors)
    scrapes = []
    finished = threading.Event()

    def scrape() -> None:
        last = False
        while not last:
            last = finished.wait(15)
            for collector in collectors:
                start = time.perf_counter()
                collector.metrics()
                scrapes.append(time.perf_counter() - start)

    command = [str(word) for word in (BUILD / "tests/fleet", addresses, *shape)]
    try:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as fleet:
            assert fleet.stdout is not None
            assert fleet.stdout.readline() == "ready\n"
            cpu = [-each.cpu_seconds() for each in collectors]
            others_cpu = -sum(each.cpu_seconds() for each in others)
            scraper = threading.Thread(target=scrape)
            scraper.start()
            start = time.perf_counter()
            try:
                events = int(fleet.communicate("\n")[0])
            finally:
                finished.set()
            seconds = time.perf_counter() - start
        scraper.join()
        others_cpu += sum(each.cpu_seconds() for each in others)
        for collector in collectors:
            assert ask("status", "--collector", collector.address)["events"] == events
        peak = max(each.peak_memory_bytes() for each in collectors)
    finally:
        for collector in collectors:
            collector.process.terminate()
    for at, collector in enumerate(collectors):
        _, status, usage = os.wait4(collector.process.pid, 0)
        collector.process.returncode = os.waitstatus_to_exitcode(status)
        cpu[at] += usage.ru_utime + usage.ru_stime
    return Played(events, seconds, max(scrapes), peak, cpu, others_cpu)


def play_one(scratch: Path, shape: Shape) -> Played:
    with tempfile.TemporaryDirectory(dir=scratch) as data:
        return play([Collector(scratch / "collector.log", Path(data))], shape)


def bench_collector(scratch: Path) -> None:
    for title, shape, rounds in [
        ("64 ranks sending files of 64 steps", (64, 8, 256, 64, 0, 1, 1), ROUNDS),
        ("512 ranks sending each step, flat out", (512, 64, 60, 1, 0, 1, 1), ROUNDS),
        ("4,096 ranks sending a step a second", (4096, 512, 30, 1, 1, 1, 1), 1),
        ("1,024 ranks sending a step of 20,000 events a second", (1024, 128, 20, 1, 1, 10, 1), 1),
    ]:
        runs = [play_one(scratch, shape) for _ in range(rounds)]
        rate = statistics.median(run.events / run.cpu[0] for run in runs)
        print(f"collector, {title} on {shape[1]} connections (simulated)")
        report(
            "  events a CPU-second",
            f"{rate / 1e6:.1f} million",
            "at least 50 million",
            rate >= 50e6,
        )
        last = runs[-1]
        cores = f"{last.cpu[0] / last.seconds:.2f} cores, " if shape[4] else ""
        report(
            "  load",
            f"{cores}{last.peak_bytes / MIB:.0f} MiB, a scrape in {last.slowest_scrape:.2f} s",
        )


def bench_cluster(scratch: Path) -> None:
    brokers = Brokers(scratch)
    try:
        brokers.wait_until_whole()
        for title, shape in [
            ("2,048 ranks sending a step a second", (2048, 256, 20, 1, 1, 1, 64)),
            ("512 ranks sending a step of 20,000 events a second", (512, 64, 20, 1, 1, 10, 64)),
        ]:
            print(f"cluster, {title}, in {shape[6]} jobs (simulated)")
            alone = play_one(scratch, shape)
            report(
                "  one collector, no Kafka",
                f"{alone.events / alone.cpu[0] / 1e6:.1f} million events a CPU-second",
            )
            busiest = float("inf")
            for count, replicas in (1, 1), (2, 1), (3, 1), (4, 1), (2, 2):
                (folder := scratch / "shards").mkdir()
                shards = Shards(folder, brokers.bootstrap)
                try:
                    run = play(
                        shards.start(count, replicas, partitions=60).members, shape, brokers.daemons
                    )
                finally:
                    shards.stop()
                brokers.topics("--delete", "--topic", shards.topic)
                shutil.rmtree(folder)
                ratio = sum(run.cpu) / replicas / alone.cpu[0]
                name = f"  shards: {count}" + (
                    f", of {replicas} replicas, for each copy" if replicas > 1 else ""
                )
                report(
                    name,
                    f"{ratio:.2f}x its CPU; the brokers {run.others_cpu / run.seconds:.2f} cores",
                    "at most 2x",
                    ratio <= 2,
                )
                share = max(run.cpu) / alone.cpu[0]
                if replicas == 1:
                    cores = (
                        f"{max(run.cpu) / run.seconds:.2f} cores, {run.peak_bytes / MIB:.0f} MiB"
                    )
                    report(
                        "    the busiest",
                        f"{share:.2f}x its CPU; {cores}",
                        "less than with fewer",
                        share < busiest,
                    )
                    busiest = share
    finally:
        brokers.stop()
