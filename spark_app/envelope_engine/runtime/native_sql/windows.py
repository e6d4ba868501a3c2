"""Window functions. Where rows tie and their order would show, only Spark knows which comes first."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native_sql.aggregates import AGGREGATES, Over, aggregate
from envelope_engine.runtime.native_sql.coercion import NULL, plain_cast, sort_direction, sortable
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, name_of, only, refuse, rule, unless
from envelope_engine.runtime.native_types import INT

RANKS = ("ROW_NUMBER", "RANK", "DENSE_RANK")
ORDER = "ORDER BY {1}{| DESC| NULLS LAST| DESC NULLS FIRST}{|, id|, id}"
FRAME = "ROWS BETWEEN {UNBOUNDED PRECEDING|2 PRECEDING|CURRENT ROW} AND {CURRENT ROW|1 FOLLOWING|UNBOUNDED FOLLOWING}"
ANY_AGGREGATE = "{COUNT|SUM|AVG|MIN|MAX}({0})"


def _direction(ordered: exp.Ordered) -> str:
    only(ordered, "this", "desc", "nulls_first")
    return sort_direction(bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first")))


@rule(
    exp.Window,
    parts="this partition_by order spec over",
    forms=[
        f"{{{'|'.join(RANKS)}}}() OVER (PARTITION BY {{0}} {ORDER})",
        f"{{LAG|LEAD}}({{0}}{{|, 2}}) OVER ({{|PARTITION BY k }}{ORDER})",
        f"{ANY_AGGREGATE} OVER ({{|PARTITION BY k}})",
        f"{ANY_AGGREGATE} OVER ({{|PARTITION BY k }}{ORDER})",
        f"{ANY_AGGREGATE} OVER ({{|PARTITION BY k }}{ORDER} {FRAME})",
    ],
)
def _window(of: Expressions, node: exp.Window) -> Value:
    if not of.may_window or node.args.get("over") != "OVER":
        refuse(node)
    of.windows, within = True, Expressions(of.resolve, may_aggregate=of.may_aggregate)
    value = _windowed(within, node)
    of.aggregates |= within.aggregates
    return value


def _windowed(of: Expressions, node: exp.Window) -> Value:
    def key(given: Any) -> str:
        return sortable(of(given)) if given.find(exp.Column, exp.Star) else refuse(node)

    name, frame, order = name_of(node.this), node.args.get("spec"), node.args.get("order")
    keys = ", ".join(map(key, node.args.get("partition_by") or []))
    rows = f"PARTITION BY {keys}" if keys else ""
    if order:
        only(order, "expressions")
        rows += f" ORDER BY {', '.join(f'{key(each.this)} {_direction(each)}' for each in order.expressions)}"
    if name in AGGREGATES and not frame:
        peers = "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW" if order else ""
        return aggregate(of, node.this, Over(f" OVER ({rows} {peers})"))
    if not order or (frame and name not in AGGREGATES):
        refuse(node)
    if name in RANKS and not node.this.expressions:
        value = plain_cast(f"{name}() OVER ({rows})", INT)
        if name != "ROW_NUMBER":
            return value
    elif name in ("LAG", "LEAD"):
        given, *offset = arguments(node.this, 1, 2)
        moved, steps = of(given), of.constant(offset[0], 1, 10_000) if offset else 1
        value = refuse(node) if moved.type == NULL else Value(f"{name}({moved.sql}, {steps}) OVER ({rows})", moved.type)
    elif name in AGGREGATES:
        start, end = _bound(frame, "start", "PRECEDING"), _bound(frame, "end", "FOLLOWING")
        value = aggregate(of, node.this, Over(f" OVER ({rows} ROWS BETWEEN {start} AND {end})", start[0] != "U"))
    else:
        refuse(node)

    ties = f"row_number() OVER ({rows}) <> rank() OVER ({rows})"
    return Value(unless(ties, "a window whose order has ties", value.sql), value.type)


def _bound(frame: Any, which: str, side: str) -> str:
    only(frame, "kind", "start", "start_side", "end", "end_side")
    value, given_side = frame.args.get(which), str(frame.args.get(f"{which}_side")).upper()
    text = value.name if type(value) is exp.Literal and value.is_int else str(value).upper()
    if frame.args["kind"].upper() != "ROWS":
        refuse(frame.parent)
    if text == "CURRENT ROW":
        return text
    is_known = given_side == side and (text == "UNBOUNDED" or (text.isdigit() and len(text) < 6))
    return f"{text} {side}" if is_known else refuse(frame.parent)
