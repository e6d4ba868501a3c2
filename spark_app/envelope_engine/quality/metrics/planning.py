"""What a metric is made of. It asks a scan for its aggregates, and says how to finish once the scan has run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from pyspark.sql import Column, DataFrame

from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics.scan import Scan, ScanValue
from envelope_engine.spec.model.metric_kinds import METRIC_KINDS
from envelope_engine.spec.model.metrics import MetricConfig


@dataclass(frozen=True)
class PlannedMetric:
    # One measurement, or one for each rank.
    finish: Callable[[], Measurement | Sequence[Measurement]]
    # The rows to sample, for a metric that some rows fail.
    failing: Callable[[], DataFrame] | None = None
    # If each row fails by itself, the condition for that.
    fails: Column | None = None


def function_of(name: str) -> Callable[[Scan, MetricConfig], PlannedMetric]:
    function: Callable[[Scan, MetricConfig], PlannedMetric] = resolve_name(
        f"{__package__}.{METRIC_KINDS[name].module}:{name.lower().replace('-', '_')}"
    )
    return function


def counting(scan: Scan, counted: ScanValue, failing: Column | None, note: Callable[[], str] = str) -> PlannedMetric:
    """The number of rows that meet a condition."""
    count = scan.count_where(counted)
    return PlannedMetric(
        lambda: Measurement.of(count(), note()), None if failing is None else lambda: scan.rows.where(failing), failing
    )


def unless(passing: ScanValue) -> Column:
    return ~passing.column.eqNullSafe(True)
