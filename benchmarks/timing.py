"""Timing rivals in turn within one run, and checking that they did the same work."""

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

from envelope_engine.runtime import machine

# The rivals to leave out, by their names in the suite.
WITHOUT = os.environ.get("WITHOUT", "").split(",")


class Process:
    """A command to time. It notes the most memory that it and its children held together."""

    def __init__(self, folder: Path, *parts: object, prepare: Callable[[], None] = lambda: None) -> None:
        self.folder, self.parts, self.prepare = folder, [str(part) for part in parts], prepare
        self._peak = 0

    def __call__(self) -> None:
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen(self.parts, cwd=self.folder, stdout=log, stderr=log)
            watcher = threading.Thread(target=self._watch, args=[process], daemon=True)
            watcher.start()
            if process.wait():
                log.seek(0)
                raise SystemExit(log.read()[-3000:])

    def _watch(self, process: psutil.Process) -> None:
        while process.is_running():
            with suppress(psutil.Error):
                self._peak = max(self._peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            time.sleep(0.1)

    def peak(self) -> str:
        """Since it was last asked."""
        found, self._peak = self._peak, 0
        return f"{found / 2**30:.1f} GB"


def race(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds for each round. Taking turns spreads the machine's drift over all of them."""
    rivals = {name: work for name, work in rivals.items() if name not in WITHOUT}
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            seconds[name].append(_timed(work))
    return seconds


def _timed(work: Callable[[], object]) -> float:
    """A run that ends by building Spark's class archive, as only a first one does, is repeated."""
    if isinstance(work, Process):
        work.prepare()
    before, started = _class_archives(), time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    return seconds if _class_archives() == before else _timed(work)


def _class_archives() -> dict[Path, float]:
    return {path: path.stat().st_mtime for path in (machine.cache_folder() / "classes").glob("*/classes.list")}


def ratio(over: list[float], under: list[float]) -> str:
    ratios = [a / b for a, b in zip(over, under, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def median(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def check_same_rows(one: Path, other: Path) -> None:
    def digest(folder: Path) -> object:
        return duckdb.read_parquet(f"{folder}/*.parquet").query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall()

    if digest(one) != digest(other):
        raise SystemExit(f"{one.name} and {other.name} hold different rows")
