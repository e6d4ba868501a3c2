"""Subqueries within an expression."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import check_equatable, unify
from envelope_engine.runtime.native.sql.rules import Expressions, Value, only, refuse, rule, unproven
from envelope_engine.runtime.native.sql.scopes import Scope
from envelope_engine.runtime.native.sql.tables import Relation, new_alias
from envelope_engine.runtime.native.types import BOOLEAN, NULL, STRING


@dataclass
class Outer:
    """The columns that a subquery's WHERE may take from the query around it, and whether it took any."""

    scope: Scope = field(default_factory=Scope)
    is_used: bool = False

    def beyond(self, own: Scope) -> Callable[[exp.Column], Value]:
        def resolve(column: exp.Column) -> Value:
            if value := own.find(column):
                return value
            value, self.is_used = self.scope.resolve(column), True
            return value

        return resolve


@dataclass(frozen=True)
class Subqueries:
    query: Callable[[Any, Outer], Relation]
    # What they may refer to.
    scope: Scope = field(default_factory=Scope)

    def table(self, node: Any, *refused: str) -> tuple[Relation, bool]:
        """And whether it is correlated. Spark refuses some correlations below these clauses."""
        outer = Outer(self.scope)
        table = self.query(node, outer)
        if outer.is_used and any(map(node.args.get, ("group", "having", "with_", "order", "limit", *refused))):
            refuse(node)
        return table, outer.is_used

    def among(self, test: exp.In, value: Value) -> Value:
        only(test.args["query"], "this")
        (table, is_correlated), alias = self.table(test.args["query"].this), new_alias()
        if len(table.schema) != 1 or (is_correlated and table.has_one_row) or not test.this.find(exp.Column):
            refuse(test)
        value, other = _as_keys(value, table.values(alias)[0], test)
        sql = f"({value.sql} IN (SELECT {other.sql} FROM ({table.text}) AS {alias}))"
        if not _null_is_false(test):
            sql = f"coalesce({sql}, {unproven('a null from IN with a subquery', BOOLEAN)})"
        return Value(sql, BOOLEAN)

    def row_among(self, test: exp.In, values: list[Value]) -> Value:
        """Only where it does not matter whether a row that is not found gives null or false."""
        only(test.args["query"], "this")
        (table, is_correlated), alias = self.table(test.args["query"].this), new_alias()
        is_negated = type(test.parent) is exp.Not
        if len(table.schema) != len(values) or is_correlated or is_negated or not _null_is_false(test):
            refuse(test)
        pairs = (_as_keys(*pair, test) for pair in zip(values, table.values(alias), strict=True))
        condition = " AND ".join(f"{value.sql} = {other.sql}" for value, other in pairs)
        return Value(f"(EXISTS (FROM ({table.text}) AS {alias} WHERE {condition}))", BOOLEAN)


def _as_keys(value: Value, other: Value, test: Any) -> list[Value]:
    types = {value.type, other.type}
    # As in a join, the plan decides whether text that does not fit is ever read.
    if NULL in types or (STRING in types and len(types) > 1):
        refuse(test)
    keys = unify([value, other], test)
    check_equatable(keys[0], test)
    return keys


def _null_is_false(test: Any) -> bool:
    """Elsewhere Spark may give false for null."""
    node = test.parent if type(test.parent) is exp.Not else test
    while type(node.parent) in (exp.And, exp.Or, exp.Paren):
        node = node.parent
    return type(node.parent) in (exp.Where, exp.Having) or (
        type(node.parent) is exp.If and node.arg_key == "this" and not node.parent.parent.args.get("this")  # type: ignore[union-attr]
    )


@rule(exp.Subquery, parts="this", forms=["(SELECT {MIN|MAX}({0}) FROM t)", "(SELECT {0} FROM t WHERE id = {3|99})"])
def _scalar(of: Expressions, node: exp.Subquery) -> Value:
    table, _ = (of.subqueries or refuse(node)).table(node.this, "distinct")
    return Value(f"({table.unsorted().text})", table.values("")[0].type) if len(table.schema) == 1 else refuse(node)


@rule(exp.Exists, parts="this", forms=["{|NOT }EXISTS (SELECT 1 FROM t WHERE {0})"])
def _exists(of: Expressions, node: exp.Exists) -> Value:
    table, is_correlated = (of.subqueries or refuse(node)).table(node.this)
    return refuse(node) if is_correlated and table.has_one_row else Value(f"(EXISTS ({table.text}))", BOOLEAN)
