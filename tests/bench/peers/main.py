"""One task of one peer, in a process of its own. It prints its result as JSON.

It runs in the environment of requirements.txt, as `python -m tests.bench.peers.main TASK ARG...`.
"""

import io
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 5
ORDERS = [["ts"], ["ph", "cat", "tid", "ts"], ["ph", "name", "tid", "ts"]]
TOP_KERNELS = (
    "SELECT name, count(*) AS calls, sum(dur) AS total FROM {} WHERE cat = 'kernel' "
    "GROUP BY name ORDER BY total DESC"
)


def timed(act: Callable[[], object], before: Callable[[], object] = lambda: None) -> list[float]:
    """The medians of CPU and of wall time, within this process."""
    costs = []
    for _ in range(ROUNDS):
        before()
        cpu, wall = time.process_time(), time.perf_counter()
        act()
        costs.append((time.process_time() - cpu, time.perf_counter() - wall))
    return [statistics.median(column) for column in zip(*costs, strict=True)]


def hta_breakdown(trace: str) -> Any:
    from hta.trace_analysis import TraceAnalysis

    analysis = TraceAnalysis(trace_files={0: trace}, trace_dir=str(Path(trace).parent))
    return len(analysis.get_temporal_breakdown(visualize=False))


def duckdb_kernels(trace: str) -> Any:
    import duckdb

    columns = "{traceEvents: 'STRUCT(cat VARCHAR, name VARCHAR, dur DOUBLE)[]'}"
    source = f"read_json('{trace}', columns = {columns}, maximum_object_size = 1000000000)"
    events = f"(SELECT unnest(traceEvents, recursive := true) FROM {source})"
    return duckdb.sql(TOP_KERNELS.format(events)).fetchall()


def parquet_size(trace: str) -> Any:
    """The smallest of several orders, with the smallest encoding of each column."""
    import pyarrow
    from pyarrow import parquet

    from tests.bench.peers import events

    def size(table: Any, encodings: dict[str, str | None]) -> int:
        out = io.BytesIO()
        parquet.write_table(
            table,
            out,
            compression="zstd",
            compression_level=9,
            use_dictionary=[name for name, how in encodings.items() if not how],
            column_encoding={name: how for name, how in encodings.items() if how},
            write_statistics=False,
            store_schema=False,
        )
        return out.tell()

    def best(table: Any, name: str) -> str | None:
        if table[name].type != pyarrow.int64():
            return None
        ways = None, "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"
        return min(ways, key=lambda how: size(table.select([name]), {name: how}))

    whole = events.read(Path(trace))
    tables = (whole.sort_by([(key, "ascending") for key in order]) for order in ORDERS)
    return min(
        size(table, {name: best(table, name) for name in table.column_names}) for table in tables
    )


class ClickHouse:
    def __init__(self, folder: str) -> None:
        from chdb import session

        self.session = session.Session(folder)
        self("CREATE DATABASE IF NOT EXISTS bench")
        self("USE bench")

    def __call__(self, sql: str) -> list[list[Any]]:
        text = self.session.query(sql, "JSONCompactEachRow")
        return [json.loads(line) for line in str(text or "").splitlines()]

    def load(self, trace: str, folder: str) -> dict[str, str]:
        """Makes the table `source`, in memory, and returns the types of its columns."""
        import pyarrow
        from pyarrow import parquet

        from tests.bench.peers import events

        table = events.read(Path(trace))
        parquet.write_table(table, file := f"{folder}/events.parquet")
        names = {pyarrow.int64(): "Int64", pyarrow.float64(): "Float64"}
        types = {each.name: names.get(each.type, "LowCardinality(String)") for each in table.schema}
        columns = ", ".join(f"`{name}` {kind}" for name, kind in types.items())
        self(f"CREATE TABLE source ({columns}) ENGINE = Memory")
        self(f"INSERT INTO source SELECT * FROM file('{file}')")
        return types

    def create(
        self, types: dict[str, str], codecs: dict[str, str], order: list[str], settings: str
    ) -> None:
        columns = ", ".join(
            f"`{name}` {kind} CODEC({codecs[name]})" for name, kind in types.items()
        )
        self("DROP TABLE IF EXISTS events SYNC")
        self(
            f"CREATE TABLE events ({columns}) ENGINE = MergeTree ORDER BY ({', '.join(order)}) "
            f"SETTINGS {settings}"
        )


