"""A Chrome trace as a typed Arrow table, which is the best that a column store can be given."""

import gzip
import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow

TIMES = "ts", "dur"


def _column(values: list[Any]) -> Any:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pyarrow.array(values, pyarrow.int64())
    if kinds <= {int, Decimal}:
        return pyarrow.array([None if value is None else float(value) for value in values])
    return pyarrow.array(
        [
            value if value is None or isinstance(value, str) else json.dumps(value, default=str)
            for value in values
        ]
    )


def read(path: Path) -> Any:
    """Every event and argument. Times are whole numbers, in the coarsest unit that is exact."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        events = json.load(file, parse_float=Decimal)["traceEvents"]
    unit = 1000 if any(event.get(key, 0) % 1 for event in events for key in TIMES) else 1
    columns: dict[str, list[Any]] = {}
    for at, event in enumerate(events):
        arguments = {f"args.{key}": value for key, value in event.pop("args", {}).items()}
        for key, value in (event | arguments).items():
            if key not in columns:
                columns[key] = [None] * len(events)
            columns[key][at] = int(value * unit) if key in TIMES else value
    return pyarrow.table({key: _column(values) for key, values in columns.items()})
