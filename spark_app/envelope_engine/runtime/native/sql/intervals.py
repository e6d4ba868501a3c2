"""Times plus intervals, and sequences by a step. An interval is never a value of its own."""

from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.arrays import of_known
from envelope_engine.runtime.native.sql.coercion import taken_as, unify_strictly
from envelope_engine.runtime.native.sql.dates import MONTHS, TIME_UNITS
from envelope_engine.runtime.native.sql.durations import interval_literal
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    name_of,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.types import DATE, INT, LONG, TIMES, TIMESTAMP

MAX_SEQUENCE = 10_000_000
# The units of each one's arguments. Seconds are left out, since they are a decimal.
MAKERS = {
    "MAKE_INTERVAL": ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE"),
    "MAKE_DT_INTERVAL": ("DAY", "HOUR", "MINUTE"),
}
DAYS = {"WEEK": 7, "DAY": 1}


def is_interval(node: Any) -> bool:
    node = node.unnest() if type(node) is exp.Paren else node
    sides = (node.this, node.expression) if type(node) is exp.Mul else (node,)
    return name_of(node) in MAKERS or any(type(each) is exp.Interval for each in sides)


def _counts(of: Expressions, interval: Any) -> tuple[dict[str, str], bool]:
    """How many of each unit, as BIGINT, and whether a date plus it is a date."""
    if units := MAKERS.get(name_of(interval) or ""):
        given = (plain_cast(taken_as(of(each), INT, interval), LONG).sql for each in arguments(interval, 1, len(units)))
        return dict(zip(units, given, strict=False)), units[0] == "YEAR"
    if type(interval) is not exp.Mul:
        unit, count = interval_literal(interval)
        return {unit: plain_cast(str(count), LONG).sql}, unit in (*MONTHS, *DAYS)
    written, factor = sorted((interval.this, interval.expression), key=lambda each: type(each) is not exp.Interval)
    unit, count = interval_literal(written)
    return {unit: f"multiply({taken_as(of(factor), LONG, interval)}, {count})"}, unit in MONTHS


def shifted(of: Expressions, value: Value, sign: str, node: Any) -> Value:
    """A date plus days, or a date or a time plus an interval."""
    if not is_interval(node.expression):
        move = "add" if sign == "+" else "subtract"
        return Value(f"{move}({value.sql}, {taken_as(of(node.expression), INT, node)})", DATE)
    counts, keeps_dates = _counts(of, node.expression.unnest())
    is_a_date = value.type == DATE and keeps_dates
    if value.type not in TIMES or (is_a_date and counts.keys() - {*MONTHS, *DAYS}):
        refuse(node)

    def total(sizes: dict[str, int]) -> str:
        return " ".join(f"{sign} {counts[unit]} * {size}" for unit, size in sizes.items() if unit in counts)

    sql = value.sql if is_a_date else taken_as(value, TIMESTAMP, node)
    if months := total(MONTHS):
        sql = plain_cast(f"add({sql}, to_months(CAST(0 {months} AS INT)))", DATE if is_a_date else TIMESTAMP).sql
    if rest := total(DAYS if is_a_date else TIME_UNITS):
        sql = f"add({sql}, CAST(0 {rest} AS INT))" if is_a_date else f"add({sql}, to_microseconds(0 {rest}))"
    return Value(sql, TIMESTAMP if value.type == DATE and not is_a_date else value.type)


@rule(
    "SEQUENCE",
    forms=[
        "SEQUENCE({1|3}, {0} % 9{|, 1|, 4})",
        "SEQUENCE(DATE '2024-02-27', DATE '{2024-03-02|2024-02-25}')",
        "SEQUENCE({0}, {0} + INTERVAL {0|1|90|400} DAYS, INTERVAL {1 DAY|2 WEEKS|1 MONTH|3 MONTHS|1 YEAR|36 HOURS})",
    ],
)
def _sequence(of: Expressions, node: Any) -> Value:
    """With no step, by ones or by days, upward or downward. With one, only upward."""
    first, last, *step = arguments(node, 2, 3)
    start, stop = unify_strictly([of(first), of(last)], node)
    kind = T.ArrayType(start.type if start.type in (INT, LONG, *(TIMES if step else [DATE])) else refuse(node))
    if step:
        count, element = _steps(of, step[0], start.type)
        listed = f"list_filter(list_transform(range({count} + 1), lambda e: {element}), lambda e: e <= {{1}})"
        is_unproven = f"{{1}} < {{0}} OR {count} > {MAX_SEQUENCE}"
    else:
        steps = "generate_series(0, {1} - {0}, CASE WHEN {1} < {0} THEN -1 ELSE 1 END)"
        listed = f"list_transform({steps}, lambda e: {{0}} + CAST(e AS INT))"
        is_unproven = f"abs({{1}} - {{0}}) > {MAX_SEQUENCE}"
    return Value(of_known(unless(is_unproven, "such a sequence", listed, kind), start, stop), kind)


def _steps(of: Expressions, step: Any, kind: T.DataType) -> tuple[str, str]:
    """How many may lie between {0} and {1}, and the element `e`."""
    unit, size = interval_literal(step) if kind in TIMES else ("DAY", of.constant(step, 1, 2**31 - 1))
    if size < 1 or (kind == DATE and unit not in (*MONTHS, *DAYS)):
        refuse(step.parent)
    if unit in MONTHS:
        months = size * MONTHS[unit]
        later = plain_cast(f"add({{0}}, to_months(CAST(e * {months} AS INT)))", kind).sql
        return f"((year({{1}}) - year({{0}})) * 12 + month({{1}}) - month({{0}})) // {months}", later
    if kind in (INT, LONG, DATE):
        size *= DAYS[unit]
        return f"({{1}} - {{0}}) // {size}", f"{{0}} + CAST(e * {size} AS INT)"
    micros = size * TIME_UNITS[unit]
    return f"(epoch_us({{1}}) - epoch_us({{0}})) // {micros}", f"add({{0}}, to_microseconds(e * {micros}))"
