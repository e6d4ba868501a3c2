"""SELECT and UNION."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from pyspark.sql.types import StructField, StructType
from sqlglot import exp

from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_sql.coercion import comparable, sort_direction, sortable, unify
from envelope_engine.runtime.native_sql.conditions import Conditions, Outer
from envelope_engine.runtime.native_sql.rules import Expressions, Value, only, refuse, rule, unless
from envelope_engine.runtime.native_sql.scopes import (
    Named,
    Table,
    find,
    not_constant,
    output_for,
    outputs_of,
    projection,
    sort_keys,
    unambiguous,
)
from envelope_engine.runtime.native_types import DOUBLE

JOINS = {
    **{("", kind): "JOIN" for kind in ("", "INNER")},
    **{(side, kind): f"{side} JOIN" for side in ("LEFT", "RIGHT", "FULL") for kind in ("", "OUTER")},
    **{(side, kind): f"LEFT {kind} JOIN" for side in ("", "LEFT") for kind in ("SEMI", "ANTI")},
}
Tables = Mapping[str, Table]


@rule(exp.Subquery, parts="this", forms=[])
def _scalar(of: Expressions, node: exp.Subquery) -> Value:
    return of.subquery(node)


class Queries:
    def __init__(self) -> None:
        self._numbers = count()

    def alias(self) -> str:
        return f"t{next(self._numbers)}"

    def query(self, node: Any, tables: Tables, outer: Outer | None = None) -> Table:
        if with_clause := node.args.get("with_"):
            only(with_clause, "expressions")
            if len({cte.alias.lower() for cte in with_clause.expressions}) < len(with_clause.expressions):
                refuse(with_clause)
            for cte in with_clause.expressions:
                only(cte, "this", "alias")
                tables = {**tables, cte.alias.lower(): _renamed(self._subquery(cte.this, tables), cte)}
        if type(node) is exp.Union:
            return self._union(node, tables)
        return self._select(node, tables, outer or Outer()) if type(node) is exp.Select else refuse(node)

    def _subquery(self, node: Any, tables: Tables) -> Table:
        inner = self.query(node, tables)
        return replace(inner, text=f"({inner.text})")

    def _union(self, node: exp.Union, tables: Tables) -> Table:
        only(node, "this", "expression", "with_", "distinct")
        sides = [self._subquery(side, tables) for side in (node.this, node.expression)]
        if len(sides[0].schema) != len(sides[1].schema) or any(side.order for side in sides):
            refuse(node)
        pairs = zip(sides[0].schema, sides[1].schema, strict=True)
        columns = [unify([Value(f"c{i}", field.dataType) for field in pair], node) for i, pair in enumerate(pairs)]
        text = " UNION ALL ".join(
            f"SELECT {projection([pair[index] for pair in columns])} FROM {side.text} AS {self.alias()}"
            for index, side in enumerate(sides)
        )
        if is_distinct := bool(node.args.get("distinct")):
            for pair in columns:
                _key(pair[0], node)
            text = f"SELECT DISTINCT * FROM ({text}) AS {self.alias()}"
        fields = [StructField(name, pair[0].type) for name, pair in zip(sides[0].schema.names, columns, strict=True)]
        return Table(text, StructType(fields), is_costly=is_distinct or any(side.is_costly for side in sides))

    def _select(self, node: exp.Select, tables: Tables, outer: Outer) -> Table:
        only(node, "expressions", "from_", "joins", "where", "group", "having", "order", "limit", "distinct", "with_")
        scope: list[Named] = []

        def own(column: exp.Column) -> Value:
            return find(column, scope) or refuse(column)

        def own_or_outer(column: exp.Column) -> Value:
            if value := find(column, scope):
                return value
            outer.used.append(column)
            return find(column, outer.scope) or refuse(column)

        source, is_costly = self._sources(node, tables, scope, Expressions(own))
        of = Expressions(own, may_aggregate=True, may_window=True)
        outputs = [named for item in node.expressions for named in outputs_of(item, scope, of)]
        text = f"{projection([named.value for named in outputs])}{source}"
        conditions = Conditions(lambda query, around: self.query(query, tables, around), self.alias)
        if where := node.args.get("where"):
            correlating = replace(conditions, scope=scope)
            text += f" WHERE {correlating.rewrite(where.this, Expressions(own_or_outer, correlating.scalar))}"
        if group := node.args.get("group"):
            only(group, "expressions")
            keys = [output_for(key, outputs, scope) or not_constant(key, Expressions(own)) for key in group.expressions]
            text += f" GROUP BY {', '.join(dict.fromkeys(_key(key, group) for key in keys))}"
        if having := node.args.get("having"):
            either = Expressions(lambda name: unambiguous(name, outputs, scope), conditions.scalar, may_aggregate=True)
            text += f" HAVING {conditions.rewrite(having.this, either)}" if group and not of.windows else refuse(having)
        if distinct := node.args.get("distinct"):
            only(distinct)
            for named in outputs:
                _key(named.value, node)
        if outer.used and of.windows:
            refuse(node)
        table = Table(
            f"SELECT {'DISTINCT ' if distinct else ''}{text}",
            StructType([StructField(named.name, named.value.type) for named in outputs]),
            sort_keys(node.args["order"], outputs, of) if node.args.get("order") else (),
            is_costly or of.aggregates or of.windows or bool(group or distinct or node.find(exp.Subquery, exp.Exists)),
            has_one_row=of.aggregates and not group,
        )
        return self._limited(table, node.args["limit"]) if node.args.get("limit") else table

    def _limited(self, table: Table, limit: exp.Limit) -> Table:
        """Which rows come first is Spark's to say, unless the order settles it."""
        only(limit, "expression")
        rows = Expressions(refuse).constant(limit.expression, 1, 10**6)
        if table.has_one_row:
            return table
        keys = (
            f"{sortable(Value(f'c{key.column}', table.schema[key.column].dataType))} "
            f"{sort_direction(key.descending, key.nulls_first)}"
            for key in table.order or refuse(limit)
        )
        order, columns = f"ORDER BY {', '.join(keys)}", ", ".join(f"c{index}" for index in range(len(table.schema)))
        first = f"SELECT * FROM ({table.text}) AS {self.alias()} {order} LIMIT {rows + 1}"
        places = f"row_number() OVER ({order}) AS place, rank() OVER ({order}) AS tied_place"
        kept = unless(f"place > {rows} AND tied_place <= {rows}", "a LIMIT among rows that tie", f"place <= {rows}")
        text = f"SELECT {columns} FROM (SELECT *, {places} FROM ({first}) AS {self.alias()}) AS {self.alias()}"
        return replace(table, text=f"{text} WHERE {kept}", is_costly=True)

    def _sources(self, node: exp.Select, tables: Tables, scope: list[Named], of: Expressions) -> tuple[str, bool]:
        """The FROM clause, and whether it is costly. Its columns join `scope`."""
        if not (first := node.args.get("from_")):
            return "", False
        text, is_costly, scope[:] = self._source(first.this, tables)
        joins = node.args.get("joins") or []
        is_listed = [not (join.side or join.kind or join.args.get("on") or join.args.get("using")) for join in joins]
        if any(is_listed) and not all(is_listed):
            refuse(node)  # How a comma binds beside JOIN depends on Spark's settings.
        for join in joins:
            only(join, "this", "on", "using", "side", "kind")
            right, _, columns = self._source(join.this, tables)
            left, scope[:] = list(scope), [*scope, *columns]
            if (any(is_listed) or (join.side, join.kind) == ("", "CROSS")) and not (
                join.args.get("on") or join.args.get("using")
            ):
                text += f" CROSS JOIN {right}"
                continue
            kind = JOINS.get((join.side, join.kind)) or refuse(join)
            if join.args.get("using") and kind in ("JOIN", "LEFT JOIN") and not join.args.get("on"):
                condition, scope[:] = _using(join, left, columns)
            else:
                condition = of.condition(join.args.get("on") or refuse(join))
            text += f" {kind} {right} ON {condition}"
            if join.kind in ("SEMI", "ANTI"):
                scope[:] = left
        return f" FROM {text}", is_costly or bool(joins)

    def _source(self, node: Any, tables: Tables) -> tuple[str, bool, list[Named]]:
        only(node, "this", "alias")
        if type(node) is exp.Subquery:
            table = self._subquery(node.this, tables)
        elif type(node) is exp.Table and type(node.this) is exp.Identifier and node.name.lower() in tables:
            table = tables[node.name.lower()]
        else:
            refuse(node)
        if table.order:
            raise NeedsSpark("a query that reads sorted rows, whose order Sail would drop")
        alias, fields = self.alias(), enumerate(_renamed(table, node).schema)
        columns = [Named(node.alias_or_name, each.name, Value(f"{alias}.c{n}", each.dataType)) for n, each in fields]
        return f"{table.text} AS {alias}", table.is_costly, columns


