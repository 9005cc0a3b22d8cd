"""Make long files from short real ones, for timing. Each copy is later than the one before."""

import gzip
import json
import re
from pathlib import Path

from tests.support.wire import field, fields


def chrome(source: Path, copies: int) -> bytes:
    raw = source.read_bytes()
    text = (gzip.decompress(raw) if source.suffix == ".gz" else raw).decode().strip()
    events = json.loads(text[:-1] + "]") if text.endswith(",") else json.loads(text)["traceEvents"]
    timed = [event for event in events if "ts" in event]
    starts = [event["ts"] for event in timed]
    stride = round(max(starts) - min(starts)) + 1_000_000
    lines = [json.dumps(event) for event in events if event and "ts" not in event]
    halves = [json.dumps(event | {"ts": "@@"}).split('"@@"') for event in timed]
    for copy in range(copies):
        for (before, after), start in zip(halves, starts, strict=True):
            lines.append(f"{before}{start + copy * stride}{after}")
    return ('{"traceEvents": [\n' + ",\n".join(lines) + "]}").encode()


def xplane(source: Path, copies: int) -> bytes:
    def event(message: bytes, shift_ps: int) -> bytes:
        return b"".join(
            field(number, value + shift_ps if number == 2 and isinstance(value, int) else value)
            for number, value in fields(message)
        )

    def line(message: bytes) -> bytes:
        parts = list(fields(message))
        events = [value for number, value in parts if number == 4 and isinstance(value, bytes)]
        own = b"".join(field(number, value) for number, value in parts if number != 4)
        return own + b"".join(
            field(4, event(each, copy * 10**14)) for copy in range(copies) for each in events
        )

    def plane(message: bytes) -> bytes:
        return b"".join(
            field(number, line(value) if number == 3 and isinstance(value, bytes) else value)
            for number, value in fields(message)
        )

    return b"".join(
        field(number, plane(value) if number == 1 and isinstance(value, bytes) else value)
        for number, value in fields(source.read_bytes())
    )


def chart(source: Path, copies: int) -> bytes:
    groups = json.loads(re.findall(r"\[\{\"group\".*\]", source.read_text())[0])
    for line in (line for group in groups for line in group["data"]):
        once = json.dumps(line["data"])
        times = (f"T{copy // 60 % 24:02}:{copy % 60:02}:" for copy in range(copies))
        line["data"] = [
            span for time in times for span in json.loads(once.replace("T16:38:", time))
        ]
    return json.dumps(groups).encode()


def log(source: Path, copies: int) -> bytes:
    """The job restarts with each copy."""
    return source.read_bytes() * copies
