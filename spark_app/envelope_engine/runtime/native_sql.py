"""The SQL queries that the native runtime may run.

A query is resolved and typed here by Spark's rules, and written out again with generated names and explicit casts.
So Sail's own name resolution and type coercion never decide a result.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import sqlglot
from pyspark.sql.types import StructField, StructType
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_expressions import Expressions, Value, only, refuse, unify
from envelope_engine.runtime.native_types import DOUBLE, check_schema
from envelope_engine.spec.queries import parse

OPTIONAL_WORDS = {"AS", "ASC", "NULLS", "FIRST", "LAST", "CAST", "(", ")", ";"}
SYNONYMS = {"!=": "<>", "==": "=", "INTEGER": "INT", "LONG": "BIGINT"}
JOINS = {
    ("", ""): "JOIN",
    ("", "INNER"): "JOIN",
    **{(side, kind): f"{side} JOIN" for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")},
}


@dataclass(frozen=True)
class SortKey:
    column: int
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class Table:
    """A view or a subquery whose columns are named c0, c1 and so on."""

    text: str
    schema: StructType
    # The text does not sort. Sail keeps only the sort at the very top of a plan, so the reader adds it.
    order: tuple[SortKey, ...] = ()
    is_costly: bool = False


@dataclass(frozen=True)
class Named:
    table: str
    name: str
    value: Value


def rewrite(query: str, tables: Mapping[str, Table]) -> Table:
    tree = parse(query)
    if tree is None:
        raise NeedsSpark("SQL that only Spark can parse")
    try:
        rewritten = _Queries().query(tree, tables)
        _check_spelling(query, tree)
    except RecursionError:
        raise NeedsSpark("deeply nested SQL") from None
    check_schema(rewritten.schema)
    return rewritten


def _check_spelling(query: str, tree: exp.Expr) -> None:
    """sqlglot also accepts other dialects' spellings, and folds them into one. Only Spark's own come back the same."""

    def words(text: str) -> Counter[str]:
        found = Counter[str]()
        for token in sqlglot.tokenize(text, "spark"):
            written = text[token.start : token.end + 1]
            if token.token_type is TokenType.STRING and written[1:-1] != token.text:
                raise NeedsSpark(f"the SQL string {written}, which has escapes")
            if token.token_type is not TokenType.STRING and token.text.upper() not in OPTIONAL_WORDS:
                found.update(SYNONYMS.get(word, word) for word in token.text.upper().split())
        return found

    original, again = words(query), words(tree.sql(dialect="spark", comments=False))
    if original != again:
        raise NeedsSpark(f"the SQL spelling {' '.join((original - again) or (again - original))}")


class _Queries:
    def __init__(self) -> None:
        self.aliases = count()

    def query(self, node: Any, tables: Mapping[str, Table]) -> Table:
        if with_clause := node.args.get("with_"):
            only(with_clause, "expressions")
            if len({cte.alias.lower() for cte in with_clause.expressions}) < len(with_clause.expressions):
                refuse(with_clause)
            for cte in with_clause.expressions:
                only(cte, "this", "alias")
                only(cte.args["alias"], "this")
                tables = {**tables, cte.alias.lower(): self.subquery(cte.this, tables)}
        if type(node) is exp.Union:
            return self.union_all(node, tables)
        return self.select(node, tables) if type(node) is exp.Select else refuse(node)

    def subquery(self, node: Any, tables: Mapping[str, Table]) -> Table:
        inner = self.query(node, tables)
        return Table(f"({inner.text})", inner.schema, inner.order, inner.is_costly)

    def union_all(self, node: exp.Union, tables: Mapping[str, Table]) -> Table:
        only(node, "this", "expression", "with_")
        sides = [self.subquery(side, tables) for side in (node.this, node.expression)]
        if len(sides[0].schema) != len(sides[1].schema) or any(side.order for side in sides):
            refuse(node)
        pairs = zip(sides[0].schema, sides[1].schema, strict=True)
        columns = [unify([Value(f"c{i}", field.dataType) for field in pair], node) for i, pair in enumerate(pairs)]
        selects = (
            f"SELECT {_projection([pair[index] for pair in columns])} FROM {side.text} AS u{next(self.aliases)}"
            for index, side in enumerate(sides)
        )
        fields = [StructField(name, pair[0].type) for name, pair in zip(sides[0].schema.names, columns, strict=True)]
        return Table(" UNION ALL ".join(selects), StructType(fields), is_costly=any(side.is_costly for side in sides))

    def select(self, node: exp.Select, tables: Mapping[str, Table]) -> Table:
        only(node, "expressions", "from_", "joins", "where", "group", "having", "order", "distinct", "with_")
        scope: list[Named] = []
        of = Expressions(lambda column: _find(column, scope) or refuse(column))
        source, is_costly = self.sources(node, tables, scope, of)
        outputs = [named for item in node.expressions for named in _outputs(item, scope, of)]
        text = f"{_projection([named.value for named in outputs])}{source}"
        if where := node.args.get("where"):
            text += f" WHERE {of.condition(where.this)}"
        if group := node.args.get("group"):
            only(group, "expressions")
            keys = [_output_for(key, outputs, scope) or _not_constant(key, of) for key in group.expressions]
            text += f" GROUP BY {', '.join(dict.fromkeys(_key(key, group) for key in keys))}"
        if having := node.args.get("having"):
            either = Expressions(lambda column: _unambiguous(column, outputs, scope))
            text += f" HAVING {either.condition(having.this)}" if group else refuse(having)
        if distinct := node.args.get("distinct"):
            only(distinct)
            for named in outputs:
                _key(named.value, node)
        text = f"SELECT {'DISTINCT ' if distinct else ''}{text}"
        order = _sort_keys(node.args["order"], outputs, of) if node.args.get("order") else ()
        schema = StructType([StructField(named.name, named.value.type) for named in outputs])
        return Table(text, schema, order, is_costly or of.aggregates or bool(group or distinct))

    def sources(
        self, node: exp.Select, tables: Mapping[str, Table], scope: list[Named], of: Expressions
    ) -> tuple[str, bool]:
        """The FROM clause, and whether it is costly. Its columns join `scope`."""
        if not (first := node.args.get("from_")):
            return "", False
        text, is_costly = self.source(first.this, tables, scope)
        for join in node.args.get("joins") or []:
            only(join, "this", "on", "side", "kind")
            kind = JOINS.get((join.side, join.kind)) or refuse(join)
            text += f" {kind} {self.source(join.this, tables, scope)[0]}"
            text += f" ON {of.condition(join.args.get('on') or refuse(join))}"
            is_costly = True
        return f" FROM {text}", is_costly

    def source(self, node: Any, tables: Mapping[str, Table], scope: list[Named]) -> tuple[str, bool]:
        only(node, "this", "alias")
        if node.args.get("alias"):
            only(node.args["alias"], "this")
        if type(node) is exp.Subquery:
            table = self.subquery(node.this, tables)
        elif type(node) is exp.Table and type(node.this) is exp.Identifier and node.name.lower() in tables:
            table = tables[node.name.lower()]
        else:
            refuse(node)
        if table.order:
            raise NeedsSpark("a query that reads sorted rows, whose order Sail would drop")
        alias = f"t{next(self.aliases)}"
        for index, field in enumerate(table.schema):
            scope.append(Named(node.alias_or_name, field.name, Value(f"{alias}.c{index}", field.dataType)))
        return f"{table.text} AS {alias}", table.is_costly


def _projection(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{index}" for index, value in enumerate(values))


def _find(column: exp.Column, among: Sequence[Named]) -> Value | None:
    if type(column.this) is not exp.Identifier:
        refuse(column)
    found = [
        named.value
        for named in among
        if named.name.lower() == column.name.lower() and column.table.lower() in ("", named.table.lower())
    ]
    return refuse(column) if len(found) > 1 else next(iter(found), None)


def _outputs(item: Any, scope: Sequence[Named], of: Expressions) -> list[Named]:
    if item.is_star:
        star = item if type(item) is exp.Star else item.this
        only(star)
        table = item.table.lower() if type(item) is exp.Column else ""
        return [Named("", n.name, n.value) for n in scope if table in ("", n.table.lower())] or refuse(item)
    if type(item) is exp.Alias:
        return [Named("", item.alias, of(item.this))]
    value, column = of(item), item.this if isinstance(item, exp.Cast) else item
    if type(column) is not exp.Column:
        raise NeedsSpark(f"the column {item.sql(dialect='spark')}, which has no alias")
    return [Named("", column.name, value)]


def _output_for(key: Any, outputs: Sequence[Named], scope: Sequence[Named]) -> Value | None:
    """In GROUP BY, a number or a name that no input column has stands for an output."""
    if type(key) is exp.Literal and key.is_int and 1 <= int(key.this) <= len(outputs):
        return outputs[int(key.this) - 1].value
    return _find(key, outputs) if type(key) is exp.Column and not _find(key, scope) else None


def _not_constant(node: Any, of: Expressions) -> Value:
    return of(node) if node.find(exp.Column, exp.Star) else refuse(node)


def _key(value: Value, node: Any) -> str:
    """Sail would keep NaNs of different bits apart."""
    return refuse(node) if value.type == DOUBLE or value.literal is not None else value.sql


def _unambiguous(column: exp.Column, outputs: Sequence[Named], scope: Sequence[Named]) -> Value:
    found = {value for value in (_find(column, outputs), _find(column, scope)) if value}
    return found.pop() if len(found) == 1 else refuse(column)


def _sort_keys(order: exp.Order, outputs: Sequence[Named], of: Expressions) -> tuple[SortKey, ...]:
    """Each key must be one of the outputs: by number, by name or by the same expression."""
    only(order, "expressions")
    values = [named.value for named in outputs]
    either = Expressions(lambda column: refuse(column) if _renamed(column, outputs, of) else of.resolve(column))
    keys = []
    for ordered in order.expressions:
        only(ordered, "this", "desc", "nulls_first")
        value = _output_for(ordered.this, outputs, []) or _not_constant(ordered.this, either)
        column = values.index(value) if value in values else refuse(order)
        keys.append(SortKey(column, bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first"))))
    return tuple(keys)


def _renamed(column: exp.Column, outputs: Sequence[Named], of: Expressions) -> bool:
    output = _find(column, outputs)
    return output is not None and output != of.resolve(column)
