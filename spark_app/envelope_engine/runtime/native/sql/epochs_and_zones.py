"""The clock, times as numbers, and time zones."""

import re
import time
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.casts import cast, floored, timestamp_at
from envelope_engine.runtime.native.sql.coercion import function, taken_as
from envelope_engine.runtime.native.sql.rules import (
    READS_THE_CLOCK,
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.types import DATE, INT, INTEGERS, LONG, TIMES, TIMESTAMP, TIMESTAMP_NTZ

MICROS_IN = {"SECONDS": 10**6, "MILLIS": 1000, "MICROS": 1}
CLOCKS = {"CURRENT_DATE": DATE, "CURDATE": DATE, "CURRENT_TIMESTAMP": TIMESTAMP, "NOW": TIMESTAMP}
ZONES = "'{UTC|Europe/Rome|America/New_York|Asia/Kolkata|Australia/Lord_Howe|+05:30|-08:00}'"

function("DATE_FROM_UNIX_DATE", [INT], DATE, "add(DATE '1970-01-01', {0})")


def now(node: Any) -> Value:
    """One instant for the whole query."""
    micros = node.root().meta.setdefault("now", time.time_ns() // 1000)
    return Value(f"make_timestamp({micros} {READS_THE_CLOCK})", TIMESTAMP)


@rule(*CLOCKS, forms=["({name}() > DATE '2026-01-01')"])
def _clock(of: Expressions, node: Any) -> Value:
    return refuse(node) if node.expressions else cast(now(node), CLOCKS[name_of(node) or ""], node)


@rule(exp.CurrentDate, exp.CurrentTimestamp, parts="", forms=["({CURRENT_DATE|CURRENT_TIMESTAMP} > DATE '2026-01-01')"])
def _clock_or_column(of: Expressions, node: Any) -> Value:
    name = "CURRENT_DATE" if type(node) is exp.CurrentDate else "CURRENT_TIMESTAMP"
    is_a_column = False
    with suppress(NeedsSpark):
        is_a_column = bool((of.groups.of_rows if of.groups else of).resolve(exp.column(name)))
    return refuse(node) if is_a_column else cast(now(node), CLOCKS[name], node)


@rule(*(f"UNIX_{unit}" for unit in MICROS_IN), forms=["{name}({0})"])
def _since_the_epoch(of: Expressions, node: Any) -> Value:
    micros, unit = f"epoch_us({of.typed(*arguments(node, 1), TIMESTAMP).sql})", MICROS_IN[node.name[5:].upper()]
    return Value(micros if unit == 1 else floored(micros, unit), LONG)


@rule(*(f"TIMESTAMP_{unit}" for unit in MICROS_IN), forms=["{name}({0})"])
def _from_the_epoch(of: Expressions, node: Any) -> Value:
    number = cast(of.typed(*arguments(node, 1), *INTEGERS), LONG, node).sql
    return Value(timestamp_at(f"multiply({number}, {MICROS_IN[node.name[10:].upper()]})"), TIMESTAMP)


@rule("UNIX_DATE", forms=["UNIX_DATE({0})"])
def _days(of: Expressions, node: Any) -> Value:
    return plain_cast(f"{of.typed(*arguments(node, 1), DATE).sql} - DATE '1970-01-01'", INT)


@rule("FROM_UTC_TIMESTAMP", "TO_UTC_TIMESTAMP", forms=[f"{{name}}({{0}}, {ZONES})"])
def _zoned(of: Expressions, node: Any) -> Value:
    given, named = arguments(node, 2)
    return _moved(taken_as(of(given), TIMESTAMP, node), of.text(named), name_of(node) == "FROM_UTC_TIMESTAMP", node)


@rule("CONVERT_TIMEZONE", forms=[f"CONVERT_TIMEZONE({ZONES}, {{0}})", f"CONVERT_TIMEZONE({ZONES}, {ZONES}, {{0}})"])
def _converted(of: Expressions, node: Any) -> Value:
    *named, given = arguments(node, 2, 3)
    *_, source, target = "UTC", *map(of.text, named)
    in_utc = _moved(taken_as(of.typed(given, *TIMES), TIMESTAMP, node), source, False, node)
    return Value(_moved(in_utc.sql, target, True, node).sql, TIMESTAMP_NTZ)


def _moved(moment: str, zone: str, is_from_utc: bool, node: Any) -> Value:
    if fixed := re.fullmatch(r"UTC|GMT|Z|([+-])(0[0-9]|1[0-7]):([0-5][0-9])", zone):
        minutes = int(f"{fixed[1]}{int(fixed[2]) * 60 + int(fixed[3])}") if fixed[1] else 0
        return Value(f"add({moment}, to_minutes({minutes if is_from_utc else -minutes}))", TIMESTAMP)
    if not _is_a_region(zone):
        refuse(node)

    def offset_at(micros: str) -> str:
        return f"(epoch_us(timezone('{zone}', make_timestamptz({micros}))) - ({micros}))"

    def in_utc(local: str, before: str, after: str) -> str:
        """In a gap and in an overlap, Java takes the offset from before the change."""
        has_changed = f"{offset_at(f'{local} - {before}')} <> {before} AND {offset_at(f'{local} - {after}')} = {after}"
        return f"{local} - CASE WHEN {before} = {after} THEN {before} WHEN {has_changed} THEN {after} ELSE {before} END"

    def shifted(each: str) -> str:
        micros, day = f"epoch_us({each})", 86_400 * 10**6
        around = (offset_at(f"{micros} - {day}"), offset_at(f"{micros} + {day}"))
        moved = f"{micros} + {offset_at(micros)}" if is_from_utc else let(in_utc, micros, *around)
        # Zone databases disagree on the years before 1970. A far future is how tables say "no end".
        return unless(
            f"year({each}) NOT BETWEEN 1971 AND 9999", "so early a time's zone", f"make_timestamp({moved})", TIMESTAMP
        )

    return Value(let(shifted, moment), TIMESTAMP)


def _is_a_region(zone: str) -> bool:
    with suppress(ZoneInfoNotFoundError, OSError):
        return bool(re.fullmatch(r"[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+", zone) and ZoneInfo(zone))
    return False
