"""Metrics of how two tables differ."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics.planning import PlannedMetric
from envelope_engine.quality.metrics.scan import Scan
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.foresight import KIND
from envelope_engine.spec.model.metrics import MetricConfig, amount_of

DIFFERENCE = "_difference"
# So that 1.01 is within 0.01 of 1.00, as doubles too.
ROUNDING = 1e-14


def mismatched_rows(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Rows that only one of two steps has, by key, and pairs that differ."""
    name, key = config.params.reference_step or "", config.columns
    own, other = scan.rows, scan.context.rows_of(name)
    shared = {each.lower() for each in other.columns} - {each.lower() for each in key}
    compared = config.params.compared or [each for each in own.columns if each.lower() in shared]
    tolerances = {each.lower(): amount for each, amount in config.params.tolerances.items()}
    if unknown := tolerances.keys() - {"*", *map(str.lower, compared)}:
        raise RunError(f"a tolerance is for '{min(unknown)}', which is not compared")
    names = [*key, *compared]
    pairs = {each: _pair(own, other, each, number) for number, each in enumerate(names)}
    sides = [_numbered(rows, names, side) for rows, side in ((own, "a"), (other, "b"))]
    both = sides[0].join(sides[1], [pairs[each][0].eqNullSafe(pairs[each][1]) for each in key], "full")
    differing = {each: ~_is_alike(*pairs[each], _tolerance(tolerances, each, own, other)) for each in compared}
    is_missing, is_extra = column("a").isNull(), column("b").isNull()
    is_different = ~is_missing & ~is_extra & reduce(operator.or_, differing.values(), F.lit(False))

    def finish() -> Measurement:
        for rows, side, whose in ((sides[0], "a", "this step"), (sides[1], "b", name)):
            keys = (column(f"{side}{number}") for number in range(len(key)))
            if not rows.groupBy(*keys).agg(F.count(F.lit(1)).alias("n")).where(column("n") > 1).isEmpty():
                return Measurement(None, f"{', '.join(key)} repeats in {whose}, so the rows cannot be paired")
        kinds = (F.count_if(each).alias(f"n{n}") for n, each in enumerate((is_missing, is_extra, is_different)))
        missing, extra, different = (count or 0 for count in both.agg(*kinds).collect()[0])
        parts = f"{missing:,} missing, {extra:,} extra, {different:,} different"
        return replace(Measurement.of(missing + extra + different), label=parts)

    def failing() -> DataFrame:
        def shown(value: Column) -> Column:
            return F.coalesce(value.cast("string"), F.lit("null"))

        details = (
            F.when(holds, F.concat(F.lit(f"{each} is "), shown(pairs[each][0]), F.lit(", not "), shown(pairs[each][1])))
            for each, holds in differing.items()
        )
        why = (
            F.when(is_missing, "missing")
            .when(is_extra, "extra")
            .otherwise(F.concat_ws("; ", F.lit(None).cast("string"), *details))
        )
        keys = (F.coalesce(*pairs[each]).alias(each) for each in key)
        return both.where(is_missing | is_extra | is_different).select(*keys, why.alias(DIFFERENCE))

    return PlannedMetric(finish, failing)


def _numbered(rows: DataFrame, names: list[str], side: str) -> DataFrame:
    values = (column(find_field(rows, name).name).alias(f"{side}{number}") for number, name in enumerate(names))
    return rows.select(F.lit(True).alias(side), *values)


def _are_numbers(own: DataFrame, other: DataFrame, name: str) -> bool:
    return all(isinstance(find_field(rows, name).dataType, T.NumericType) for rows in (own, other))


def _pair(own: DataFrame, other: DataFrame, name: str, number: int) -> tuple[Column, Column]:
    """Values of unlike types are compared as text, unless both are numbers."""
    one, two = column(f"a{number}"), column(f"b{number}")
    kinds = {find_field(rows, name).dataType.simpleString() for rows in (own, other)}
    return (one, two) if len(kinds) == 1 or _are_numbers(own, other, name) else (one.cast("string"), two.cast("string"))


def _tolerance(tolerances: Mapping[str, str], name: str, own: DataFrame, other: DataFrame) -> str | None:
    if _are_numbers(own, other, name):
        return tolerances.get(name.lower(), tolerances.get("*"))
    if name.lower() in tolerances:
        raise RunError(f"a tolerance is for '{name}', which does not hold numbers in both steps")
    return None


def _is_alike(one: Column, other: Column, tolerance: str | None) -> Column:
    amount, is_share = amount_of(tolerance or "0")
    if not amount:
        return one.eqNullSafe(other)
    size, distance = F.abs(other.cast("double")), F.abs(one.cast("double") - other.cast("double"))
    allowed = size * (amount + ROUNDING) if is_share else size * ROUNDING + amount
    # NaN and infinity are near nothing, though SQL ranks them.
    return one.eqNullSafe(other) | ((distance <= allowed) & (distance < float("inf"))).eqNullSafe(True)


def changed_share(scan: Scan, config: MetricConfig) -> PlannedMetric:
    """In per cent of the rows that the table had. Of a table that had none, it is 0."""
    counts = {
        kind: scan.count_where(scan.raw(KIND).then(kind, partial(operator.eq, F.lit(kind))))
        for kind in ("insert", "update", "delete")
    }
    result, change = scan.context.rows_of(config.params.reference_step), config.params.change or ""

    def finish() -> Measurement:
        before = result.count() - counts["insert"]() + counts["delete"]()
        share = Measurement.of(100 * counts[change]() / before if before else 0)
        return replace(share, label=f"{counts[change]():,} of {before:,} row(s)")

    return PlannedMetric(finish, lambda: scan.rows.where(column(KIND) == change))
