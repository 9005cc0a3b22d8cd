"""Traces that keep coming, and the record of them that is kept outside steptrace."""

import json

from tests.e2e.traces import trace, write
from tests.support.processes import ask, eventually, run

STEPS_A_FILE = 5


class Workload:
    """Each file has steps of its own, so any file that is lost or counted twice shows."""

    def __init__(self, folder):
        self.folder = folder
        self.steps = {}
        self.events = {}

    def add(self, job, padding=20):
        first = len(self.steps.setdefault(job, []))
        steps = range(first, first + STEPS_A_FILE)
        self.steps[job] += steps
        self.events[job] = self.events.get(job, 0) + STEPS_A_FILE * (6 + padding)
        draft = write(self.folder / "draft", trace(0, steps, padding))
        (self.folder / job).mkdir(exist_ok=True)
        return draft.rename(self.folder / job / f"{first:06}.json")

    def wait_for(self, collector):
        def stored():
            jobs = {job["job"]: job["events"] for job in collector.ask("jobs")}
            return all(jobs.get(job, 0) >= count for job, count in self.events.items())

        eventually(stored, f"the events {self.events}")

    def check(self, collector):
        """Everything is there once, and is what a store that nothing disturbed would hold."""
        self.wait_for(collector)
        ours, calm = ("--collector", collector.address), ("--data", self.folder / "calm")
        jobs = {job["job"]: job for job in collector.ask("jobs")}
        for job, steps in self.steps.items():
            run("import", self.folder / job, *calm)
            assert (jobs[job]["events"], jobs[job]["incomplete_captures"]) == (self.events[job], 0)
            assert [row["step"] for row in collector.ask("steps", job)] == steps
            assert contents(job, ours) == contents(job, calm)
        assert collector.ask("verify")["problems"] == []


def contents(job, where):
    # An agent gives its own host to a trace that names none.
    steps = [row | {"host": ""} for row in ask("steps", job, *where)]
    events = json.loads(run("export", job, "-o", "-", *where).stdout)["traceEvents"]
    return steps, ask("kernels", job, *where), ask("ops", job, *where), events


def stored_steps(job, data):
    if job not in [row["job"] for row in ask("jobs", "--data", data)]:
        return []
    return [row["step"] for row in ask("steps", job, "--data", data)]
