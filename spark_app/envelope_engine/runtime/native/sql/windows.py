"""Window functions. Where rows tie and their order would show, only Spark knows which comes first."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import AGGREGATES, Over, aggregate
from envelope_engine.runtime.native.sql.coercion import as_key, sort_direction
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    name_of,
    only,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.types import INT, NULL

# Stands for OVER in a component's window. Components order rows by keys, and report ties in their own words.
OVER_KEYS = "OVER KEYS"
RANKS = ("ROW_NUMBER", "RANK", "DENSE_RANK")
ORDER = "ORDER BY {1}{| DESC| NULLS LAST| DESC NULLS FIRST}{|, id|, id}"
FRAME = "ROWS BETWEEN {UNBOUNDED PRECEDING|2 PRECEDING|CURRENT ROW} AND {CURRENT ROW|1 FOLLOWING|UNBOUNDED FOLLOWING}"
ANY_AGGREGATE = "{COUNT|SUM|AVG|MIN|MAX}({0})"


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
    if not of.may_window or node.args.get("over") not in ("OVER", OVER_KEYS):
        refuse(node)
    of, name, frame = of.without_windows(), name_of(node.this), node.args.get("spec")
    rows = _partition_and_order(of, node)
    if name in AGGREGATES and not frame:
        return aggregate(of, node.this, _over(rows))
    if not node.args.get("order") or (frame and name not in AGGREGATES):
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
        within = f"{rows} ROWS BETWEEN {_bound(frame, 'start', 'PRECEDING')} AND {_bound(frame, 'end', 'FOLLOWING')}"
        value = aggregate(of, node.this, _over(within))
    else:
        refuse(node)
    if node.args["over"] == OVER_KEYS:
        return value
    # Each of the rows that tie fails, since a filter may leave only one of them to be computed.
    ties = f"count(*) OVER ({rows} RANGE BETWEEN CURRENT ROW AND CURRENT ROW) > 1"
    return Value(unless(ties, "a window whose order has ties", value.sql, value.type), value.type)


def _over(rows: str) -> Over:
    return lambda function, argument, depends_on_order=False: f"{function}({argument}) OVER ({rows})"


def _partition_and_order(of: Expressions, node: exp.Window) -> str:
    def key(given: Any) -> str:
        return as_key(of(given), node).sql if given.find(exp.Column, exp.Star) else refuse(node)

    keys = ", ".join(map(key, node.args.get("partition_by") or []))
    rows = f"PARTITION BY {keys}" if keys else ""
    if order := node.args.get("order"):
        only(order, "expressions")
        rows += f" ORDER BY {', '.join(f'{key(each.this)} {sort_direction(each)}' for each in order.expressions)}"
    return rows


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
