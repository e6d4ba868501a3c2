"""Interval literals, and one time minus another where that is compared with one or cast to a number."""

import re
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.dates import SECONDS, TIME_UNITS
from envelope_engine.runtime.native.sql.rules import Expressions, Value, only, plain_cast, refuse
from envelope_engine.runtime.native.types import DATE, LONG, TIMES


def interval_literal(interval: Any) -> tuple[str, int]:
    """Its unit, and how many of them."""
    only(interval if type(interval) is exp.Interval else refuse(interval), "this", "unit")
    is_plain = type(interval.this) is exp.Literal and type(interval.unit) is exp.Var
    unit = interval.unit.name.upper().removesuffix("S") if is_plain else ""
    is_known = unit in ("YEAR", "MONTH", *SECONDS) and re.fullmatch("-?[0-9]{1,6}", interval.name)
    return (unit, int(interval.name)) if is_known else refuse(interval.parent)


def micros_of(interval: Any) -> Value:
    unit, count = interval_literal(interval)
    return plain_cast(str(count * (TIME_UNITS.get(unit) or refuse(interval.parent))), LONG)


def elapsed(of: Expressions, node: Any) -> tuple[str, str] | None:
    """If the node is one time minus another: its microseconds, and the least unit of Spark's interval."""
    node = node.unnest()
    # Any other difference is rewritten once more, which nesting would multiply.
    if type(node) is not exp.Sub or any(
        each.find(exp.Sub, exp.Interval, exp.Query) for each in node.iter_expressions()
    ):
        return None
    if (later := of(node.this)).type not in TIMES or (earlier := of(node.expression)).type != later.type:
        return None
    return f"subtract(epoch_us({later.sql}), epoch_us({earlier.sql}))", "DAY" if later.type == DATE else "SECOND"
