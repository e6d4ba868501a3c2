"""ORDER BY, LIMIT and OFFSET, and the names that clauses after the SELECT list may use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import is_aggregate
from envelope_engine.runtime.native.sql.coercion import as_sort_key, sort_direction
from envelope_engine.runtime.native.sql.grouping import position_of
from envelope_engine.runtime.native.sql.groups import Groups
from envelope_engine.runtime.native.sql.rules import VARIES, Expressions, Value, only, refuse
from envelope_engine.runtime.native.sql.scopes import Scope
from envelope_engine.runtime.native.sql.sources import SortKey, item_of
from envelope_engine.runtime.native.sql.tables import Relation, projection

MAX_LIMIT = 10**8


def output_or_input(outputs: Scope, scope: Scope, groups: Groups | None, column: exp.Column) -> Value:
    """After the SELECT list, a name may be an output's or an input's. Spark's choice between the two varies."""
    output, given = outputs.find(column), scope.find(column)
    if given and groups:
        return refuse(column)  # It is no key, or it would have been found as one.
    return refuse(column) if output and given and output != given else output or given or refuse(column)


def check_aggregated_names(clause: Any, outputs: Scope, scope: Scope) -> None:
    """An output that hides an input column makes Spark's reading of the name depend on where it stands."""
    select = clause.parent_select
    for column in clause.find_all(exp.Column):
        if column.parent_select is select and scope.find(column) and outputs.find(column):
            same = [item.unalias() for item in select.expressions if item.alias.lower() == column.name.lower()]
            if any(type(item) is not exp.Column or scope.find(item) != scope.find(column) for item in same):
                refuse(column)


def sort_keys(node: Any, outputs: Scope, of: Expressions, is_layered: bool) -> list[SortKey]:
    """`is_layered` says that windows or a generator stand between the input and the outputs."""
    if not (order := node.args.get("order")):
        return []
    only(order, "expressions")
    values = [named.value for named in outputs]

    def value_of(key: Any) -> Value:
        if (position := position_of(key, len(values))) is not None:
            return values[position]
        if type(key) is exp.Column and key.table and not outputs.find(key):
            given = of(key)
            if any(named.value == given and named.name.lower() == key.name.lower() for named in outputs):
                return given
        if not any(map(is_aggregate, key.walk())) and all(map(outputs.find, key.find_all(exp.Column))):
            return Expressions(outputs.resolve)(key)
        # Spark cannot always reach past DISTINCT, a window or HAVING for what is no output.
        if node.args.get("distinct") or (of.groups and (is_layered or _having_needs_more(node, values, of))):
            refuse(order)
        if of.groups:
            check_aggregated_names(key, outputs, of.groups.scope)
        return of(key)

    first = order.expressions[0]
    if type(first.this) is exp.Var and len(order.expressions) == 1:
        has_such_a_column = any(named.name.lower() == "all" for named in outputs)
        found = refuse(order) if has_such_a_column else [(value, first) for value in values]
    else:
        found = [(value_of(each.this), each) for each in order.expressions]
    if any(VARIES in value.sql for value, _ in found):
        refuse(order)
    return [(as_sort_key(value, order).sql, sort_direction(each)) for value, each in found]


def _having_needs_more(node: exp.Select, outputs: Sequence[Value], of: Expressions) -> bool:
    def is_output(part: Any) -> bool:
        if is_aggregate(part) or (of.groups and of.groups.key_written_as(part)):
            return of(part) in outputs
        return type(part) is not exp.Subquery and all(map(is_output, part.iter_expressions()))

    return bool(node.args.get("having")) and not is_output(node.args["having"].this)


def of_a_whole(node: Any, table: Relation) -> Relation:
    """The clauses that follow a set operation, or a query in brackets."""
    if not node.args.get("order"):
        return limited(node, table, ties_are_equal=False)
    source = item_of(table, "")
    keys = sort_keys(node, source.scope, Expressions(refuse), is_layered=False)
    values = [named.value.sql for named in source.scope]
    selected = projection(values) + projection((sql for sql, _ in keys), "s")
    text, order = f"SELECT {', '.join(selected)} FROM {source.text}", tuple(direction for _, direction in keys)
    table = replace(table, text=text, order=order, is_order_arbitrary=False)
    return limited(node, table, set(values) <= {sql for sql, _ in keys})


def limited(node: Any, table: Relation, ties_are_equal: bool) -> Relation:
    """Which rows come first is Spark's to say, unless the order settles it."""
    limit, offset = (_count(node.args.get(clause)) for clause in ("limit", "offset"))
    if limit == 0:
        return replace(table.first(0), has_one_row=False)
    if not offset and (limit is None or table.has_one_row):
        return table
    if table.is_order_arbitrary and not node.args.get("order"):
        table = table.unsorted()
    if ties_are_equal and limit and not offset:
        return table.first(limit)
    return table.slice_without_ties(offset or 0, limit)


def _count(clause: Any) -> int | None:
    if clause:
        only(clause, "expression")
    return Expressions(refuse).constant(clause.expression, 0, MAX_LIMIT) if clause else None
