"""The Python package, installed as a user would. These need a package index."""

import subprocess
import sys

import pytest

from tests.support.processes import ENVIRONMENT, ROOT, eventually

PROGRAM = """
import importlib.resources, steptrace
assert (importlib.resources.files("steptrace") / "py.typed").is_file()
for number in range(3):
    with steptrace.step(number), steptrace.span("forward"):
        pass
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it_outside_the_checkout(cluster, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT], cwd=tmp_path, check=True)
        (wheel,) = tmp_path.glob("steptrace-*-py3-none-*.whl")
        subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    elif (ROOT / ".git").exists():
        subprocess.run([*pip, "install", f"git+{ROOT.as_uri()}"], cwd=tmp_path, check=True)
    else:
        pytest.skip("this is not a git checkout")

    def train():
        environment = ENVIRONMENT | {"STEPTRACE_JOB": "j"}
        done = subprocess.run(
            [python, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    train()
    collector = cluster.collector()
    cluster.node_agent(collector).wait_for("taking running jobs")
    train()
    eventually(lambda: [job["steps"] for job in collector.ask("jobs")] == [3], "the steps")
