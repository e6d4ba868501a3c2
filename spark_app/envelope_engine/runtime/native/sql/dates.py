"""Dates and times, in UTC: a pipeline that sets another zone runs on Spark."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import function, taken_as
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    plain_cast,
    refuse,
    reordered,
    rule,
    unless,
)
from envelope_engine.runtime.native.types import DATE, DOUBLE, INT, LONG, STRING, TIMES, TIMESTAMP, TIMESTAMP_NTZ

PARTS = {
    **{name: (DATE, f"{name}({{0}})") for name in ("YEAR", "QUARTER", "MONTH", "DAY", "DAYOFMONTH", "DAYOFYEAR")},
    **{name: (TIMESTAMP, f"{name}({{0}})") for name in ("HOUR", "MINUTE", "SECOND")},
    "DAYOFWEEK": (DATE, "dayofweek({0}) + 1"),
    "WEEKDAY": (DATE, "isodow({0}) - 1"),
    "WEEKOFYEAR": (DATE, "weekofyear({0})"),
}
EXTRACTED = {name: name for name in ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE", "DAYOFWEEK")}
EXTRACTED |= {"WEEK": "WEEKOFYEAR", "DOW": "DAYOFWEEK", "DOY": "DAYOFYEAR"}
MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
SECONDS = {"WEEK": 604_800, "DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
TIME_UNITS = {"MICROSECOND": 1, "MILLISECOND": 1000} | {unit: seconds * 10**6 for unit, seconds in SECONDS.items()}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

for name, (kind, sql) in PARTS.items():
    function(name, [kind], INT, sql)
function("LAST_DAY", [DATE], DATE, "last_day({0})")
function("DATE_SUB", [DATE, INT], DATE, "subtract({0}, {1})")
function("ADD_MONTHS", [DATE, INT], DATE, "add({0}, to_months({1}))")
function("MAKE_DATE", [INT] * 3, DATE, "make_date({0}, {1}, {2})", "MAKE_DATE(2024, k, {1|29})")
_is_a_time = "{3} BETWEEN 0 AND 23 AND {4} BETWEEN 0 AND 59 AND {5} BETWEEN 0 AND 59 AND {0} BETWEEN 1 AND 9999"
function(
    "MAKE_TIMESTAMP",
    [INT] * 6,
    TIMESTAMP,
    unless(f"NOT ({_is_a_time})", "so unusual a time", "make_timestamp({0}, {1}, {2}, {3}, {4}, {5})", TIMESTAMP),
    "MAKE_TIMESTAMP(2024, {k|2}, {1|29}, {0|k|23}, {0|59}, {k|0|59})",
)
function("DAYNAME", [DATE], STRING, "dayname({0})[:3]")
function("MONTHNAME", [DATE], STRING, "monthname({0})[:3]")
_months = "((year({0}) - year({1})) * 12 + month({0}) - month({1}))"
_seconds = " - ".join(f"(day({n}) * 86400 + hour({n}) * 3600 + minute({n}) * 60 + second({n}))" for n in ("{0}", "{1}"))
_is_whole = "day({0}) = day({1}) OR (day({0}) = day(last_day({0})) AND day({1}) = day(last_day({1})))"
_rounded = f"floor(({_months} + CAST({_seconds} AS DOUBLE) / 2678400) * 1e8 + 0.5e0) / 1e8"
function("MONTHS_BETWEEN", [TIMESTAMP] * 2, DOUBLE, f"CASE WHEN {_is_whole} THEN {_months} ELSE {_rounded} END")


@rule(
    exp.Extract,
    "DATE_PART",
    forms=[f"EXTRACT({{{'|'.join(EXTRACTED)}}} FROM {{0}})", f"DATE_PART('{{{'|'.join(EXTRACTED)}}}', {{0}})"],
)
def _extract(of: Expressions, node: Any) -> Value:
    part, given = arguments(node, 2) if name_of(node) else (node.this, node.expression)
    name = (of.text(part) if name_of(node) else part.name if type(part) is exp.Var else "").upper()
    kind, sql = PARTS[EXTRACTED.get(name) or refuse(node)]
    return plain_cast(sql.format(taken_as(of.typed(given, *TIMES), kind, node)), INT)


@rule("NEXT_DAY", forms=["NEXT_DAY({0}, '{Mon|SUNDAY|we}')"])
def _next_day(of: Expressions, node: Any) -> Value:
    given, named = arguments(node, 2)
    name = of.text(named).lower()
    wanted = next((n for n, day in enumerate(WEEKDAYS, 1) if name in (day, day[:2], day[:3])), None) or refuse(node)
    later = f"add({{0}}, CAST(({wanted + 6} - isodow({{0}})) % 7 + 1 AS INT))"
    return Value(let(later.format, taken_as(of(given), DATE, node)), DATE)


def _unit_of(node: Any) -> str:
    """The bare word that stands first in TIMESTAMPADD and its like."""
    word = node.expressions[0]
    unit = word.name.upper() if type(word) is exp.Column and not (word.table or word.this.quoted) else ""
    return unit if unit in (*TIME_UNITS, *MONTHS) else refuse(node)


@rule(
    "DATE_ADD",
    "DATEADD",
    "TIMESTAMPADD",
    forms=[
        "{DATE_ADD|DATEADD}({0}, {1})",
        "{name}({YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|SECOND}, {1|-13|400}, {0})",
        "{name}({MONTH|HOUR}, {1} % 500, {0})",
    ],
)
def _added(of: Expressions, node: Any) -> Value:
    *_, one, other = arguments(node, 3 if name_of(node) == "TIMESTAMPADD" else 2, 3)
    if len(node.expressions) == 2:
        return Value(f"add({taken_as(of(one), DATE, node)}, {taken_as(of(other), INT, node)})", DATE)
    count, moment, unit = taken_as(of(one), LONG, node), of(other), _unit_of(node)
    step = (
        f"to_months(CAST({{0}} * {MONTHS[unit]} AS INT))"
        if unit in MONTHS
        else f"to_microseconds({{0}} * {TIME_UNITS[unit]})"
    )
    return Value(
        reordered(f"add({{1}}, {step})", count, taken_as(moment, TIMESTAMP, node)),
        TIMESTAMP_NTZ if moment.type == TIMESTAMP_NTZ else TIMESTAMP,
    )


@rule(
    "DATEDIFF",
    "DATE_DIFF",
    "TIMESTAMPDIFF",
    forms=["{DATEDIFF|DATE_DIFF}({0}, {1})", "{name}({YEAR|QUARTER|MONTH|WEEK|DAY|HOUR|SECOND}, {0}, {1})"],
)
def _between(of: Expressions, node: Any) -> Value:
    *_, one, other = arguments(node, 3 if name_of(node) == "TIMESTAMPDIFF" else 2, 3)
    if len(node.expressions) == 2:
        return plain_cast(" - ".join(taken_as(of(each), DATE, node) for each in (one, other)), INT)
    unit, (start, end) = _unit_of(node), (taken_as(of(each), TIMESTAMP, node) for each in (one, other))
    if unit in TIME_UNITS:
        return plain_cast(reordered(f"(epoch_us({{1}}) - epoch_us({{0}})) // {TIME_UNITS[unit]}", start, end), LONG)

    def months(first: str, last: str) -> str:
        """As Java counts them: a last day counts only once its time has come."""
        days, times = ([f"CAST({each} AS {kind})" for each in (first, last)] for kind in ("DATE", "TIME"))
        is_short = [f"{days[1]} {one} {days[0]} AND {times[1]} {other} {times[0]}" for one, other in ("><", "<>")]
        day = f"({days[1]} + CASE WHEN {is_short[0]} THEN -1 WHEN {is_short[1]} THEN 1 ELSE 0 END)"
        packed = [f"((year({each}) * 12 + month({each})) * 32 + day({each}))" for each in (day, first)]
        return f"({packed[0]} - {packed[1]}) // {32 * MONTHS[unit]}"

    return plain_cast(let(months, start, end), LONG)


def _unit(of: Expressions, given: Any, allowed: tuple[str, ...]) -> str:
    unit = of.text(given).lower()
    unit = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}.get(unit, unit)
    return unit if unit in allowed else refuse(given.parent)


@rule("TRUNC", forms=["TRUNC({0}, '{YEAR|quarter|month|week|MM|yyyy}')"])
def _truncate_date(of: Expressions, node: Any) -> Value:
    value, unit = arguments(node, 2)
    return plain_cast(f"date_trunc('{_unit(of, unit, UNITS[:4])}', {taken_as(of(value), DATE, node)})", DATE)


@rule("DATE_TRUNC", forms=[f"DATE_TRUNC('{{{'|'.join(UNITS)}}}', {{0}})"])
def _truncate_time(of: Expressions, node: Any) -> Value:
    given, value = arguments(node, 2)
    return plain_cast(f"date_trunc('{_unit(of, given, UNITS)}', {taken_as(of(value), TIMESTAMP, node)})", TIMESTAMP)
