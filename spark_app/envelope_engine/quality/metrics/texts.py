"""Metrics of values as text. Null never passes."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics.planning import PlannedMetric, counting, unless
from envelope_engine.quality.metrics.scan import Scan, ScanValue
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.spec.model.metrics import MetricConfig


def _lengths(scan: Scan, config: MetricConfig) -> ScanValue:
    return scan.text(config.columns[0]).then("length", F.length)


def _length(function: Callable[[Column], Column], scan: Scan, config: MetricConfig) -> PlannedMetric:
    value, empty = scan.ask(function, _lengths(scan, config)), f"the column '{config.columns[0]}' has no values"
    return PlannedMetric(lambda: Measurement(None, empty) if value() is None else Measurement.of(value()))


def _in_domain(inside: bool, scan: Scan, config: MetricConfig) -> PlannedMetric:
    params = config.params
    domain = tuple(params.domain if params.domain is not None else [params.compare_value or ""])

    def holds(text: Column) -> Column:
        found = text.isin(*domain) if domain else F.lit(False)
        return text.isNotNull() & (found if inside else ~found)

    counted = scan.text(config.columns[0]).then((inside, domain), holds)
    return counting(scan, counted, None if params.domain is None else unless(counted) if inside else counted.column)


min_string = partial(_length, F.min)
max_string = partial(_length, F.max)
avg_string = partial(_length, F.avg)
string_in_domain = partial(_in_domain, True)
string_out_domain = partial(_in_domain, False)
string_values = partial(_in_domain, True)


def _passing(scan: Scan, condition: ScanValue) -> PlannedMetric:
    return counting(scan, condition, unless(condition))


def formatted_string(scan: Scan, config: MetricConfig) -> PlannedMetric:
    most = config.params.length or 0
    return _passing(scan, _lengths(scan, config).then(("<=", most), lambda length: length <= most))


def regex_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    whole = rf"\A(?:{config.params.regex or ''})\z"
    return _passing(scan, scan.text(config.columns[0]).then(whole, lambda text: text.rlike(whole)))


def _moments(scan: Scan, name: str, joda_format: str) -> ScanValue:
    """Null where the text is not in the format."""
    if joda_format == "yyyy-MM-dd":
        return scan.text(name).then(
            "iso date",
            lambda text: F.when(text.rlike(r"\A[0-9]{4}-[0-9]{2}-[0-9]{2}\z"), text.try_cast(T.DateType())).cast(
                "timestamp"
            ),
        )
    return scan.text(name).then(
        joda_format, lambda text: F.try_to_timestamp(text, F.lit(conversion.from_joda(joda_format)))
    )


def formatted_date(scan: Scan, config: MetricConfig) -> PlannedMetric:
    moments = _moments(scan, config.columns[0], config.params.date_format or "")
    return _passing(scan, moments.then("parsed", lambda moment: moment.isNotNull()))


def column_eq(scan: Scan, config: MetricConfig) -> PlannedMetric:
    left, right = (scan.text(name) for name in config.columns)
    return _passing(scan, left.then(("=", right.key), lambda text: text == right.column))


def day_distance(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Rows whose dates are fewer than `threshold` whole days apart."""
    left, right = (_moments(scan, name, config.params.date_format or "") for name in config.columns)
    days = F.floor(F.abs(F.unix_micros(left.column) - F.unix_micros(right.column)) / 86_400e6)
    return _passing(
        scan, ScanValue((left.key, right.key, config.params.threshold), days < int(config.params.threshold or 0))
    )


def levenshtein_distance(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Rows whose trimmed, upper-case values differ in at most `threshold` of the longer one's characters."""
    left, right = (F.upper(F.trim(scan.text(name).column)) for name in config.columns)
    share = F.levenshtein(left, right) / F.greatest(F.length(left), F.length(right), F.lit(1))
    return _passing(
        scan, ScanValue(("edits", *config.columns, config.params.threshold), share <= (config.params.threshold or 0))
    )


def top_n(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """The share of each of the commonest values. Ties go by the value, so that a ranking is repeatable."""
    text, top = scan.text(config.columns[0]), config.params.top
    values = scan.count(scan.raw(config.columns[0]))
    counted = scan.rows.select(text.column.alias("value")).where(F.col("value").isNotNull()).groupBy("value").count()

    def finish() -> list[Measurement]:
        ranked = counted.orderBy(F.desc("count"), "value").limit(top).collect()
        absent = Measurement(None, f"the column has only {len(ranked)} different value(s)")
        return [Measurement(count / values(), label=value) for value, count in ranked] + [absent] * (top - len(ranked))

    return PlannedMetric(finish)
