"""Window functions. Where different rows tie and their order would show, only Spark knows which comes first."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import AGGREGATES, Over, aggregate
from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.coercion import as_key, as_sort_key, sort_direction, sortable, unify_strictly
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
from envelope_engine.runtime.native.sql.statistics import PICKERS, ignores_nulls
from envelope_engine.runtime.native.types import DATE, DOUBLE, INT, LONG, NULL, TIMESTAMP, TIMESTAMP_NTZ

# Stands for OVER in a component's window. Components order rows by keys, and report ties in their own words.
OVER_KEYS = "OVER KEYS"
RANKS = {"ROW_NUMBER": INT, "RANK": INT, "DENSE_RANK": INT, "PERCENT_RANK": DOUBLE, "CUME_DIST": DOUBLE}
POSITIONAL = (*RANKS, "NTILE", "LAG", "LEAD", "NTH_VALUE")
MAX_OFFSET = 10**9
ORDER = "ORDER BY {1}{| DESC| NULLS LAST| DESC NULLS FIRST}{|, id|, id}"
START, END = "{UNBOUNDED PRECEDING|2 PRECEDING|CURRENT ROW}", "{CURRENT ROW|1 FOLLOWING|UNBOUNDED FOLLOWING}"
FRAME = f"{{ROWS|RANGE}} BETWEEN {START} AND {END}"
ANY_AGGREGATE = "{COUNT|SUM|AVG|MIN|MAX|STDDEV|BOOL_OR}({0})"
WINDOW = f"OVER ({{|PARTITION BY k }}{ORDER}"


@rule(
    exp.Window,
    parts="this partition_by order spec over alias",
    forms=[
        f"{{{'|'.join(RANKS)}}}() OVER (PARTITION BY {{0}} {ORDER})",
        f"NTILE({{1|3|50}}) {WINDOW})",
        f"{{LAG|LEAD}}({{0}}{{|, 2|, 1, 0|, 1, 'a'}}) {WINDOW})",
        f"{{LAG|LEAD|FIRST|LAST_VALUE}}({{0}}){{| IGNORE NULLS}} {WINDOW})",
        f"{{FIRST_VALUE|LAST}}({{0}}{{|, TRUE}}) {WINDOW} {FRAME})",
        f"{{NTH_VALUE({{0}}, 2)|COLLECT_LIST({{0}})}} {WINDOW})".replace("{0}", "i"),
        f"{ANY_AGGREGATE} OVER ({{|PARTITION BY k}})",
        f"{ANY_AGGREGATE} {WINDOW})",
        f"{ANY_AGGREGATE} {WINDOW} {FRAME})",
        f"{ANY_AGGREGATE} OVER (ORDER BY {{id|k|day}}{{| DESC}} RANGE BETWEEN {START} AND {END})",
        f"{ANY_AGGREGATE} OVER (ORDER BY {{ts|day}} RANGE BETWEEN INTERVAL 300 DAYS PRECEDING AND CURRENT ROW)",
        f"{ANY_AGGREGATE} OVER (ORDER BY id ROWS {{2 PRECEDING|BETWEEN 3 PRECEDING AND 1 PRECEDING}})",
    ],
)
def _window(of: Expressions, node: exp.Window) -> Value:
    if not of.may_window or node.args.get("over") not in ("OVER", OVER_KEYS):
        refuse(node)
    call = node.this.this if type(node.this) is exp.IgnoreNulls else node.this
    window, name, tied_rows, of = _definition(node), name_of(call), of.row_content, of.without_windows()
    keys, frame = [_key(of, each.this, node) for each in _order_of(window)], window.args.get("spec")
    rows = _partition_and_order(of, window, keys)
    if (frame or name in POSITIONAL) and not keys:
        refuse(node)
    within = f"{rows} {_frame(frame, keys)}" if frame else rows
    shows_order = bool(frame) and frame.args["kind"].upper() == "ROWS"
    if name in POSITIONAL or (name in PICKERS[:4] and keys):
        value = _positional(of, call, rows, within) if not frame or name in (*PICKERS, "NTH_VALUE") else refuse(node)
        shows_order = name not in RANKS or name == "ROW_NUMBER"
    elif name in AGGREGATES and (call is node.this or name in PICKERS):
        value = aggregate(of, call, _over(within))
        shows_order |= bool(keys) and name in ("COLLECT_LIST", "ARRAY_AGG")
    else:
        refuse(node)
    if node.args["over"] == OVER_KEYS or not shows_order:
        return value
    # Each of the rows that tie fails, since a filter may leave only one of them to be computed.
    peers, content = f"OVER ({rows} RANGE BETWEEN CURRENT ROW AND CURRENT ROW)", tied_rows()
    ties = f"min({content}) {peers} <> max({content}) {peers}" if content else f"count(*) {peers} > 1"
    return Value(unless(ties, "a window whose order has ties", value.sql, value.type), value.type)


def _definition(node: exp.Window) -> Any:
    """Its own, or the one that it names."""
    if not (name := node.args.get("alias")):
        return node
    only(node, "this", "over", "alias")
    defined = (node.parent_select.args.get("windows") if node.parent_select else None) or ()
    [found] = [each for each in defined if each.name == name.name] or refuse(node)
    only(found, "this", "partition_by", "order", "spec")
    return found


def _positional(of: Expressions, call: Any, rows: str, within: str) -> Value:
    name, skips = name_of(call) or "", " IGNORE NULLS" * (type(call.parent) is exp.IgnoreNulls)
    if name in (*RANKS, "NTILE"):
        given = [str(of.constant(each, 1, MAX_OFFSET)) for each in arguments(call, name == "NTILE")]
        return refuse(call) if skips else plain_cast(f"{name}({''.join(given)}) OVER ({rows})", RANKS.get(name, INT))
    first, *more = arguments(call, 1 + (name == "NTH_VALUE"), 3 if name in ("LAG", "LEAD") else 2)
    if (value := of(first)).type == NULL:
        refuse(call)
    if name in PICKERS:
        function = f"{name.removesuffix('_VALUE')}_value({value.sql}{' IGNORE NULLS' * ignores_nulls(call)})"
        return Value(f"{function} OVER ({within})", value.type)
    given = [value.sql, str(of.constant(more[0], 1, MAX_OFFSET) if more else 1)]
    if more[1:]:
        default = refuse(call) if skips or more[1].find(exp.Column) else of(more[1])
        unify_strictly([value, default], call)
        given.append(cast(default, value.type, call).sql)
    return Value(f"{name}({', '.join(given)}{skips}) OVER ({within})", value.type)


def _over(rows: str) -> Over:
    def over(function: str, argument: str, depends_on_order: bool = False, only_if: str = "") -> str:
        return f"{function}({argument}){only_if and f' FILTER ({only_if})'} OVER ({rows})"

    return over


def _order_of(window: Any) -> Sequence[Any]:
    if order := window.args.get("order"):
        only(order, "expressions")
    return order.expressions if order else []


def _key(of: Expressions, given: Any, node: Any) -> Value:
    value = sortable(of(given), node)
    return as_sort_key(value, node) if given.find(exp.Column, exp.Star) else plain_cast(value.sql, value.type)


def _partition_and_order(of: Expressions, window: Any, keys: Sequence[Value]) -> str:
    parts = ", ".join(as_key(of(each), window).sql for each in window.args.get("partition_by") or [])
    order = ", ".join(f"{key.sql} {sort_direction(each)}" for key, each in zip(keys, _order_of(window), strict=True))
    return f"{parts and 'PARTITION BY '}{parts}{order and ' ORDER BY '}{order}"


def _frame(frame: Any, keys: Sequence[Value]) -> str:
    only(frame, "kind", "start", "start_side", "end", "end_side")
    unit = frame.args["kind"].upper()
    (start, low), (end, high) = (_bound(frame, which, keys if unit == "RANGE" else None) for which in ("start", "end"))
    is_valid = unit in ("ROWS", "RANGE") and low <= high and low != float("inf") and high != float("-inf")
    return f"{unit} BETWEEN {start} AND {end}" if is_valid else refuse(frame.parent)


def _bound(frame: Any, which: str, range_keys: Sequence[Value] | None) -> tuple[str, float]:
    """And how far it lies from the current row."""
    given, side = frame.args.get(which) or "CURRENT ROW", str(frame.args.get(f"{which}_side")).upper()
    sign = {"PRECEDING": -1, "FOLLOWING": 1}.get(side, 0)
    if isinstance(given, str):
        if given.upper() == "CURRENT ROW":
            return "CURRENT ROW", 0
        return (f"UNBOUNDED {side}", sign * float("inf")) if sign else refuse(frame.parent)
    types = [key.type for key in range_keys or ()]
    is_days = type(given) is exp.Interval and given.text("unit").upper() in ("DAY", "DAYS")
    number = given.this if is_days else given
    count = int(number.name) if type(number) is exp.Literal and number.name.isdigit() else MAX_OFFSET
    if count >= MAX_OFFSET or not sign or (number.is_string and not is_days):
        refuse(frame.parent)
    if is_days and types in ([TIMESTAMP], [TIMESTAMP_NTZ]):
        return f"to_days({count}) {side}", sign * count
    fits = types == [DATE] or (not is_days and (range_keys is None or types in ([INT], [LONG])))
    return (f"{count} {side}", sign * count) if fits else refuse(frame.parent)
