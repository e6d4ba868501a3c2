"""Dates and times, in UTC: a pipeline that sets another zone runs on Spark."""

import re
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native_sql.coercion import function, plain_cast, taken_as
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, only, refuse, rule, unless
from envelope_engine.runtime.native_types import DATE, INT, STRING, TIMESTAMP

PARTS = {
    **{name: (DATE, f"{name}({{0}})") for name in ("YEAR", "QUARTER", "MONTH", "DAY", "DAYOFYEAR", "DAYOFWEEK")},
    **{name: (TIMESTAMP, f"{name}({{0}})") for name in ("HOUR", "MINUTE", "SECOND")},
    "DAYOFMONTH": (DATE, "day({0})"),
    "WEEKOFYEAR": (DATE, "weekofyear({0})"),
}
EXTRACTED = ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE")
MONTHS = {"YEAR": 12, "MONTH": 1}
SECONDS = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
NUMERIC_PATTERN = re.compile(r"(?:(?:yyyy|MM|dd|HH|mm|ss)(?![yMdHms])[-/:. ]?)+|yyyyMM(?:dd)?")
NEAR = unless("abs(CAST({1} AS BIGINT)) > 99999", "so distant a date", "{1}")


def _moved(day: str, sign: str, days: object) -> str:
    """Sail's `date_add` goes through text."""
    return f"date_from_unix_date(CAST(unix_date({day}) {sign} ({days}) AS INT))"


for name, (kind, sql) in PARTS.items():
    function(name, [kind], INT, sql)
function("TO_DATE DATE", [DATE], DATE, "{0}")
function("TO_TIMESTAMP", [TIMESTAMP], TIMESTAMP, "{0}")
function("LAST_DAY", [DATE], DATE, "last_day({0})")
function("DATEDIFF", [DATE, DATE], INT, "datediff({0}, {1})")
function("DATE_ADD", [DATE, INT], DATE, _moved("{0}", "+", NEAR))
function("DATE_SUB", [DATE, INT], DATE, _moved("{0}", "-", NEAR))
function("ADD_MONTHS", [DATE, INT], DATE, f"add_months({{0}}, {NEAR})")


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
        days = NEAR.format("", taken_as(of(interval), INT, node))
        return Value(_moved(value.sql, sign, days), DATE)
    only(interval, "this", "unit")
    if type(interval.this) is not exp.Literal or type(interval.unit) is not exp.Var:
        refuse(node)
    count = int(sign + interval.name) if re.fullmatch("[0-9]{1,4}", interval.name) else refuse(node)
    unit = interval.unit.name.upper().removesuffix("S")
    if value.type == DATE and unit in MONTHS:
        return Value(f"add_months({value.sql}, {count * MONTHS[unit]})", DATE)
    if value.type == DATE and unit == "DAY":
        return Value(_moved(value.sql, "+", count), DATE)
    if value.type not in (DATE, TIMESTAMP) or unit not in SECONDS:
        refuse(node)
    micros = f"unix_micros({taken_as(value, TIMESTAMP, node)}) + {count * SECONDS[unit] * 10**6}L"
    return Value(f"timestamp_micros({micros})", TIMESTAMP)


def _unit(of: Expressions, given: Any, allowed: tuple[str, ...]) -> str:
    unit = (of.typed(given, STRING).literal or "").lower()
    return unit if unit in allowed else refuse(given.parent)


def _first_day(day: str, unit: str) -> str:
    """Sail's own functions count in nanoseconds, which span only the years 1678 to 2261."""
    if unit == "week":
        return _moved(day, "-", f"(dayofweek({day}) + 5) % 7")
    if unit == "year":
        return _moved(day, "-", f"dayofyear({day}) - 1")
    first = _moved(day, "-", f"day({day}) - 1")
    return first if unit == "month" else f"add_months({first}, CAST(-((month({day}) - 1) % 3) AS INT))"


@rule("TRUNC", forms=["TRUNC({0}, '{YEAR|quarter|month|week}')"])
def _truncate_date(of: Expressions, node: Any) -> Value:
    value, unit = arguments(node, 2)
    return Value(_first_day(taken_as(of(value), DATE, node), _unit(of, unit, UNITS[:4])), DATE)


@rule("DATE_TRUNC", forms=[f"DATE_TRUNC('{{{'|'.join(UNITS)}}}', {{0}})"])
def _truncate_time(of: Expressions, node: Any) -> Value:
    given, value = arguments(node, 2)
    unit, time = _unit(of, given, UNITS), taken_as(of(value), TIMESTAMP, node)
    if unit in UNITS[:4]:
        return plain_cast(_first_day(f"CAST({time} AS DATE)", unit), TIMESTAMP)
    micros, length = f"unix_micros({time})", f"{SECONDS[unit.upper()] * 10**6}L"
    return Value(f"timestamp_micros({micros} - ({micros} % {length} + {length}) % {length})", TIMESTAMP)


@rule("DATE_FORMAT", forms=["DATE_FORMAT({0}, '{yyyy|yyyy-MM|yyyyMMdd|dd/MM/yyyy|yyyy-MM-dd HH:mm:ss|HH.mm}')"])
def _format(of: Expressions, node: Any) -> Value:
    value, given = arguments(node, 2)
    time, pattern = taken_as(of(value), TIMESTAMP, node), of.typed(given, STRING).literal
    if not NUMERIC_PATTERN.fullmatch(pattern or ""):
        refuse(node)
    formatted = f"date_format({time}, '{pattern}')"
    return Value(unless(f"year({time}) NOT BETWEEN 1 AND 9999", "so distant a date", formatted), STRING)
