"""The table of metrics. Each asks a scan for its aggregates, and says how to finish once the scan has run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame

from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.scan import Scan, Value
from envelope_engine.spec.metrics import MetricConfig


@dataclass(frozen=True)
class Planned:
    # One measurement, or one for each rank.
    finish: Callable[[], Measurement | Sequence[Measurement]]
    # The rows to sample, for a metric that some rows fail.
    failing: Callable[[], DataFrame] | None = None


Planner = Callable[[Scan, MetricConfig], Planned]
METRICS: dict[str, Planner] = {}


def metric(name: str) -> Callable[[Planner], Planner]:
    def register(planner: Planner) -> Planner:
        METRICS[name] = planner
        return planner

    return register


def counting(scan: Scan, counted: Value, failing: Column | None, note: Callable[[], str] = str) -> Planned:
    """The number of rows that meet a condition."""
    count = scan.count_where(counted)
    return Planned(
        lambda: Measurement.of(count(), note()), None if failing is None else lambda: scan.rows.where(failing)
    )


def unless(passing: Value) -> Column:
    return ~passing.column.eqNullSafe(True)
