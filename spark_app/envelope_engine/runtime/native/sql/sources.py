"""FROM and its joins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import comparable, unify, unify_strictly
from envelope_engine.runtime.native.sql.generators import generated
from envelope_engine.runtime.native.sql.pivots import pivoted
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, name_of, only, refuse
from envelope_engine.runtime.native.sql.scopes import Named, Scope
from envelope_engine.runtime.native.sql.tables import Relation, new_alias, projection, schema_of
from envelope_engine.runtime.native.types import LONG

JOINS = {
    **{("", kind): "JOIN" for kind in ("", "INNER", "CROSS")},
    **{(side, kind): f"{side} JOIN" for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")},
    **{(side, kind): f"{kind} JOIN" for side in ("", "LEFT") for kind in ("SEMI", "ANTI")},
}
# An expression and its direction.
SortKey = tuple[str, str]
TableOf = Callable[[Any], Relation]


@dataclass(frozen=True)
class FromItem:
    text: str
    scope: Scope
    is_costly: bool = False
    # The order of the rows, if they come from a single sorted table.
    order: tuple[SortKey, ...] = ()
    is_order_arbitrary: bool = False
    most_rows: int | None = None


def source_of(select: exp.Select, table_of: TableOf) -> FromItem:
    laterals = select.args.get("laterals") or []
    if not (first := select.args.get("from_")):
        return refuse(select) if laterals or select.args.get("joins") else FromItem("", Scope())
    joins = select.args.get("joins") or []
    # The tree does not say which of the two was written first, and a PIVOT after a join takes all before it.
    if (joins and laterals and not _follow(laterals, joins)) or any(join.this.args.get("pivots") for join in joins):
        refuse(select)
    source = _with_joins(_single(first.this, table_of), joins, table_of)
    for lateral in laterals:
        only(lateral if lateral.args.get("view") else refuse(lateral), "this", "view", "outer", "alias")
        source = _with_generated(source, lateral)
    return replace(source, text=f" FROM {source.text}")


def _follow(later: Sequence[Any], earlier: Sequence[Any]) -> bool:
    starts = [
        [name.meta.get("start", 0) for e in nodes for name in e.find_all(exp.Identifier)] for nodes in (later, earlier)
    ]
    return all(starts) and min(starts[0]) > max(starts[1])


def _with_joins(source: FromItem, joins: Sequence[exp.Join], table_of: TableOf) -> FromItem:
    """From left to right, also across commas."""
    for join in joins:
        if type(join.this) is exp.Lateral and not join.this.args.get("view"):
            only(join, "this", *["kind"] * (join.kind == "CROSS"))
            only(join.this, "this", "alias")
            source = _with_generated(source, join.this) if name_of(join.this.this) != "JSON_TUPLE" else refuse(join)
        else:
            source = _joined(source, join, _single(join.this, table_of))
    return source


def with_column_aliases(table: Relation, node: Any) -> Relation:
    """By an alias such as `t (a, b)`."""
    if not (alias := node.args.get("alias")) or not alias.columns:
        return table
    if len(alias.columns) != len(table.schema) or any(type(name) is not exp.Identifier for name in alias.columns):
        refuse(node)
    return table.renamed([name.name for name in alias.columns])


def item_of(table: Relation, name: str) -> FromItem:
    alias = new_alias()
    scope = Scope(Named(name, *pair) for pair in zip(table.schema.names, table.values(alias), strict=True))
    order = tuple((f"{alias}.s{index}", direction) for index, direction in enumerate(table.order))
    return FromItem(
        f"({table.text}) AS {alias}", scope, table.is_costly, order, table.is_order_arbitrary, table.most_rows
    )


def _single(node: Any, table_of: TableOf, *also: str) -> FromItem:
    inner = node.this if type(node) is exp.Subquery else None
    if inner and type(inner) in (exp.Table, exp.Subquery) and inner.args.get("joins"):
        only(node, "this", *also)
        joined = _with_joins(_single(inner, table_of, "joins"), inner.args["joins"], table_of)
        return replace(joined, text=f"({joined.text})")
    only(node, "expressions" if type(node) is exp.Values else "this", "alias", "pivots", *also)
    table = _values(node) if type(node) is exp.Values else _range(node.this) if name_of(node.this) else table_of(node)
    source = item_of(with_column_aliases(table, node), node.alias_or_name)
    for pivot in node.args.get("pivots") or ():
        source = item_of(pivoted(pivot, source.scope, f" FROM {source.text}"), "")
    return source


def _values(node: exp.Values) -> Relation:
    rows = [list(map(Expressions(refuse), row.expressions)) for row in node.expressions]
    if len(set(map(len, rows))) > 1:
        refuse(node)
    columns = [unify_strictly(column, node) for column in zip(*rows, strict=True)]
    listed = ", ".join(f"({', '.join(value.sql for value in row)})" for row in zip(*columns, strict=True))
    names = ", ".join(f"c{index}" for index in range(len(columns)))
    schema = schema_of((f"col{index + 1}" for index in range(len(columns))), (column[0].type for column in columns))
    return Relation(f"FROM (VALUES {listed}) AS v({names})", schema, has_one_row=len(rows) == 1)


def _range(call: Any) -> Relation:
    given = arguments(call, 1, 3) if name_of(call) == "RANGE" else refuse(call)
    numbers = [Expressions(refuse).constant(each, -(2**31), 2**31) for each in given]
    text = f"FROM range({', '.join(map(str, numbers))}) AS v(c0)"
    return refuse(call) if numbers[2:] == [0] else Relation(text, schema_of(["id"], [LONG]))


def _with_generated(source: FromItem, lateral: exp.Lateral) -> FromItem:
    alias, inner = lateral.args.get("alias"), new_alias()
    if not alias or source.order:
        refuse(lateral)
    names, of = [name.name for name in alias.columns], Expressions(source.scope.resolve)
    columns = [*source.scope, *generated(lateral.this, of, alias.name, names, bool(lateral.args.get("outer")))]
    text = f"(SELECT {', '.join(projection(each.value.sql for each in columns))} FROM {source.text}) AS {inner}"
    scope = Scope(replace(each, value=Value(f"{inner}.c{n}", each.value.type)) for n, each in enumerate(columns))
    return FromItem(text, scope, source.is_costly)


def _joined(left: FromItem, join: exp.Join, right: FromItem) -> FromItem:
    only(join, "this", "side", "kind", *(["method"] if join.method == "NATURAL" else ["on", "using"]))
    scope, on = Scope([*left.scope, *right.scope]), join.args.get("on")
    using = (
        _shared_names(join, left.scope, right.scope) if join.method else [n.name for n in join.args.get("using") or ()]
    )
    if (join.side, join.kind) in (("", ""), ("", "CROSS")) and not (on or using):
        return FromItem(f"{left.text} CROSS JOIN {right.text}", scope, is_costly=True)
    kind = JOINS.get((join.side, join.kind)) or refuse(join)
    if using and not on:
        condition, scope = _using(join, using, left.scope, right.scope)
    else:
        condition = Expressions(scope.resolve).condition(on or refuse(join))
        scope = left.scope if join.kind in ("SEMI", "ANTI") else scope
    return FromItem(f"{left.text} {kind} {right.text} ON {condition}", scope, is_costly=True)


def _shared_names(join: exp.Join, left: Scope, right: Scope) -> list[str]:
    """Names that match only in another letter case are left to Spark."""
    ours, theirs = ([named.name for named in side if not named.is_hidden] for side in (left, right))
    shared = [name for name in ours if name.lower() in map(str.lower, theirs)]
    return shared if shared and set(shared) <= set(theirs) and join.kind in ("", "INNER", "OUTER") else refuse(join)


def _using(join: exp.Join, using: Sequence[str], left: Scope, right: Scope) -> tuple[str, Scope]:
    """The condition, and the columns in Spark's order: the keys come first."""
    names = list(map(exp.column, using))
    pairs = [(left.find(name) or refuse(join), right.find(name) or refuse(join)) for name in names]
    if len(set(pairs)) < len(pairs):
        refuse(join)
    condition = " AND ".join(" = ".join(comparable(*pair, join)) for pair in pairs)
    ours, theirs = (
        [next(named for named in side if named.value == pair[index]) for pair in pairs]
        for index, side in enumerate((left, right))
    )
    keys = theirs if join.side == "RIGHT" else ours
    if join.side == "FULL":
        merged = (unify(pair, join) for pair in pairs)
        keys = [
            Named("", own.name, Value(f"coalesce({one.sql}, {other.sql})", one.type))
            for own, (one, other) in zip(ours, merged, strict=True)
        ]
    shown = [*left, *(() if join.kind in ("SEMI", "ANTI") else right)]
    hidden = [replace(named, is_hidden=True) for named in (*ours, *theirs) if named in shown and named not in keys]
    return condition, Scope([*keys, *hidden, *(named for named in shown if named not in (*ours, *theirs))])
