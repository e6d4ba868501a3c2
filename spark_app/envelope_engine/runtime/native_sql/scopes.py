"""Tables, and finding a column among them as Spark does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql.types import StructType
from sqlglot import exp

from envelope_engine.runtime.native_sql.aggregates import AGGREGATES
from envelope_engine.runtime.native_sql.rules import Expressions, Value, name_of, only, refuse

# Starts the name of a column that only Spark could name. No result may have one.
UNNAMED = "\ue000"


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
    # It aggregates with no groups.
    has_one_row: bool = False


@dataclass(frozen=True)
class Named:
    table: str
    name: str
    value: Value
    # The right side's column of a USING, which only its full name reaches.
    is_hidden: bool = False


def projection(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{index}" for index, value in enumerate(values))


def find(column: exp.Column, among: Sequence[Named]) -> Value | None:
    if type(column.this) is not exp.Identifier:
        refuse(column)
    found = [
        named.value
        for named in among
        if named.name.lower() == column.name.lower()
        and (column.table.lower() == named.table.lower() if column.table else not named.is_hidden)
    ]
    return refuse(column) if len(found) > 1 else next(iter(found), None)


def outputs_of(item: Any, scope: Sequence[Named], of: Expressions) -> list[Named]:
    if type(item) is exp.Star or (type(item) is exp.Column and item.is_star):
        only(item if type(item) is exp.Star else item.this)
        table = item.table.lower() if type(item) is exp.Column else ""
        if table and any(named.is_hidden for named in scope):
            refuse(item)
        found = [Named("", n.name, n.value) for n in scope if table in ("", n.table.lower()) and not n.is_hidden]
        return found or refuse(item)
    if type(item) is exp.Alias:
        return [Named("", item.alias, of(item.this))]
    return [Named("", _default_name(item), of(item))]


def _default_name(item: Any) -> str:
    item = item.unnest() if type(item) is exp.Paren else item
    inner = item.this if isinstance(item, exp.Cast) else item
    if type(inner) is exp.Column:
        return str(inner.name)
    if name_of(item) in AGGREGATES and [type(each) for each in item.expressions] in ([exp.Column], [exp.Star]):
        return f"{item.name.lower()}({'1' if item.expressions[0].is_star else item.expressions[0].name})"
    # Spark names a string after its text, which a query could then refer to.
    return item.name if item.is_string else UNNAMED + str(item.sql(dialect="spark"))


def output_for(key: Any, outputs: Sequence[Named], scope: Sequence[Named]) -> Value | None:
    """In GROUP BY, a number or a name that no input column has stands for an output."""
    if type(key) is exp.Literal and key.is_int and 1 <= int(key.this) <= len(outputs):
        return outputs[int(key.this) - 1].value
    return find(key, outputs) if type(key) is exp.Column and not find(key, scope) else None


def not_constant(node: Any, of: Expressions) -> Value:
    return of(node) if node.find(exp.Column, exp.Star) else refuse(node)


def unambiguous(column: exp.Column, outputs: Sequence[Named], scope: Sequence[Named]) -> Value:
    found = {value for value in (find(column, outputs), find(column, scope)) if value}
    return found.pop() if len(found) == 1 else refuse(column)


def sort_keys(order: exp.Order, outputs: Sequence[Named], of: Expressions) -> tuple[SortKey, ...]:
    """Each key must be one of the outputs: by number, by name or by the same expression."""

    def resolve(column: exp.Column) -> Value:
        value = of.resolve(column)
        return value if find(column, outputs) in (None, value) else refuse(column)

    only(order, "expressions")
    values, either, keys = [named.value for named in outputs], Expressions(resolve, may_aggregate=True), []
    for ordered in order.expressions:
        only(ordered, "this", "desc", "nulls_first")
        value = output_for(ordered.this, outputs, []) or not_constant(ordered.this, either)
        column = values.index(value) if value in values else refuse(order)
        keys.append(SortKey(column, bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first"))))
    return tuple(keys)
