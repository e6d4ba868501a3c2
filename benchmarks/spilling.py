"""A join and a sort of three times as much data as the native runtime's memory limit."""

import json
from pathlib import Path

import duckdb
from timing import Process, median, print_heading, print_row, race
from whole_process import ENVELOPE

ROWS = 32_000_000
# 200 bytes a row, which no encoding shrinks by much.
TEXT = " || ".join(f"md5((i * 6 + {part})::TEXT)" for part in range(6))
QUERIES = {
    "Join": f"SELECT x.id, x.text, y.text AS other FROM a x JOIN a y ON x.id = {ROWS - 1} - y.id",
    "Sort": "SELECT id, text FROM a ORDER BY text",
}


def spilling(folder: Path) -> None:
    duckdb.sql(f"SELECT i AS id, {TEXT} AS text FROM range({ROWS}) t(i)").write_parquet(str(folder / "a.parquet"))
    size = (folder / "a.parquet").stat().st_size / 2**30
    print_heading(f"{size:.1f} GB of Parquet, with `driver.memory: 2g`", "Time", "Memory")
    for label, query in QUERIES.items():
        output = {
            "planner": {"type": "overwrite"},
            "output": {"type": "filesystem", "format": "parquet", "path": "out"},
        }
        steps = {
            "a": {"input": {"type": "filesystem", "format": "parquet", "path": "a.parquet"}},
            "b": {"dependencies": ["a"], "deriver": {"type": "sql", "query.literal": query}} | output,
        }
        (folder / "job.json").write_text(json.dumps({"application": {"driver.memory": "2g"}, "steps": steps}))
        run = Process(folder, ENVELOPE, "run", "job.json", "--runtime", "native")
        seconds = race({label: run}, rounds=1)[label]
        written = duckdb.read_parquet(f"{folder}/out/*.parquet")
        if written.aggregate("count(*), sum(id)").fetchall() != [(ROWS, ROWS * (ROWS - 1) // 2)]:
            raise SystemExit(f"{label}: rows are missing")
        print_row(label, median(seconds), run.peak())