def clickhouse_size(trace: str, folder: str) -> Any:
    """The smallest of several orders, with the smallest codec of each column. Only data counts."""
    house = ClickHouse(folder)
    types = house.load(trace, folder)
    totals = []
    for order in ORDERS:
        sizes: dict[str, list[int]] = {}
        for before in "", "Delta, ", "T64, ", "Delta, T64, ":
            codecs = {
                name: (before if kind == "Int64" else "") + "ZSTD(9)"
                for name, kind in types.items()
            }
            house.create(types, codecs, order, "min_bytes_for_wide_part = 0")
            house("INSERT INTO events SELECT * FROM source")
            house("OPTIMIZE TABLE events FINAL")
            for name, size in house(
                "SELECT name, data_compressed_bytes FROM system.columns WHERE database = 'bench' "
                "AND table = 'events'"
            ):
                sizes.setdefault(name, []).append(int(size))
        totals.append(sum(map(min, sizes.values())))
    return min(totals)


def clickhouse_insert(trace: str, folder: str) -> Any:
    """From its own columns in memory, into a synced table with light codecs."""
    house = ClickHouse(folder)
    types = house.load(trace, folder)
    codecs = {name: "Delta, ZSTD(1)" if name == "ts" else "ZSTD(1)" for name in types}
    cost = timed(
        lambda: house("INSERT INTO events SELECT * FROM source"),
        lambda: house.create(types, codecs, ["pid", "ts"], "fsync_after_insert = 1"),
    )
    return {"cpu": cost[0], "events": int(house("SELECT count() FROM events")[0][0])}


def clickhouse_query(trace: str, folder: str, copies: str) -> Any:
    """It stores only the columns that the query reads, sorted so that it reads only kernels."""
    house = ClickHouse(folder)
    types = {
        name: kind
        for name, kind in house.load(trace, folder).items()
        if name in ("cat", "name", "dur")
    }
    house.create(types, dict.fromkeys(types, "LZ4"), ["cat"], "index_granularity = 65536")
    for _ in range(int(copies)):
        house("INSERT INTO events SELECT cat, name, dur FROM source")
    house("SYSTEM STOP MERGES")
    query = TOP_KERNELS.format("events")
    return {"wall": timed(lambda: house(query))[1], "kernels": house(query)}


def duckdb_query(trace: str, folder: str, copies: str) -> Any:
    """The same."""
    import duckdb

    from tests.bench.peers import events

    base = duckdb.connect(f"{folder}/events.duckdb")
    base.register("arrow", events.read(Path(trace)))
    for name in "cat", "name":
        base.sql(
            f"CREATE TYPE {name}s AS ENUM (SELECT DISTINCT {name} FROM arrow WHERE {name} IS NOT "
            "NULL)"
        )
    base.sql(
        "CREATE TEMP TABLE source AS SELECT cat::cats AS cat, name::names AS name, dur FROM "
        "arrow ORDER BY cat"
    )
    base.sql("CREATE TABLE events AS FROM source LIMIT 0")
    for _ in range(int(copies)):
        base.sql("INSERT INTO events FROM source")
    base.sql("CHECKPOINT")
    query = TOP_KERNELS.format("events").replace("'kernel'", "'kernel'::cats")
    return {
        "wall": timed(lambda: base.sql(query).fetchall())[1],
        "kernels": base.sql(query).fetchall(),
    }


TASKS: list[Callable[..., Any]] = [
    hta_breakdown,
    duckdb_kernels,
    parquet_size,
    clickhouse_size,
    clickhouse_insert,
    clickhouse_query,
    duckdb_query,
]

if __name__ == "__main__":
    print(json.dumps({task.__name__: task for task in TASKS}[sys.argv[1]](*sys.argv[2:])))
