"""What the stand-in for a CUDA program is to play. Times are nanoseconds."""

import gzip
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from tests.support.processes import BUILD

STAND_INS = BUILD / "tests/gpu/stand_ins"
PLAYER = STAND_INS / "player"
WITH_NVML = {"LD_LIBRARY_PATH": str(STAND_INS / "current")}
MS = 1_000_000

_RECORDED = re.compile("Launch|Memcpy|Memset|Malloc|Free|Synchronize|WaitEvent")
Line = tuple[object, ...]


def text_of(lines: list[Line]) -> str:
    """CUPTI knows its calls from the start, so those that are used are declared first."""
    calls = {"cuLaunchKernelEx"} | {line[4] for line in lines if line[0] == "call"}
    lines = [*(("declare", name) for name in calls), *lines]
    return "".join("\t".join(map(str, line)) + "\n" for line in lines)


def _events(trace: Path) -> Iterator[tuple[int, int, int, str, tuple[object, ...]]]:
    """Yield each one's time of launch, start, end, action and other fields."""
    with gzip.open(trace) if trace.suffix == ".gz" else trace.open("rb") as file:
        spans = [e for e in json.load(file, parse_float=Decimal)["traceEvents"] if e["ph"] == "X"]
    calls = "cuda_runtime", "cuda_driver"
    launches = {e["args"]["correlation"]: e["ts"] for e in spans if e.get("cat") in calls}
    for event in spans:
        start, end = int(event["ts"] * 1000), int((event["ts"] + event["dur"]) * 1000)
        category, name, args = event.get("cat"), event["name"], event.get("args", {})
        if category == "user_annotation" and name.startswith("ProfilerStep#"):
            yield end, start, end, "step", (name.split("#")[1],)
        elif category in calls:
            yield start, start, end, "call", (args["correlation"], name.split("_v")[0])
        elif category in ("kernel", "gpu_memcpy", "gpu_memset"):
            launch = min(int(launches.get(args["correlation"], event["ts"]) * 1000), start)
            action = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "memset"}[category]
            last = name if action == "kernel" else 1 if "HtoD" in name else 2
            fields = args["device"], args["stream"], args["correlation"], last
            yield launch, start, end, action, fields


def replay(trace: Path, lead_ns: int, rate: int | None = None, seconds: int = 0) -> list[Line]:
    """A Kineto trace's steps, calls and work, each played `lead_ns` before it is launched.

    With a `rate`, it is repeated, and time is scaled to give that many recorded events a second.
    """
    events = sorted(_events(trace), key=lambda event: event[0])
    if rate:
        events = [each for each in events if each[3] != "call" or _RECORDED.search(str(each[4]))]
    first, last = min(event[1] for event in events), max(event[2] for event in events)
    scale = len(events) / rate * 1e9 / (last - first) if rate else 1
    lines: list[Line] = [("inject",), ("origin", lead_ns)]
    waited_ns = -MS
    for copy in range(seconds * rate // len(events) if rate else 1):
        shift = copy * (last - first + 1000) - first
        for *times, action, fields in events:
            at, start, end = (int((time + shift) * scale) for time in times)
            if at > waited_ns + 20 * MS:
                lines.append(("wait", (waited_ns := at) - lead_ns))
            if rate and action == "step":
                fields = (-(2**63),)
            elif rate:
                place = 0 if action == "call" else 2
                correlation = int(str(fields[place])) + copy * 10_000_000
                fields = (*fields[:place], correlation, *fields[place + 1 :])
            lines.append((action, start, end, *fields))
    return [*lines, ("wait", int((last + shift) * scale) + MS)]
