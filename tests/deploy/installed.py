"""What any installed steptrace must do."""

import json

from tests.deploy.hosts import output
from tests.support.processes import ENVIRONMENT, eventually

PROGRAM = "import steptrace\nfor n in range(3):\n with steptrace.step(n): pass\n"
# The probe is loaded both by Python and, as CUDA would, by its variable.
PROGRAM += """import ctypes, os
ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
assert len({line.split()[4] for line in open("/proc/self/maps") if "libsteptrace.so" in line}) == 1
"""


def check_it_works(cluster, command, python, folder):
    """A collector, an agent, a traced program and a query, all by `command`."""
    collector = cluster.daemon(
        *command,
        "collector",
        "--data",
        folder / "store",
        "--listen",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
    )
    where = "--collector", collector.wait_for(r"listening on (\S+),").group(1)
    env = ENVIRONMENT | {"STEPTRACE_SOCKET": str(folder / "agent.sock")}
    cluster.daemon(*command, "agent", "--state", folder / "agent", *where, env=env).wait_for(
        "connected"
    )
    output(*command, "run", "--job", "j", "--", python, "-c", PROGRAM, env=env, cwd=cluster.folder)

    def steps():
        return [
            row["step"]
            for row in json.loads(
                output(*command, "steps", "j", *where, "--format", "json", env=env)
            )
        ]

    eventually(lambda: steps() == [0, 1, 2], "the steps")
