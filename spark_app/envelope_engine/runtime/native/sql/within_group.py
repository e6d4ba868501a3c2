"""The aggregates that take an order: WITHIN GROUP."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql import statistics
from envelope_engine.runtime.native.sql.aggregates import GROUP_FUNCTIONS
from envelope_engine.runtime.native.sql.coercion import as_sort_key, sort_direction
from envelope_engine.runtime.native.sql.groups import Groups
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    only,
    refuse,
    rule,
    text_literal,
    unless,
)
from envelope_engine.runtime.native.types import DOUBLE, STRING

PERCENTILES, JOINERS = ("PERCENTILE_CONT", "PERCENTILE_DISC"), ("LISTAGG", "STRING_AGG")
GROUP_FUNCTIONS.update(PERCENTILES, JOINERS)


@rule(*PERCENTILES, forms=["{name}({0|0.25|0.3|0.5|0.9|1}) WITHIN GROUP (ORDER BY {0})"])
@rule(
    *JOINERS,
    forms=[
        "{name}({0}{|, ', '}) WITHIN GROUP (ORDER BY {1}{| DESC| NULLS LAST}{|, id})",
        "{name}({|DISTINCT }{0}, '-') WITHIN GROUP (ORDER BY {0}{| DESC})",
    ],
)
def _without_an_order(of: Expressions, node: Any) -> Value:
    refuse(node)


@rule(exp.WithinGroup, forms=["PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY {0})"])
def _within_group(of: Expressions, node: exp.WithinGroup) -> Value:
    groups, call = of.groups or refuse(node), node.this
    only(node.expression, "expressions")
    if name_of(call) in JOINERS:
        return _joined(groups, call, node.expression.expressions)
    [ordered] = arguments(node.expression, 1)
    if name_of(call) not in PERCENTILES or ordered.args.get("desc"):
        refuse(node)
    value, fraction = groups.of_rows(ordered.this), groups.of_rows(*arguments(call, 1))
    if name_of(call) == "PERCENTILE_CONT":
        return statistics.percentile([value, fraction], groups.aggregate, node)
    picked = f"{{0}}[greatest(1, CAST(ceil(len({{0}}) * {statistics.fraction_of(fraction, node)}) AS BIGINT))]"
    return Value(let(picked.format, statistics.doubles_in_order(value, groups.aggregate, node)), DOUBLE)


def _joined(groups: Groups, call: Any, order: list[exp.Ordered]) -> Value:
    """Values that tie must give the same text in either order."""
    of, is_distinct = groups.of_rows, bool(call.expressions) and type(call.expressions[0]) is exp.Distinct
    given, *between = arguments(arguments(call, 1)[0] if is_distinct else call, 1, 2)
    text = of.typed(given, STRING).sql if given.find(exp.Column) else refuse(call)
    joined = f"{text}, {text_literal(of.text(between[0]) if between else '')}"
    keys = [as_sort_key(of(each.this), call).sql if each.find(exp.Column) else refuse(call) for each in order]
    ranks = ", ".join(f"{key} {sort_direction(each)}" for key, each in zip(keys, order, strict=True))
    if keys == [text]:
        return Value(groups.aggregate("string_agg", f"{'DISTINCT ' * is_distinct}{joined} ORDER BY {ranks}"), STRING)
    one, other = (groups.aggregate("string_agg", f"{joined} ORDER BY {ranks}, {text} {way}") for way in ("ASC", "DESC"))
    return (
        refuse(call)
        if is_distinct
        else Value(unless(f"{one} <> {other}", "a list whose order has ties", one, STRING), STRING)
    )
