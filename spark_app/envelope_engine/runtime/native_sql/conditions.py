"""WHERE and HAVING, which may hold subqueries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native_sql.aggregates import AGGREGATES
from envelope_engine.runtime.native_sql.coercion import comparable
from envelope_engine.runtime.native_sql.operators import subject
from envelope_engine.runtime.native_sql.rules import Expressions, Value, name_of, only, refuse
from envelope_engine.runtime.native_sql.scopes import Named, Table
from envelope_engine.runtime.native_types import DOUBLE

ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Paren, exp.Alias)


@dataclass
class Outer:
    """The columns that a subquery's WHERE may take from the query around it, and the references that it made."""

    scope: Sequence[Named] = ()
    used: list[exp.Column] = field(default_factory=list)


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
    query: Callable[[Any, Outer], Table]
    alias: Callable[[], str]
    scope: Sequence[Named] = ()

    def rewrite(self, node: Any, of: Expressions) -> str:
        if type(node) is exp.Paren and type(node.this) in (exp.Column, exp.Boolean, exp.Null):
            refuse(node)  # Spark reads `FROM t WHERE (a)` as an alias with a list of columns.
        return " AND ".join(self._conjunct(each, of) for each in conjuncts(node))

    def _conjunct(self, node: Any, of: Expressions) -> str:
        is_negated = type(node) is exp.Not
        test = node.this if is_negated else node
        if type(test) is exp.Exists and not of.may_aggregate:
            only(test, "this")
            table, outer = self._subquery(test.this)
            if not outer.used or table.has_one_row:
                refuse(test)
            return f"{'NOT ' * is_negated}EXISTS ({table.text})"
        if type(test) is exp.In and test.args.get("query") and not of.may_aggregate:
            return self._among(test, subject(of, test), is_negated)
        return of.condition(node)

    def _subquery(self, node: Any) -> tuple[Table, Outer]:
        outer = Outer(self.scope)
        table = self.query(node, outer)
        if table.order or (outer.used and any(map(node.args.get, ("group", "having", "distinct", "with_")))):
            refuse(node)
        return table, outer

    def _among(self, test: exp.In, value: Value, is_negated: bool) -> str:
        only(test, "this", "query")
        only(test.args["query"], "this")
        (table, outer), alias = self._subquery(test.args["query"].this), self.alias()
        if outer.used or len(table.schema) != 1 or table.schema[0].dataType != value.type or value.type == DOUBLE:
            refuse(test)
        if not test.this.find(exp.Column):
            refuse(test)
        equal = " = ".join(comparable(value, Value(f"{alias}.c0", value.type), test))
        found = f"EXISTS (SELECT 1 FROM ({table.text}) AS {alias} WHERE {equal})"
        if not is_negated:
            return found
        # With a null on either side the answer is unknown, unless there are no rows at all.
        known = "CASE WHEN count(*) = 0 THEN 2 WHEN count(*) = count(c0) THEN 1 ELSE 0 END"
        needed = f"CASE WHEN {value.sql} IS NULL THEN 1 ELSE 0 END"
        return f"NOT {found} AND (SELECT {known} FROM ({table.text}) AS {self.alias()}) > {needed}"

    def scalar(self, node: exp.Subquery) -> Value:
        table, outer = self._subquery(node.this)
        if not table.has_one_row or len(table.schema) != 1:
            refuse(node)
        if outer.used:
            # Sail joins such a subquery by groups, and a row with no group gets null.
            equalities = [each for each in conjuncts(node.this.args["where"].this) if type(each) is exp.EQ]
            pairs = [(each.this, each.expression) for each in equalities]
            joined = [one for pair in pairs for one, other in (pair, pair[::-1]) if _is_own(other, outer)]
            if not _is_null_without_rows(node.this.expressions[0]) or {*map(id, outer.used)} - {*map(id, joined)}:
                refuse(node)
        return Value(f"({table.text})", table.schema[0].dataType)


def _is_own(node: Any, outer: Outer) -> bool:
    return type(node) is exp.Column and all(node is not used for used in outer.used)


def _is_null_without_rows(node: Any) -> bool:
    if isinstance(node, ARITHMETIC):
        return any(map(_is_null_without_rows, node.iter_expressions()))
    return name_of(node) in AGGREGATES.keys() - {"COUNT"}
