"""PySpark's columns, functions and windows, as far as components use them. They build the tree that a query would."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache, partial
from itertools import chain
from typing import Any

from pyspark.sql import Window as SparkWindow
from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import parsing
from envelope_engine.runtime.native.sql.casts import Given
from envelope_engine.runtime.native.sql.engine_only import PREFIX
from envelope_engine.runtime.native.sql.rules import arguments, only
from envelope_engine.runtime.native.sql.windows import OVER_KEYS


def _binary(kind: type[exp.Expr]) -> Callable[["Column", object], "Column"]:
    def build(self: "Column", other: object) -> "Column":
        return _grouped(kind(this=self.node, expression=lit(other).node))

    return build


def _grouped(node: exp.Expr) -> "Column":
    return Column(exp.Paren(this=node))


@dataclass(frozen=True, eq=False)
class Column:
    """Nodes are shared between columns and never changed, so their `parent` means nothing."""

    node: exp.Expr
    # Empty where Spark would make one up.
    name: str = ""
    is_descending: bool = False

    __eq__, __ne__, eqNullSafe = _binary(exp.EQ), _binary(exp.NEQ), _binary(exp.NullSafeEQ)  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = _binary(exp.LT), _binary(exp.LTE), _binary(exp.GT), _binary(exp.GTE)
    __add__, __sub__, __mul__, __truediv__ = _binary(exp.Add), _binary(exp.Sub), _binary(exp.Mul), _binary(exp.Div)
    __mod__, __and__, __or__, rlike = _binary(exp.Mod), _binary(exp.And), _binary(exp.Or), _binary(exp.RegexpLike)

    def __invert__(self) -> "Column":
        return _grouped(exp.Not(this=self.node))

    def __bool__(self) -> bool:
        raise TypeError("a column is neither true nor false")

    def alias(self, *names: str) -> "Column":
        if names[1:]:  # Of a generator.
            return Column(exp.Aliases(this=self.node, expressions=[exp.Identifier(this=name) for name in names]))
        return Column(self.node, names[0])

    def getField(self, name: str) -> "Column":
        return Column(exp.Bracket(this=self.node, expressions=[lit(name).node]), name)

    __getitem__ = getField

    def cast(self, to: T.DataType | str) -> "Column":
        return Column(exp.Cast(this=self.node, to=_data_type(to).copy()), self.name)

    def try_cast(self, to: T.DataType | str) -> "Column":
        return Column(exp.TryCast(this=self.node, to=_data_type(to).copy(), safe=True), self.name)

    def isNull(self) -> "Column":
        return _grouped(exp.Is(this=self.node, expression=exp.Null()))

    def isNotNull(self) -> "Column":
        return ~self.isNull()

    def isin(self, *values: object) -> "Column":
        listed = values[0] if values and isinstance(values[0], list) else values
        return _grouped(exp.In(this=self.node, expressions=[lit(value).node for value in listed]))

    def between(self, low: object, high: object) -> "Column":
        return (self >= low) & (self <= high)

    def contains(self, text: str) -> "Column":
        return call("CONTAINS", self, lit(text))

    def when(self, condition: "Column", value: object) -> "Column":
        return Column(exp.Case(ifs=[*self.node.args["ifs"], exp.If(this=condition.node, true=lit(value).node)]))

    def otherwise(self, value: object) -> "Column":
        return Column(exp.Case(ifs=list(self.node.args["ifs"]), default=lit(value).node))

    def desc(self) -> "Column":
        return replace(self, is_descending=True)

    def over(self, window: "Window") -> "Column":
        keys, order = [key.node for key in window.keys], ordering(window.order)
        return Column(exp.Window(this=self.node, partition_by=keys, order=order, spec=window.frame, over=OVER_KEYS))


@dataclass(frozen=True)
class Window:
    keys: Sequence[Column] = ()
    order: Sequence[Column] = ()
    frame: exp.WindowSpec | None = None

    def orderBy(self, *order: Column | str) -> "Window":
        return replace(self, order=list(map(as_column, order)))

    def rowsBetween(self, start: int, end: int) -> "Window":
        if (start, end) != (SparkWindow.unboundedPreceding, SparkWindow.currentRow):
            raise NeedsSpark("a component's window frame")
        return replace(
            self, frame=exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="CURRENT ROW")
        )


@cache
def _data_type(kind: T.DataType | str) -> exp.DataType:
    if isinstance(kind, str):
        return exp.DataType.build(kind, dialect="spark")
    return exp.DataType(this=exp.DType.UNKNOWN, kind=Given(kind))


def ordering(keys: Sequence[Column]) -> exp.Order | None:
    ordered = [exp.Ordered(this=key.node, desc=key.is_descending, nulls_first=not key.is_descending) for key in keys]
    return exp.Order(expressions=ordered) if ordered else None


def named(name: str) -> Column:
    return Column(exp.Column(this=exp.Identifier(this=name, quoted=True)), name)


def col(written: str) -> Column:
    if written == "*":
        return Column(exp.Star())
    if not (found := re.fullmatch(r"`((?:[^`]|``)+)`|([^`.]+)", written)):
        raise NeedsSpark(f"the column {written}")
    return named(found[2] or found[1].replace("``", "`"))


def as_column(given: Column | str) -> Column:
    return col(given) if isinstance(given, str) else given


def lit(value: object) -> Column:
    match value:
        case Column():
            return value
        case None:
            return Column(exp.Null())
        case bool():
            return Column(exp.Boolean(this=value))
        case str():
            return Column(exp.Literal(this=value, is_string=True))
        case int():
            return Column(exp.Literal(this=str(value), is_string=False))
        case float() if math.isfinite(value):
            return Column(exp.Literal(this=f"{value:.17e}", is_string=False))
        case float():
            return lit(str(value).replace("inf", "Inf").replace("nan", "NaN")).cast("double")
        case Decimal() if value.is_finite():
            return Column(exp.Literal(this=f"{value:f}", is_string=False))
        case datetime() if value.tzinfo:
            return lit(value.astimezone(UTC).replace(tzinfo=None).isoformat()).cast("timestamp")
        case date() if type(value) is date:
            return lit(value.isoformat()).cast("date")
    raise NeedsSpark(f"a constant of type {type(value).__name__}")


def call(name: str, *given: Any) -> Column:
    """As in PySpark, a string names a column."""
    return Column(exp.Anonymous(this=name, expressions=[lit(as_column(each)).node for each in given]))


def _expression(text: str) -> Column:
    if text == "uuid()":
        return call(f"{PREFIX}UUID")
    tree = parsing.parse(f"SELECT {text}\n")
    only(tree, "expressions")
    node = arguments(tree, 1)[0].unalias()
    return _grouped(node) if isinstance(node, exp.Binary | exp.Predicate | exp.Not) else Column(node)


def _struct(*fields: Column | str) -> Column:
    pairs = ((lit(each.name or f"col{number}"), each) for number, each in enumerate(map(as_column, fields), 1))
    return call("NAMED_STRUCT", *chain(*pairs))


def _from_json(text: Column, schema: T.DataType, options: Mapping[str, str]) -> Column:
    kind = _data_type(schema).copy()
    kind.meta["options"] = options
    return call("FROM_JSON", text, Column(kind))


def _with_constants(name: str) -> Callable[..., Column]:
    """For a function whose later arguments are values, and not names of columns."""
    return lambda first, *constants: call(name, first, *map(lit, constants))


def _last(value: Column, ignorenulls: bool = False) -> Column:
    return call(f"{PREFIX}LAST_KNOWN" if ignorenulls else "LAST", value)


# What `envelope_engine.expressions` offers natively. Most take the name and the arguments of a function in SQL.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: partial(call, name.upper())
        for names in (
            "abs ascii coalesce concat floor length md5 nullif replace split_part substring timestamp_micros trim",
            "array explode get greatest hex inline levenshtein lower size timestamp_millis to_json",
            "date_from_unix_date try_to_timestamp unix_millis upper",
            "unix_micros avg bit_and count count_if max min sum lag lead row_number",
        )
        for name in names.split()
    },
    **{
        name: partial(call, PREFIX + name.upper())
        for name in ("raise_error", "stddev_pop", "covar_pop", "collect_list")
    },
    **{name: _with_constants(name.upper()) for name in ("date_format", "regexp_replace", "split", "substring_index")},
    "as_printed": lambda text, kind: call(f"{PREFIX}AS_PRINTED", text, lit(None).cast(kind)),
    "create_map": partial(call, "MAP"),
    "struct": _struct,
    "from_json": _from_json,
    # DuckDB holds no other text.
    "is_valid_utf8": lambda text: call("LENGTH", text) >= 0,
    "col": col,
    "lit": lit,
    "expr": _expression,
    "when": lambda condition, value: Column(exp.Case(ifs=[])).when(condition, value),
    "desc": lambda name: as_column(name).desc(),
    "last": _last,
    "concat_ws": lambda separator, *parts: call("CONCAT_WS", lit(separator), *parts),
    "count_distinct": lambda value: call("COUNT", Column(exp.Distinct(expressions=[as_column(value).node]))),
    "approx_count_distinct": lambda value, error: call(f"{PREFIX}APPROX_COUNT_DISTINCT", value),
    "percentile_approx": lambda value, fraction, accuracy: call(f"{PREFIX}PERCENTILE_APPROX", value, fraction),
    "partitionBy": lambda *keys: Window(list(map(as_column, keys))),
}
