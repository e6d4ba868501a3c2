"""Rules for components alone. A query cannot name them, since their results need not be exactly Spark's."""

from collections.abc import Sequence
from typing import Any

from envelope_engine.runtime.native.sql.aggregates import GROUP_FUNCTIONS, Over, aggregating
from envelope_engine.runtime.native.sql.coercion import as_key
from envelope_engine.runtime.native.sql.from_text import as_printed
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, plain_cast, refuse, rule
from envelope_engine.runtime.native.sql.statistics import collected
from envelope_engine.runtime.native.types import DOUBLE, LONG, NULL, STRING

# No name in a query has a space.
PREFIX = "ENGINE "


@rule(f"{PREFIX}UUID", forms=[])
def _uuid(of: Expressions, node: Any) -> Value:
    return plain_cast("uuid()", STRING)


@rule(f"{PREFIX}RAISE_ERROR", forms=[])
def _failure(of: Expressions, node: Any) -> Value:
    return Value(f"error(coalesce({of.typed(*arguments(node, 1), STRING).sql}, 'null'))", NULL)


@rule(f"{PREFIX}USUAL_VALUE", forms=[])
def _usual_value(of: Expressions, node: Any) -> Value:
    """Text that is known to be a usual spelling, as the type of the second argument."""
    text, example = arguments(node, 2)
    return plain_cast(of.typed(text, STRING).sql, of(example).type)


@rule(f"{PREFIX}AS_PRINTED", forms=[])
def _as_printed(of: Expressions, node: Any) -> Value:
    """The whole number, of the second argument's type, that is printed as this text. Otherwise null."""
    text, example = arguments(node, 2)
    return as_printed(of.typed(text, STRING), of(example).type, lambda _: "NULL")


@aggregating(f"{PREFIX}LAST_KNOWN", forms=[])
def _last_known(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("last_value", f"{values[0].sql} IGNORE NULLS"), values[0].type)


@aggregating(f"{PREFIX}COLLECT_LIST", forms=[])
def _collect(values: Sequence[Value], over: Over, node: Any) -> Value:
    """In any order."""
    return collected(values[0], over)


@aggregating(f"{PREFIX}STDDEV_POP", forms=[])
def _deviation(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("stddev_pop", _doubles(values, node)), DOUBLE)


@aggregating(f"{PREFIX}COVAR_POP", forms=[], takes=(2, 2))
def _covariance(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("covar_pop", _doubles(values, node)), DOUBLE)


def _doubles(values: Sequence[Value], node: Any) -> str:
    return ", ".join(value.sql if value.type == DOUBLE else refuse(node) for value in values)


@aggregating(f"{PREFIX}APPROX_COUNT_DISTINCT", forms=[])
def _distinct(values: Sequence[Value], over: Over, node: Any) -> Value:
    """Exact, since DuckDB's sketch is off by a tenth."""
    return Value(over("count", f"DISTINCT {as_key(values[0], node).sql}"), LONG)


GROUP_FUNCTIONS.add(f"{PREFIX}PERCENTILE_APPROX")


@rule(f"{PREFIX}PERCENTILE_APPROX", forms=[])
def _quantile(of: Expressions, node: Any) -> Value:
    """Exact, since DuckDB's approximation has no bound on its error."""
    groups, (given, fraction) = of.groups or refuse(node), arguments(node, 2)
    value = groups.of_rows(given)
    return Value(groups.quantile(value.sql, float(fraction.name), node), value.type)
