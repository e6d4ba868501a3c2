"""SELECT and UNION."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import is_aggregate
from envelope_engine.runtime.native.sql.coercion import as_key, sort_direction, unify
from envelope_engine.runtime.native.sql.conditions import Conditions, Outer
from envelope_engine.runtime.native.sql.groups import Groups
from envelope_engine.runtime.native.sql.rules import Expressions, Value, only, refuse, rule
from envelope_engine.runtime.native.sql.scopes import Named, Scope, is_star, output_name
from envelope_engine.runtime.native.sql.sources import SortKey, source_of, with_column_aliases
from envelope_engine.runtime.native.sql.tables import Relation, new_alias, projection, schema_of

Tables = Mapping[str, Relation]
MAX_LIMIT = 10**6


@rule(exp.Subquery, parts="this", forms=[])
def _scalar(of: Expressions, node: exp.Subquery) -> Value:
    return of.subquery(node)


def query(node: Any, tables: Tables, outer: Outer | None = None) -> Relation:
    if with_clause := node.args.get("with_"):
        only(with_clause, "expressions")
        if len({cte.alias.lower() for cte in with_clause.expressions}) < len(with_clause.expressions):
            refuse(with_clause)
        for cte in with_clause.expressions:
            only(cte, "this", "alias")
            tables = {**tables, cte.alias.lower(): with_column_aliases(query(cte.this, tables), cte)}
    if type(node) is exp.Union:
        return _union(node, tables)
    return _select(node, tables, outer or Outer()) if type(node) is exp.Select else refuse(node)


def _table(tables: Tables, node: Any) -> Relation:
    if type(node) is exp.Subquery:
        return query(node.this, tables)
    is_named = type(node) is exp.Table and type(node.this) is exp.Identifier
    return (tables.get(node.name.lower()) if is_named else None) or refuse(node)


def _union(node: exp.Union, tables: Tables) -> Relation:
    only(node, "this", "expression", "with_", "distinct")
    sides, alias = [query(side, tables) for side in (node.this, node.expression)], new_alias()
    is_distinct = bool(node.args.get("distinct"))
    # Spark keeps each side's order.
    if len(sides[0].schema) != len(sides[1].schema) or (any(side.order for side in sides) and not is_distinct):
        refuse(node)
    columns = [unify(pair, node) for pair in zip(*(side.values(alias) for side in sides), strict=True)]
    columns = [[as_key(value, node) for value in pair] for pair in columns] if is_distinct else columns
    text = (" UNION " if is_distinct else " UNION ALL ").join(
        f"SELECT {', '.join(projection(pair[index].sql for pair in columns))} FROM ({side.text}) AS {alias}"
        for index, side in enumerate(sides)
    )
    schema = schema_of(sides[0].schema.names, (pair[0].type for pair in columns))
    return Relation(text, schema, is_costly=is_distinct or any(side.is_costly for side in sides))


def _select(node: exp.Select, tables: Tables, outer: Outer) -> Relation:
    only(node, "expressions", "from_", "joins", "where", "group", "having", "order", "limit", "distinct", "with_")
    source = source_of(node, partial(_table, tables))
    scope, rows = source.scope, source.text
    conditions = Conditions(lambda inner, around: query(inner, tables, around))
    if where := node.args.get("where"):
        correlating = replace(conditions, scope=scope)
        rows += f" WHERE {correlating.rewrite(where.this, Expressions(outer.beyond(scope), correlating.scalar))}"

    inner = [each for item in node.expressions for each in item.walk()]
    has_windows, distinct = any(type(each) is exp.Window for each in inner), node.args.get("distinct")
    groups = (
        Groups(scope, _group_keys(node, scope)) if node.args.get("group") or any(map(is_aggregate, inner)) else None
    )
    of = Expressions(refuse if groups else scope.resolve, groups=groups, may_window=True)
    outputs = Scope(named for item in node.expressions for named in _outputs_of(item, scope, of))
    values = [named.value for named in outputs]
    later = Expressions(partial(_output_alone, outputs, scope, groups), groups=groups)

    keys = _sort_keys(node, outputs, later, has_windows)
    keys = keys or ([] if groups or distinct or has_windows else list(source.order))
    kept = ""
    if having := node.args.get("having"):
        if not node.args.get("group") or has_windows:
            refuse(having)
        _check_aggregated_names(having, outputs, scope)
        kept = f" WHERE {conditions.rewrite(having.this, replace(later, subquery=conditions.scalar))}"
    rows = groups.source(rows) + kept if groups else rows
    if distinct:
        only(distinct)
        values = [as_key(value, node) for value in values]
    if outer.used and has_windows:
        refuse(node)

    selected = projection(value.sql for value in values) + projection((sql for sql, _ in keys), "s")
    table = Relation(
        f"SELECT {'DISTINCT ' if distinct else ''}{', '.join(selected)}{rows}",
        schema_of((named.name for named in outputs), (value.type for value in values)),
        tuple(direction for _, direction in keys),
        source.is_costly or has_windows or bool(groups or distinct or (where and where.find(exp.Select))),
        has_one_row=bool(groups) and not node.args.get("group"),
    )
    ties_are_equal = {value.sql for value in values} <= {sql for sql, _ in keys}
    return _limited(table, node.args["limit"], ties_are_equal) if node.args.get("limit") else table


def _outputs_of(item: Any, scope: Scope, of: Expressions) -> list[Named]:
    if not is_star(item):
        return [Named("", output_name(item), of(item.unalias()))]
    return [
        Named("", named.name, of.groups.key_for(named.value, item) if of.groups else named.value)
        for named in scope.expand(item)
    ]


def _position(key: Any, count: int) -> int | None:
    """From 0, if the key is a number that stands for an output."""
    if type(key) is exp.Literal and key.is_int:
        return int(key.this) - 1 if 1 <= int(key.this) <= count else refuse(key.parent)
    return None if key.find(exp.Column, exp.Star) else refuse(key.parent)


def _group_keys(node: exp.Select, scope: Scope) -> Sequence[Any]:
    """A number, or a name that no input column has, stands for an output."""
    if not (group := node.args.get("group")):
        return []
    only(group, "expressions")
    items = node.expressions

    def expression(key: Any) -> Any:
        if (position := _position(key, len(items))) is not None:
            return refuse(group) if any(map(is_star, items)) else items[position].unalias()
        if type(key) is not exp.Column or key.table or scope.find(key):
            return key
        named = [item.this for item in items if type(item) is exp.Alias and item.alias.lower() == key.name.lower()]
        return named[0] if len(named) == 1 else refuse(key)

    return [expression(key) for key in group.expressions]


def _output_alone(outputs: Scope, scope: Scope, groups: Groups | None, column: exp.Column) -> Value:
    """After the SELECT list, a name may be an output's or an input's. Spark's choice between the two varies."""
    output, given = outputs.find(column), scope.find(column)
    if given and groups:
        return refuse(column)  # It is no key, or it would have been found as one.
    return refuse(column) if output and given and output != given else output or given or refuse(column)


