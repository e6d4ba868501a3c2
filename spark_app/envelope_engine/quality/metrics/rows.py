"""Metrics of rows, nulls, keys and time."""

import operator
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics.planning import PlannedMetric, counting, unless
from envelope_engine.quality.metrics.scan import Scan, ScanValue
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import find_column
from envelope_engine.spec.model.metrics import MetricConfig


def row_count(scan: Scan, config: MetricConfig) -> PlannedMetric:
    count = scan.count_rows()
    return PlannedMetric(lambda: Measurement.of(count()))


def null_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    value = scan.raw(config.columns[0])
    is_null = value.column.isNull()
    rows, filled = scan.count_rows(), scan.count(value)
    return PlannedMetric(lambda: Measurement.of(rows() - filled()), lambda: scan.rows.where(is_null), is_null)


def completeness(scan: Scan, config: MetricConfig) -> PlannedMetric:
    rows, filled = scan.count_rows(), scan.count(scan.raw(config.columns[0]))
    failing = null_values(scan, config).failing
    return PlannedMetric(
        lambda: Measurement.of(filled() / rows()) if rows() else Measurement(None, "there are no rows"), failing
    )


def empty_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    with_nulls = F.lit(scan.rules.counts_nulls_as_empty)
    empty = scan.text(config.columns[0]).then("empty", lambda text: F.coalesce(text == "", with_nulls))
    return counting(scan, empty, empty.column)


def identity(scan: Scan, name: str) -> ScanValue:
    """Fractions are told apart by their text, as in DataQuality, so that every NaN is the same one."""
    return scan.text(name) if isinstance(scan.field(name).dataType, T.DoubleType | T.FloatType) else scan.raw(name)


def distinct_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    count = scan.ask(F.count_distinct, identity(scan, config.columns[0]))
    return PlannedMetric(lambda: Measurement.of(count()))


def _estimate(value: Column, error: float) -> Column:
    """`error` is the relative standard deviation. A finer sketch has thousands of columns, and a count is faster."""
    return F.approx_count_distinct(value, error) if error >= 0.01 else F.count_distinct(value)


def approximate_distinct_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    count = scan.ask(_estimate, scan.text(config.columns[0]), error=config.params.accuracy)
    return PlannedMetric(lambda: Measurement.of(count()))


def duplicate_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Rows beyond the first of each key. Null counts as a value, unless it is skipped."""
    keys = [identity(scan, name).column for name in config.columns]
    names = [f"\ue000key{index}" for index in range(len(keys))]
    keyed = scan.rows.select("*", *(key.alias(name) for key, name in zip(keys, names, strict=True)))
    if config.params.skips_nulls:
        keyed = keyed.where(reduce(operator.and_, (F.col(name).isNotNull() for name in names)))
    repeated = keyed.groupBy(*names).agg(F.count(F.lit(1)).alias("\ue000rows")).where(F.col("\ue000rows") > 1)

    def failing() -> DataFrame:
        theirs = repeated.select(*(F.col(name).alias(f"{name}r") for name in names))
        return keyed.join(theirs, [F.col(name).eqNullSafe(F.col(f"{name}r")) for name in names], "left_semi")

    return PlannedMetric(
        lambda: Measurement.of(repeated.agg(F.sum(F.col("\ue000rows") - 1)).collect()[0][0] or 0), failing
    )


def referential_integrity(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Rows whose key the other step lacks. As with a foreign key, one with a null part is not checked."""
    other = scan.context.rows_of(config.params.reference_step)
    names = config.params.reference_columns or config.columns
    theirs = other.select(*(find_column(other, name).alias(f"\ue000{index}") for index, name in enumerate(names)))
    keys = [scan.raw(name).column for name in config.columns]
    kinds = [scan.field(name).dataType for name in config.columns]
    pairs = ({kind, field.dataType} for kind, field in zip(kinds, theirs.schema, strict=True))
    differ = any(len(pair) > 1 and not all(isinstance(each, T.IntegralType) for each in pair) for pair in pairs)
    if differ or T.DoubleType() in kinds:
        scan.session.needs_spark("REFERENTIAL_INTEGRITY between different types or on doubles")
    complete = scan.rows.where(reduce(operator.and_, (key.isNotNull() for key in keys)))
    orphans = complete.join(theirs, [key == F.col(f"\ue000{index}") for index, key in enumerate(keys)], "left_anti")
    return PlannedMetric(lambda: Measurement.of(orphans.count()), lambda: orphans)


def freshness(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Hours from the newest value to the run's reference time."""
    name, now = config.columns[0], scan.context.reference_time
    kind = scan.field(name).dataType
    if not isinstance(kind, T.StringType | T.DateType | T.TimestampType | T.TimestampNTZType):
        raise RunError(f"the column '{name}' holds {kind.simpleString()}, not dates or timestamps")

    def microseconds(value: Column) -> Column:
        return F.unix_micros(
            conversion.convert(value, T.TimestampType()) if kind == T.StringType() else value.cast("timestamp")
        )

    moments = scan.raw(name).then("moment", microseconds)
    newest, misfit = scan.ask(F.max, moments), scan.misfit(name, moments)

    def finish() -> Measurement:
        if (text := misfit()) is not None:
            return Measurement(None, f"{text!r} in the column '{name}' is not an ISO 8601 time")
        if newest() is None:
            return Measurement(None, f"the column '{name}' has no values")
        return Measurement.of((now.timestamp() - newest() / 1e6) / 3600)

    return PlannedMetric(finish)


def failing_rows(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """The rows for which the condition is false or null."""
    holds = ScanValue(("condition", config.params.expression), F.expr(config.params.expression or ""))
    if scan.rows.select(holds.column.alias("holds")).schema[0].dataType != T.BooleanType():
        raise RunError("the expression is not a condition, which is true or false for each row")
    return counting(scan, ScanValue((holds.key, "fails"), unless(holds)), unless(holds))


def unaccepted_values(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """A column of numbers is compared with numbers, and any other as text."""
    name, domain = config.columns[0], tuple(config.params.domain or ())
    kind, value = scan.field(name).dataType, scan.text(name)
    listed: Sequence[object] = domain
    if isinstance(kind, T.NumericType):
        try:
            numbers = list(map(Decimal, domain))
        except ArithmeticError:
            raise RunError(f"the column '{name}' holds numbers, and not all of {', '.join(domain)} are") from None
        is_exact = isinstance(kind, T.IntegralType) and all(
            each == each.to_integral_value() and abs(each) < 2**63 for each in numbers
        )
        value, listed = (
            (scan.raw(name), list(map(int, numbers))) if is_exact else (scan.number(name), list(map(float, numbers)))
        )
    outside = value.then(("outside", domain), lambda each: F.coalesce(~each.isin(*listed), F.lit(False)))
    return counting(scan, outside, outside.column)


def custom_sql(scan: Scan, config: MetricConfig) -> PlannedMetric:
    expression = F.expr(config.params.expression or "")
    if not isinstance(scan.rows.agg(expression).schema[0].dataType, T.NumericType | T.NullType):
        raise RunError("the expression does not give a number")
    value = scan.ask(lambda: expression)
    return PlannedMetric(
        lambda: Measurement(None, "the expression gave null") if value() is None else Measurement.of(value())
    )
