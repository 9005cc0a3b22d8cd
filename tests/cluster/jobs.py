"""Jobs to put into a cluster, and everything that can be asked about them."""

from tests.e2e.traces import trace, write
from tests.support.processes import ask, run

OF_A_JOB = ["steps", "kernels", "ops", "overview", "input", "memory", "placement", "incidents"]
OF_A_JOB += ["stragglers", "why", "goodput", "verify"]


def make_jobs(folder, names, steps=range(8)):
    """Each has two ranks, and a length of its own."""
    for at, name in enumerate(names):
        for rank in 0, 1:
            write(folder / name / f"{rank}-{steps[0]}.json", trace(rank, steps, padding=at))
    return folder


def import_jobs(folder, *where):
    for job in sorted(folder.iterdir()):
        run("import", job, *where)


def history(*where):
    """With the times of arrival, which every copy must keep."""
    jobs = ask("jobs", *where)
    events = {job["job"]: hash(run("export", job["job"], "-o", "-", *where).stdout) for job in jobs}
    return jobs, {name: ask("steps", name, *where) for name in events}, events


def owners(shards):
    """By job, the first collector whose own store has it."""
    found = {}
    for member in reversed(shards.members):
        found |= {job["job"]: member for job in ask("jobs", "--data", member.data)}
    return found
