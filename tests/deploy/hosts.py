"""Runs what a unit, a container or a pod would run, as a plain process on loopback."""

import re
import subprocess
from pathlib import Path

from tests.support.processes import STEPTRACE, ask, eventually, run


def output(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Host:
    """A folder that stands for a root. It holds only what is mounted, so a wrong path fails."""

    def __init__(self, cluster, name, names=None):
        self.cluster = cluster
        self.root = cluster.folder / name
        # Real addresses, by what the files call them.
        self.names = names or {}

    def path(self, inside):
        return self.root / str(inside).lstrip("/")

    def mount(self, inside, source=None):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        if source is None:
            self.path(inside).mkdir()
        else:
            assert Path(source).exists(), source
            self.path(inside).symlink_to(source)

    def moved(self, text):
        """With its paths under the root, and its addresses on loopback."""
        text = re.sub(r'(^|[="\s\[])/(?=\w)', rf"\1{self.root}/", text)
        text = re.sub(r'(?<=[="]):771[01]\b', "127.0.0.1:0", text)
        for name, address in self.names.items():
            text = text.replace(name, address)
        return text

    def start(self, *words):
        return self.cluster.daemon(STEPTRACE, *map(self.moved, words))


def addresses(collector):
    """Of gRPC and of HTTPS."""
    return collector.wait_for(r"listening on (\S+), metrics at https://(\S+)/metrics").groups()


def as_reader(address, credentials):
    return (
        "--collector",
        address,
        "--tls-ca",
        credentials / "ca.pem",
        "--token-file",
        credentials / "reader.token",
    )


def wait_for_job(name, steps, where):
    eventually(
        lambda: (name, steps) in {(job["job"], job["steps"]) for job in ask("jobs", *where)}, name
    )
    assert "steps" in run("overview", name, *where).stdout
