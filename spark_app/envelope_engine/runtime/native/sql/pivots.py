"""PIVOT and UNPIVOT."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.aggregates import is_aggregate
from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.coercion import unify_strictly
from envelope_engine.runtime.native.sql.grouping import Grouping
from envelope_engine.runtime.native.sql.groups import Groups
from envelope_engine.runtime.native.sql.rules import Expressions, Value, only, refuse, text_literal
from envelope_engine.runtime.native.sql.scopes import Named, Scope
from envelope_engine.runtime.native.sql.tables import Relation, projection, schema_of
from envelope_engine.runtime.native.types import BOOLEAN, DATE, INTEGERS, STRING, is_number

# What sqlglot notes besides what was written.
NOTES = ("columns", "pivot_column_naming")


def pivoted(node: Any, scope: Scope, rows: str) -> Relation:
    """`rows` is a FROM clause."""
    only(node, "expressions", "fields", "unpivot", "include_nulls", *NOTES)
    [choice] = node.fields if len(node.fields) == 1 else refuse(node)
    columns, rows = (_unpivot if node.unpivot else _pivot)(node, choice, scope, rows)
    schema = schema_of((each.name for each in columns), (each.value.type for each in columns))
    text = f"SELECT {', '.join(projection(each.value.sql for each in columns))}{rows}"
    if node.unpivot and not node.args.get("include_nulls"):
        text = f"SELECT * FROM ({text}) WHERE c{len(columns) - 1} IS NOT NULL"
    return Relation(text, schema, is_costly=True)


def _others(scope: Scope, used: Sequence[exp.Column]) -> list[Named]:
    values = set(map(scope.resolve, used))
    return [named for named in scope if named.value not in values and not named.is_hidden]


def _pivot(node: exp.Pivot, choice: exp.In, scope: Scope, rows: str) -> tuple[list[Named], str]:
    calls = [each.unalias() for each in node.expressions]
    if type(choice.this) is not exp.Column or not all(map(is_aggregate, calls)):
        refuse(node)
    key = scope.resolve(choice.this)
    kept = _others(scope, [choice.this, *(column for call in calls for column in call.find_all(exp.Column))])
    groups = Groups(scope, Grouping([exp.column(each.name, each.table or None) for each in kept]))
    columns = [Named("", each.name, groups.key_for(each.value, node)) for each in kept]
    for given in choice.expressions:
        literal = Expressions(refuse)(given.unalias())
        # Spark names a column after the value as it was written.
        name = given.alias or literal.literal
        if name is None or key.type not in (STRING, DATE, BOOLEAN, *INTEGERS):
            refuse(node)
        matches = f"{key.sql} IS NOT DISTINCT FROM {cast(literal, key.type, node).sql}"
        own = groups.filtered(matches)
        values = [Expressions(refuse, groups=own)(call) for call in calls]
        if all(is_number(value.type) or value.type == BOOLEAN for value in values):  # Then even a count may be null.
            values = [Value(f"CASE WHEN {own.aggregate('count', '*')} > 0 THEN {v.sql} END", v.type) for v in values]
        for item, value in zip(node.expressions, values, strict=True):
            columns.append(Named("", f"{name}_{item.alias or refuse(node)}" if calls[1:] else name, value))
    return columns, groups.source(rows)


def _unpivot(node: exp.Pivot, choice: exp.In, scope: Scope, rows: str) -> tuple[list[Named], str]:
    given: list[Any] = [each.unalias() for each in choice.expressions]
    names = [choice.this, *node.expressions]
    if [type(each) for each in names] != [exp.Identifier] * 2 or any(type(each) is not exp.Column for each in given):
        refuse(node)
    values = unify_strictly(list(map(scope.resolve, given)), node)
    labels = (text_literal(each.alias or each.name) for each in choice.expressions)
    made = [
        Named("", names[0].name, Value(f"unnest([{', '.join(labels)}])", STRING)),
        Named("", names[1].name, Value(f"unnest([{', '.join(value.sql for value in values)}])", values[0].type)),
    ]
    return [*_others(scope, given), *made], rows
