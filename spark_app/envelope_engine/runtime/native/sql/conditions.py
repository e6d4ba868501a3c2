"""WHERE and HAVING, which may hold subqueries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.operators import subject
from envelope_engine.runtime.native.sql.rules import Expressions, Value, only, refuse
from envelope_engine.runtime.native.sql.scopes import Scope
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.types import NULL


@dataclass
class Outer:
    """The columns that a subquery's WHERE may take from the query around it, and the references that it made."""

    scope: Scope = field(default_factory=Scope)
    used: list[exp.Column] = field(default_factory=list)

    def beyond(self, own: Scope) -> Callable[[exp.Column], Value]:
        def resolve(column: exp.Column) -> Value:
            if value := own.find(column):
                return value
            self.used.append(column)
            return self.scope.resolve(column)

        return resolve


def conjuncts(node: Any) -> Iterator[Any]:
    if type(node) is exp.And:
        yield from conjuncts(node.this)
        yield from conjuncts(node.expression)
    elif type(node) is exp.Paren:
        yield from conjuncts(node.this)
    else:
        yield node


@dataclass
class Conditions:
    query: Callable[[Any, Outer], Relation]
    scope: Scope = field(default_factory=Scope)

    def rewrite(self, node: Any, of: Expressions) -> str:
        if type(node) is exp.Paren and type(node.this) in (exp.Column, exp.Boolean, exp.Null):
            refuse(node)  # Spark reads `FROM t WHERE (a)` as an alias with a list of columns.
        return " AND ".join(self._conjunct(each, of) for each in conjuncts(node))

    def _conjunct(self, node: Any, of: Expressions) -> str:
        is_negated = type(node) is exp.Not
        test = node.this if is_negated else node
        if type(test) is exp.Exists and not of.groups:
            only(test, "this")
            table, outer = self._subquery(test.this)
            if not outer.used or table.has_one_row:
                refuse(test)
            return f"{'NOT ' * is_negated}EXISTS ({table.text})"
        if type(test) is exp.In and test.args.get("query") and not of.groups:
            return f"{'NOT ' * is_negated}({self._among(test, subject(of, test))})"
        return of.condition(node)

    def _subquery(self, node: Any) -> tuple[Relation, Outer]:
        outer = Outer(self.scope)
        table = self.query(node, outer)
        if outer.used and any(map(node.args.get, ("group", "having", "distinct", "with_", "order", "limit"))):
            refuse(node)
        return table, outer

    def _among(self, test: exp.In, value: Value) -> str:
        only(test, "this", "query")
        only(test.args["query"], "this")
        table, outer = self._subquery(test.args["query"].this)
        if outer.used or [field.dataType for field in table.schema] != [value.type] or value.type == NULL:
            refuse(test)
        return f"{value.sql} IN ({table.unsorted().text})" if test.this.find(exp.Column) else refuse(test)

    def scalar(self, node: exp.Subquery) -> Value:
        table, outer = self._subquery(node.this)
        if not table.has_one_row or len(table.schema) != 1:
            refuse(node)
        if outer.used:
            equalities = [each for each in conjuncts(node.this.args["where"].this) if type(each) is exp.EQ]
            pairs = [(each.this, each.expression) for each in equalities]
            joined = [one for pair in pairs for one, other in (pair, pair[::-1]) if _is_own(other, outer)]
            if {*map(id, outer.used)} - {*map(id, joined)}:
                refuse(node)
        return Value(f"({table.unsorted().text})", table.schema[0].dataType)


def _is_own(node: Any, outer: Outer) -> bool:
    return type(node) is exp.Column and all(node is not used for used in outer.used)