def _check_aggregated_names(clause: Any, outputs: Scope, scope: Scope) -> None:
    """An output that hides an input column makes Spark's reading of the name depend on where it stands."""
    for column in clause.find_all(exp.Column):
        if column.parent_select is clause.parent_select and scope.find(column) and outputs.find(column):
            same = [item.unalias() for item in clause.parent.expressions if item.alias.lower() == column.name.lower()]
            if any(type(item) is not exp.Column or scope.find(item) != scope.find(column) for item in same):
                refuse(column)


def _sort_keys(node: exp.Select, outputs: Scope, of: Expressions, has_windows: bool) -> list[SortKey]:
    if not (order := node.args.get("order")):
        return []
    only(order, "expressions")
    values = [named.value for named in outputs]

    def value_of(key: Any) -> Value:
        if (position := _position(key, len(values))) is not None:
            return values[position]
        if type(key) is exp.Column:
            output = outputs.find(exp.column(key.name))
            if output and (not key.table or output == of(key)):
                return output
        # Spark cannot always reach past DISTINCT, a window or HAVING for what is no output.
        if node.args.get("distinct") or (of.groups and (has_windows or _having_needs_more(node, values, of))):
            refuse(order)
        if of.groups:
            _check_aggregated_names(order, outputs, of.groups.scope)
        return of(key)

    return [(as_key(value_of(each.this), order).sql, sort_direction(each)) for each in order.expressions]


def _having_needs_more(node: exp.Select, outputs: Sequence[Value], of: Expressions) -> bool:
    def is_output(part: Any) -> bool:
        if is_aggregate(part) or (of.groups and of.groups.key_written_as(part)):
            return of(part) in outputs
        return type(part) is not exp.Subquery and all(map(is_output, part.iter_expressions()))

    return bool(node.args.get("having")) and not is_output(node.args["having"].this)


def _limited(table: Relation, limit: exp.Limit, ties_are_equal: bool) -> Relation:
    """Which rows come first is Spark's to say, unless the order settles it."""
    only(limit, "expression")
    rows = Expressions(refuse).constant(limit.expression, 1, MAX_LIMIT)
    if table.has_one_row:
        return table
    if not table.order:
        refuse(limit)
    return table.first(rows) if ties_are_equal else table.first_without_ties(rows)