def _renamed(table: Table, node: Any) -> Table:
    """By an alias such as `t (a, b)`."""
    if not (alias := node.args.get("alias")) or not alias.columns:
        return table
    if len(alias.columns) != len(table.schema) or any(type(name) is not exp.Identifier for name in alias.columns):
        refuse(node)
    pairs = zip(alias.columns, table.schema, strict=True)
    return replace(table, schema=StructType([StructField(name.name, field.dataType) for name, field in pairs]))


def _using(join: exp.Join, left: Sequence[Named], right: Sequence[Named]) -> tuple[str, list[Named]]:
    """The condition, and the columns in Spark's order: the left side's keys come first."""
    names = [exp.column(name.name) for name in join.args["using"]]
    pairs = [(find(name, left) or refuse(join), find(name, right) or refuse(join)) for name in names]
    if len(set(pairs)) < len(pairs):
        refuse(join)
    keys = [next(named for named in left if named.value == one) for one, _ in pairs]
    others = [replace(named, is_hidden=any(named.value == other for _, other in pairs)) for named in right]
    condition = " AND ".join(" = ".join(comparable(*pair, join)) for pair in pairs)
    return condition, [*keys, *(named for named in left if named not in keys), *others]


def _key(value: Value, node: Any) -> str:
    """Sail would keep NaNs of different bits apart."""
    return refuse(node) if value.type == DOUBLE or value.literal is not None else value.sql
