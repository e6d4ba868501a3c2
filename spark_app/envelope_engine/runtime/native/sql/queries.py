"""WITH, SELECT and set operations."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql import generators, ordering
from envelope_engine.runtime.native.sql.aggregates import is_aggregate
from envelope_engine.runtime.native.sql.coercion import as_key, unify
from envelope_engine.runtime.native.sql.grouping import grouping_of
from envelope_engine.runtime.native.sql.groups import Groups
from envelope_engine.runtime.native.sql.names import output_name
from envelope_engine.runtime.native.sql.rules import VARIES, Expressions, Value, only, own_nodes, refuse
from envelope_engine.runtime.native.sql.scopes import Named, Scope, is_star
from envelope_engine.runtime.native.sql.sources import source_of, with_column_aliases
from envelope_engine.runtime.native.sql.subqueries import Outer, Subqueries
from envelope_engine.runtime.native.sql.tables import Relation, new_alias, projection, schema_of

Tables = Mapping[str, Relation]
SET_OPERATIONS = {exp.Union: "UNION", exp.Intersect: "INTERSECT", exp.Except: "EXCEPT"}
CLAUSES = ("with_", "order", "limit", "offset")


def query(node: Any, tables: Tables, outer: Outer | None = None) -> Relation:
    tables, shared = _with(node, tables)
    if type(node) in SET_OPERATIONS:
        table = ordering.of_a_whole(node, _set_operation(node, tables))
    elif type(node) is exp.Subquery:
        only(node, "this", *CLAUSES)
        table = ordering.of_a_whole(node, query(node.this, tables))
    else:
        table = _select(node, tables, outer or Outer()) if type(node) is exp.Select else refuse(node)
    if shared:
        return replace(table, text=f"WITH {', '.join(shared)} SELECT * FROM ({table.text})", is_costly=True)
    return table


def _with(node: Any, tables: Tables) -> tuple[Tables, list[str]]:
    """The tables with those of its WITH, and the definitions of those that are worth computing once."""
    if not (clause := node.args.get("with_")):
        return tables, []
    only(clause, "expressions")
    if len({cte.alias.lower() for cte in clause.expressions}) < len(clause.expressions):
        refuse(clause)
    uses, shared = Counter(each.name.lower() for each in node.find_all(exp.Table)), []
    for cte in clause.expressions:
        only(cte, "this", "alias")
        table = with_column_aliases(query(cte.this, tables), cte)
        if uses[cte.alias.lower()] > 1 and (table.is_costly or VARIES in table.text):
            shared.append(f"{(name := new_alias())} AS MATERIALIZED ({table.text})")
            table = replace(table, text=f"FROM {name}")
        tables = {**tables, cte.alias.lower(): table}
    return tables, shared


def _table(tables: Tables, node: Any) -> Relation:
    if type(node) is exp.Subquery:
        return query(node.this, tables)
    is_named = type(node) is exp.Table and type(node.this) is exp.Identifier
    return (tables.get(node.name.lower()) if is_named else None) or refuse(node)


def _set_operation(node: Any, tables: Tables) -> Relation:
    only(node, "this", "expression", "distinct", *CLAUSES)
    sides, alias = [query(side, tables) for side in (node.this, node.expression)], new_alias()
    operator = SET_OPERATIONS[type(node)] + ("" if node.args.get("distinct") else " ALL")
    if len(sides[0].schema) != len(sides[1].schema):
        refuse(node)
    columns = [unify(pair, node) for pair in zip(*(side.values(alias) for side in sides), strict=True)]
    appends = operator == "UNION ALL"
    columns = columns if appends else [[as_key(value, node) for value in pair] for pair in columns]
    # Spark keeps each side's order.
    is_sorted = appends and any(side.order for side in sides)

    def rows(index: int, side: Relation) -> str:
        place = f"row_number() OVER ({side.order_by(alias)})" if side.order else "0"
        keys = projection([str(index), place], "s") if is_sorted else []
        return (
            f"SELECT {', '.join(projection(pair[index].sql for pair in columns) + keys)} FROM ({side.text}) AS {alias}"
        )

    return Relation(
        f" {operator} ".join(rows(*each) for each in enumerate(sides)),
        schema_of(sides[0].schema.names, (pair[0].type for pair in columns)),
        ("ASC", "ASC") if is_sorted else (),
        is_costly=not appends or any(side.is_costly for side in sides),
        is_order_arbitrary=is_sorted,
    )


def _select(node: exp.Select, tables: Tables, outer: Outer) -> Relation:
    only(node, "expressions", "from_", "joins", "laterals", "where", "group", "having", "distinct", "windows", *CLAUSES)
    source = source_of(node, partial(_table, tables))
    scope, rows = source.scope, source.text
    apart = Subqueries(lambda inner, around: query(inner, tables, around))
    correlated = replace(apart, scope=scope)
    if where := node.args.get("where"):
        if type(where.this) is exp.Paren and type(where.this.this) in (exp.Column, exp.Boolean, exp.Null):
            refuse(where)  # Spark reads `FROM t WHERE (a)` as an alias with a list of columns.
        rows += f" WHERE {Expressions(outer.beyond(scope), correlated).condition(where.this)}"

    inner = [each for item in node.expressions for each in own_nodes(item)]
    has_windows, distinct = any(type(each) is exp.Window for each in inner), node.args.get("distinct")
    groups, having = None, node.args.get("having")
    if node.args.get("group") or having or any(map(is_aggregate, inner)):
        groups = Groups(scope, grouping_of(node, scope), apart, source.most_rows)
    of = Expressions(refuse if groups else scope.resolve, apart if groups else correlated, groups, may_window=True)
    generates = generators.check_select(node, may_generate=not (groups or has_windows))
    of = of if groups else replace(of, row_content=partial(_row_content, node, scope))
    outputs = _outputs(node, scope, of, may_reuse_aliases=not (generates or (having and has_windows)))
    values = [named.value for named in outputs]
    later = Expressions(partial(ordering.output_or_input, outputs, scope, groups), groups=groups)

    keys = ordering.sort_keys(node, outputs, later, has_windows or generates)
    keeps_order = not (keys or groups or distinct or has_windows)
    if keeps_order and generates and source.order:
        refuse(node)
    keys = list(source.order) if keeps_order else keys
    kept = ""
    if having:
        ordering.check_aggregated_names(having, outputs, scope)
        # It comes before the windows, so it cannot see the outputs beside them.
        of_groups = replace(later, subqueries=apart, resolve=refuse if has_windows else later.resolve)
        kept = f" WHERE {of_groups.condition(having.this)}"
    rows = groups.source(rows) + kept if groups else rows
    if distinct:
        only(distinct)
        values = [as_key(value, node) for value in values]
    if outer.is_used and (has_windows or generates):
        refuse(node)

    selected = projection(value.sql for value in values) + projection((sql for sql, _ in keys), "s")
    has_subqueries = any(each.find(exp.Select) for each in (*node.expressions, *filter(None, [where])))
    table = Relation(
        f"SELECT {'DISTINCT ' if distinct else ''}{', '.join(selected)}{rows}",
        schema_of((named.name for named in outputs), (value.type for value in values)),
        tuple(direction for _, direction in keys),
        source.is_costly or has_windows or has_subqueries or bool(groups or distinct),
        has_one_row=bool(groups and groups.is_whole and not having),
        is_order_arbitrary=keeps_order and source.is_order_arbitrary,
        most_rows=None if groups or generates else source.most_rows,
    )
    return ordering.limited(node, table, {value.sql for value in values} <= {sql for sql, _ in keys})


def _row_content(node: exp.Select, scope: Scope) -> str:
    """With windows of different orders, it would show which of two equal rows got which pair of places."""
    parts = [each for item in (*node.expressions, *filter(None, [node.args.get("order")])) for each in item.walk()]
    windows = (each for each in parts if type(each) is exp.Window)
    if len({str([each.args.get(part) for part in ("partition_by", "order", "alias")]) for each in windows}) > 1:
        return ""
    names = {name.name.lower() for each in parts if type(each) is exp.Column for name in each.parts}
    shown = (n.value.sql for n in scope if n.name.lower() in names or any(map(is_star, node.expressions)))
    return f"hash({', '.join([*shown, '0'])})"


def _outputs(node: exp.Select, scope: Scope, of: Expressions, may_reuse_aliases: bool) -> Scope:
    outputs: list[Named] = []
    aliases: dict[str, list[Value]] = {}

    def earlier(column: exp.Column) -> Value | None:
        """A name that no input has may be an earlier output's alias."""
        found = aliases.get(column.name.lower(), []) if may_reuse_aliases and not column.table else []
        if not found or scope.find(column):
            return None
        return Value(found[0].sql, found[0].type) if len(found) == 1 and VARIES not in found[0].sql else refuse(column)

    of = replace(of, earlier=earlier)
    for item in node.expressions:
        if is_star(item):
            found = scope.expand(item)
            outputs += [Named("", n.name, of.groups.key_for(n.value, item) if of.groups else n.value) for n in found]
        elif generators.is_generator(item):
            outputs += generators.selected(item, of)
        else:
            value = of(item.unalias())
            outputs.append(Named("", output_name(item), value))
            if type(item) is exp.Alias:
                aliases.setdefault(item.alias.lower(), []).append(value)
    return Scope(outputs)
