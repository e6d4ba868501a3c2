"""Fifty metrics on TPC-H scale 1, whole process, against hand-written PySpark, cuallee and Soda Core."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

from lineitem_checks import METRICS
from timing import median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, command

PEERS_PROGRAM = Path(__file__).with_name("lineitem_checks.py")
# In an environment of their own, since they pin other versions of our dependencies.
PEERS = ["cuallee", "pyspark==4.1.4", "pandas<3", "soda-core-duckdb<4", "setuptools<80"]


def quality(folder: Path) -> None:
    python = folder / "peers" / "bin" / "python"
    command(folder, sys.executable, "-m", "venv", "peers")()
    command(folder, python, "-m", "pip", "install", *PEERS)()
    command(folder, ENVELOPE.with_name("tpchgen-cli"), "parquet", "--scale-factor=1", "--tables=lineitem")()
    (folder / ".soda").mkdir()
    (folder / ".soda" / "config.yml").write_text("send_anonymous_usage_stats: false\n")

    metrics = [
        {"id": str(index), "name": name, "config": {"file": "t", "columns": [column] * bool(column), "params": params}}
        for index, (name, column, params) in enumerate(METRICS)
    ]
    steps = {"t": {"input": {"type": "filesystem", "format": "parquet", "path": "lineitem.parquet"}}}
    (folder / "checks.json").write_text(json.dumps({"steps": steps, "quality": {"metrics": metrics}}))

    def peer(name: str):
        return command(folder, "env", f"HOME={folder}", python, PEERS_PROGRAM, name, "lineitem.parquet", f"{name}.json")

    def ours(runtime: str):
        return [ENVELOPE, "run", "checks.json", "--runtime", runtime, "--report", f"{runtime}.json"]

    rivals = {
        "PySpark script": peer("pyspark"),
        "`auto`": command(folder, *ours("auto")),
        "`--runtime spark`": command(folder, *ours("spark")),
        "cuallee on PySpark": peer("cuallee"),
        "Soda Core on DuckDB": peer("soda"),
    }
    seconds = race(rivals, rounds=3)
    _check_results(folder)
    print_heading("50 metrics on `lineitem`", "Time", "Faster than the script by")
    for name, each in seconds.items():
        print_row(name, median(each), ratio(seconds["PySpark script"], each))
    process = subprocess.Popen(ours("auto"), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(f"\nPeak memory under `auto`: {os.wait4(process.pid, 0)[2].ru_maxrss / 1024:.0f} MB")


def _check_results(folder: Path) -> None:
    results = {
        name: json.loads((folder / f"{name}.json").read_text())
        for name in ("pyspark", "auto", "spark", "cuallee", "soda")
    }
    for runtime in ("auto", "spark"):
        for (name, *_), expected, found in zip(
            METRICS, results["pyspark"], results[runtime]["metrics"].values(), strict=True
        ):
            if not math.isclose(found, expected, rel_tol=0.01 if name == "MEDIAN_VALUE" else 1e-9):
                raise SystemExit(f"{name} on {runtime} is {found}, and the script has {expected}")
    if (len(results["cuallee"]) + 1, len(results["soda"])) != (len(METRICS),) * 2:
        raise SystemExit("a peer did not run all the checks")
