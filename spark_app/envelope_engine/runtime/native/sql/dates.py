"""Dates and times, in UTC: a pipeline that sets another zone runs on Spark."""

import re
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import function, taken_as
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    only,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.types import DATE, INT, LONG, STRING, TIMESTAMP

PARTS = {
    **{name: (DATE, f"{name}({{0}})") for name in ("YEAR", "QUARTER", "MONTH", "DAY", "DAYOFMONTH", "DAYOFYEAR")},
    **{name: (TIMESTAMP, f"{name}({{0}})") for name in ("HOUR", "MINUTE", "SECOND")},
    "DAYOFWEEK": (DATE, "dayofweek({0}) + 1"),
    "WEEKOFYEAR": (DATE, "weekofyear({0})"),
}
EXTRACTED = ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE")
MONTHS = {"YEAR": 12, "MONTH": 1}
SECONDS = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
NUMERIC_PATTERN = re.compile(r"(?:(?:yyyy|MM|dd|HH|mm|ss)(?![yMdHms])[-/:. ]?)+|yyyyMM(?:dd)?")
PATTERN_LETTERS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
# Beyond about 290,000 years, DuckDB's times end, and it reads the very last value as infinity.
FARTHEST_MICROS = 9 * 10**18


def within_range(micros: str) -> str:
    """The timestamp, from a BIGINT."""
    is_far = f"{{0}} NOT BETWEEN -{FARTHEST_MICROS} AND {FARTHEST_MICROS}"
    return unless(is_far, "so distant a time", "make_timestamp({0})", TIMESTAMP).format(micros)


for name, (kind, sql) in PARTS.items():
    function(name, [kind], INT, sql)
function("TO_DATE DATE", [DATE], DATE, "{0}")
function("TO_TIMESTAMP", [TIMESTAMP], TIMESTAMP, "{0}")
function("LAST_DAY", [DATE], DATE, "last_day({0})")
function("DATEDIFF", [DATE, DATE], INT, "{0} - {1}")
function("DATE_ADD", [DATE, INT], DATE, "add({0}, {1})")
function("DATE_SUB", [DATE, INT], DATE, "subtract({0}, {1})")
function("ADD_MONTHS", [DATE, INT], DATE, "add({0}, to_months({1}))")
function("TIMESTAMP_MICROS", [LONG], TIMESTAMP, within_range("{0}"))


@rule("UNIX_MICROS", forms=["UNIX_MICROS({0})"])
def _microseconds(of: Expressions, node: Any) -> Value:
    return Value(f"epoch_us({of.typed(*arguments(node, 1), TIMESTAMP).sql})", LONG)


@rule(exp.Extract, forms=[f"EXTRACT({{{'|'.join(EXTRACTED)}}} FROM {{0}})"])
def _extract(of: Expressions, node: exp.Extract) -> Value:
    if type(node.this) is not exp.Var or node.name.upper() not in EXTRACTED:
        refuse(node)
    kind, sql = PARTS[node.name.upper()]
    return plain_cast(sql.format(taken_as(of.typed(node.expression, DATE, TIMESTAMP), kind, node)), INT)


def shifted(of: Expressions, value: Value, sign: str, node: Any) -> Value:
    """A date plus days, or a date or a time plus an interval."""
    interval = node.expression
    if type(interval) is not exp.Interval:
        move = "add" if sign == "+" else "subtract"
        return Value(f"{move}({value.sql}, {taken_as(of(interval), INT, node)})", DATE)
    only(interval, "this", "unit")
    if type(interval.this) is not exp.Literal or type(interval.unit) is not exp.Var:
        refuse(node)
    count = int(sign + interval.name) if re.fullmatch("[0-9]{1,4}", interval.name) else refuse(node)
    unit = interval.unit.name.upper().removesuffix("S")
    if value.type == DATE and unit in MONTHS:
        return plain_cast(f"add({value.sql}, to_months({count * MONTHS[unit]}))", DATE)
    if value.type == DATE and unit == "DAY":
        return Value(f"add({value.sql}, {count})", DATE)
    if value.type not in (DATE, TIMESTAMP) or unit not in SECONDS:
        refuse(node)
    return Value(
        f"add({taken_as(value, TIMESTAMP, node)}, to_microseconds({count * SECONDS[unit] * 10**6}))", TIMESTAMP
    )


def _unit(of: Expressions, given: Any, allowed: tuple[str, ...]) -> str:
    unit = (of.typed(given, STRING).literal or "").lower()
    return unit if unit in allowed else refuse(given.parent)


@rule("TRUNC", forms=["TRUNC({0}, '{YEAR|quarter|month|week}')"])
def _truncate_date(of: Expressions, node: Any) -> Value:
    value, unit = arguments(node, 2)
    return plain_cast(f"date_trunc('{_unit(of, unit, UNITS[:4])}', {taken_as(of(value), DATE, node)})", DATE)


@rule("DATE_TRUNC", forms=[f"DATE_TRUNC('{{{'|'.join(UNITS)}}}', {{0}})"])
def _truncate_time(of: Expressions, node: Any) -> Value:
    given, value = arguments(node, 2)
    return plain_cast(f"date_trunc('{_unit(of, given, UNITS)}', {taken_as(of(value), TIMESTAMP, node)})", TIMESTAMP)


@rule("DATE_FORMAT", forms=["DATE_FORMAT({0}, '{yyyy|yyyy-MM|yyyyMMdd|dd/MM/yyyy|yyyy-MM-dd HH:mm:ss|HH.mm}')"])
def _format(of: Expressions, node: Any) -> Value:
    value, given = arguments(node, 2)
    time, pattern = taken_as(of(value), TIMESTAMP, node), of.typed(given, STRING).literal
    if not NUMERIC_PATTERN.fullmatch(pattern or ""):
        refuse(node)
    spelled = re.sub("|".join(PATTERN_LETTERS), lambda letters: PATTERN_LETTERS[letters[0]], pattern or "")
    formatted = unless("year({0}) NOT BETWEEN 1 AND 9999", "so distant a date", f"strftime({{0}}, '{spelled}')", STRING)
    return Value(let(formatted.format, time), STRING)
