"""Fifty metrics on TPC-H, whole process, against hand-written PySpark, cuallee and Soda Core."""

import json
import math
import sys
from pathlib import Path

from lineitem_checks import METRICS
from timing import WITHOUT, Process, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, command

PEERS_PROGRAM = Path(__file__).with_name("lineitem_checks.py")
# In an environment of their own, since they pin other versions of our dependencies.
PEERS = ["cuallee", "pyspark==4.1.4", "pandas<3", "soda-core-duckdb<4", "setuptools<80"]
LIBRARIES = {"cuallee": "cuallee on PySpark", "soda": "Soda Core on DuckDB"}
LABELS = {"pyspark": "PySpark script", "sail": "The script on Sail", "duckdb": "The script on DuckDB"} | LIBRARIES
LABELS |= {"auto": "`auto`", "spark": "`--runtime spark`"}


def quality(folder: Path) -> None:
    command(folder, sys.executable, "-m", "venv", "peers")()
    python = folder / "peers" / "bin" / "python"
    if LIBRARIES.keys() - WITHOUT:
        command(folder, python, "-m", "pip", "install", *PEERS)()
    (folder / ".soda").mkdir()
    (folder / ".soda" / "config.yml").write_text("send_anonymous_usage_stats: false\n")
    metrics = [
        {"id": str(index), "name": name, "config": {"file": "t", "columns": [column] * bool(column), "params": params}}
        for index, (name, column, params) in enumerate(METRICS)
    ]
    steps = {"t": {"input": {"type": "filesystem", "format": "parquet", "path": "lineitem.parquet"}}}
    (folder / "checks.json").write_text(json.dumps({"steps": steps, "quality": {"metrics": metrics}}))

    def rival(name: str) -> Process:
        if name in ("auto", "spark"):
            return Process(folder, ENVELOPE, "run", "checks.json", "--runtime", name, "--report", f"{name}.json")
        interpreter = python if name in LIBRARIES else sys.executable
        return Process(
            folder, "env", f"HOME={folder}", interpreter, PEERS_PROGRAM, name, "lineitem.parquet", f"{name}.json"
        )

    for scale in map(int, sys.argv[2:] or (1, 10)):
        (folder / "lineitem.parquet").unlink(missing_ok=True)
        command(folder, ENVELOPE.with_name("tpchgen-cli"), "parquet", f"--scale-factor={scale}", "--tables=lineitem")()
        rivals = {name: rival(name) for name in LABELS if scale == 1 or name not in LIBRARIES}
        seconds = race(rivals, rounds=2 if scale == 1 else 1)
        _check_results({name: json.loads((folder / f"{name}.json").read_text()) for name in seconds})
        print_heading(f"50 metrics at scale {scale}", "Time", "Faster than the script by", "Memory")
        for name, each in seconds.items():
            print_row(LABELS[name], median(each), ratio(seconds["pyspark"], each), rivals[name].peak())


def _check_results(results: dict) -> None:
    for rival in results.keys() - LIBRARIES:
        values = results[rival]["metrics"].values() if rival in ("auto", "spark") else results[rival]
        median_error = 0.01 if rival in ("auto", "spark") else 0.05
        for (name, *_), expected, found in zip(METRICS, results["pyspark"], values, strict=True):
            if not math.isclose(found, expected, rel_tol=median_error if name == "MEDIAN_VALUE" else 1e-9):
                raise SystemExit(f"{name} on {rival} is {found}, and the script has {expected}")
    if (
        LIBRARIES.keys() <= results.keys()
        and (len(results["cuallee"]) + 1, len(results["soda"])) != (len(METRICS),) * 2
    ):
        raise SystemExit("a peer did not run all the checks")
