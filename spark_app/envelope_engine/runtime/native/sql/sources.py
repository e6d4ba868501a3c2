"""FROM and its joins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import comparable
from envelope_engine.runtime.native.sql.rules import Expressions, only, refuse
from envelope_engine.runtime.native.sql.scopes import Named, Scope
from envelope_engine.runtime.native.sql.tables import Relation, new_alias

JOINS = {
    **{("", kind): "JOIN" for kind in ("", "INNER")},
    **{(side, kind): f"{side} JOIN" for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")},
    **{(side, kind): f"{kind} JOIN" for side in ("", "LEFT") for kind in ("SEMI", "ANTI")},
}
# An expression and its direction.
SortKey = tuple[str, str]


@dataclass(frozen=True)
class FromItem:
    text: str
    scope: Scope
    is_costly: bool = False
    # The order of the rows, if they come from a single sorted table.
    order: tuple[SortKey, ...] = ()


def source_of(select: exp.Select, table_of: Callable[[Any], Relation]) -> FromItem:
    if not (first := select.args.get("from_")):
        return FromItem("", Scope())
    joins = select.args.get("joins") or []
    is_listed = [not (join.side or join.kind or join.args.get("on") or join.args.get("using")) for join in joins]
    if any(is_listed) and not all(is_listed):
        refuse(select)  # How a comma binds beside JOIN depends on Spark's settings.
    source = _single(first.this, table_of)
    for join in joins:
        source = _joined(source, join, _single(join.this, table_of))
    return replace(source, text=f" FROM {source.text}")


def with_column_aliases(table: Relation, node: Any) -> Relation:
    """By an alias such as `t (a, b)`."""
    if not (alias := node.args.get("alias")) or not alias.columns:
        return table
    if len(alias.columns) != len(table.schema) or any(type(name) is not exp.Identifier for name in alias.columns):
        refuse(node)
    return table.renamed([name.name for name in alias.columns])


def _single(node: Any, table_of: Callable[[Any], Relation]) -> FromItem:
    only(node, "this", "alias")
    table, alias, written = with_column_aliases(table_of(node), node), new_alias(), node.alias_or_name
    scope = Scope(Named(written, *pair) for pair in zip(table.schema.names, table.values(alias), strict=True))
    order = tuple((f"{alias}.s{index}", direction) for index, direction in enumerate(table.order))
    return FromItem(f"({table.text}) AS {alias}", scope, table.is_costly, order)


def _joined(left: FromItem, join: exp.Join, right: FromItem) -> FromItem:
    only(join, "this", "on", "using", "side", "kind")
    scope, on, using = Scope([*left.scope, *right.scope]), join.args.get("on"), join.args.get("using")
    if (join.side, join.kind) in (("", ""), ("", "CROSS")) and not (on or using):
        return FromItem(f"{left.text} CROSS JOIN {right.text}", scope, is_costly=True)
    kind = JOINS.get((join.side, join.kind)) or refuse(join)
    if using and kind in ("JOIN", "LEFT JOIN") and not on:
        condition, scope = _using(join, left.scope, right.scope)
    else:
        condition = Expressions(scope.resolve).condition(on or refuse(join))
    scope = left.scope if join.kind in ("SEMI", "ANTI") else scope
    return FromItem(f"{left.text} {kind} {right.text} ON {condition}", scope, is_costly=True)


def _using(join: exp.Join, left: Scope, right: Scope) -> tuple[str, Scope]:
    """The condition, and the columns in Spark's order: the left side's keys come first."""
    names = [exp.column(name.name) for name in join.args["using"]]
    pairs = [(left.find(name) or refuse(join), right.find(name) or refuse(join)) for name in names]
    if len(set(pairs)) < len(pairs):
        refuse(join)
    keys = [next(named for named in left if named.value == one) for one, _ in pairs]
    others = [replace(named, is_hidden=any(named.value == other for _, other in pairs)) for named in right]
    condition = " AND ".join(" = ".join(comparable(*pair, join)) for pair in pairs)
    return condition, Scope([*keys, *(named for named in left if named not in keys), *others])
