"""Timing rivals in turn within one run, and checking that they did the same work."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import duckdb


def race(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Seconds for each round. Taking turns spreads the machine's drift over all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return seconds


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
