"""Writes to HDFS and Kudu, whole process, against the plain clients."""

import json
import os
import sys
from pathlib import Path

import duckdb
from timing import Process, check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT

sys.path.append(str(ROOT / "tests"))

from support.hdfs import Hdfs
from support.kdc import Kdc
from support.kudu import Kudu
from support.pipelines import read, write

BY_HAND = (sys.executable, Path(__file__).with_name("hadoop_by_hand.py"))
COLUMNS = {"id": "INT64", "name": "STRING", "balance": "DOUBLE"}


def compare(
    folder: Path, label: str, rows: int, script: tuple, step: dict, application: dict, prepare=lambda: None
) -> None:
    values = "i AS id, 'customer ' || hash(i) AS name, hash(i, 1) % 99999 / 100 AS balance"
    duckdb.sql(f"SELECT {values} FROM range({rows}) t(i)").write_parquet(str(folder / "rows.parquet"))
    document = {"application": application | {"driver.memory": "3g"}, "steps": {"a": read("rows.parquet") | step}}
    (folder / "job.json").write_text(json.dumps(document))
    commands = {"script": (*BY_HAND, *script), "ours": (ENVELOPE, "run", "job.json")}
    plain, ours = race({name: Process(folder, *parts, prepare=prepare) for name, parts in commands.items()}, 2).values()
    print_row(label, median(plain), median(ours), ratio(ours, plain))


def hadoop(folder: Path) -> None:
    print_heading("Writing", "The plain client", "`envelope run`", "Ours over the plain one")
    with Kudu(folder) as kudu:
        output = kudu.table(["id"], COLUMNS, "t")

        def prepare() -> None:
            if (stored := kudu.tool("perf", "table_scan", kudu.masters, "t", "--row_count_only")) and not any(
                f"Total count {count} " in stored for count in (0, 3_000_000)
            ):
                raise SystemExit(f"rows are missing: {stored}")
            kudu.tool("table", "delete", kudu.masters, "t")
            kudu.table(["id"], COLUMNS, "t")

        step = {"planner.type": "append", "output": output}
        compare(folder, "3 million rows to Kudu", 3_000_000, ("kudu", kudu.masters), step, {}, prepare)
        prepare()
    with Kdc(folder) as kdc, Hdfs(folder, kdc) as hdfs:
        os.environ.update(hdfs.environment)
        script, step = ("hdfs", "/user/etl/plain", hdfs.keytab), write("hdfs:///user/etl/ours")
        compare(folder, "20 million rows to HDFS, with Kerberos", 20_000_000, script, step, hdfs.login)
        check_same_rows(*(hdfs.fetched(f"/user/etl/{name}", folder / name) for name in ("plain", "ours")))
