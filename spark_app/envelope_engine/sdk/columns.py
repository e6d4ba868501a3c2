"""Referring to columns by the names that users write, whatever characters they hold."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructField, StructType

from envelope_engine.core.errors import MARK, RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F

# An aggregate function, and the expression that it takes.
Aggregate = tuple[Callable[[Column], Column], Column]


def column(name: str) -> Column:
    return F.col(quoted(name))


def find_field(rows: DataFrame | StructType, name: str) -> StructField:
    """As in Spark SQL, letter case does not matter."""
    schema = rows if isinstance(rows, StructType) else rows.schema
    fields = [field for field in schema.fields if field.name.lower() == name.lower()]
    if len(fields) > 1:
        raise RunError(f"{len(fields)} columns are named '{name}'; rename all but one")
    if not fields:
        raise RunError(f"there is no column '{name}'{suggest(name, schema.names)}")
    return fields[0]


def find_column(rows: DataFrame, name: str) -> Column:
    return column(find_field(rows, name).name)


def find_names(rows: DataFrame, names: Iterable[str]) -> list[str]:
    return [find_field(rows, name).name for name in names]


def refuse_clashes(names: Iterable[str], cure: str) -> None:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise RunError(f"there would be two columns named '{name}'; {cure}")
        seen.add(name.lower())


def raise_in_step(step: str, cause: Column) -> Column:
    """Fails the run in the name of `step`, although rows are computed only when a later step needs them."""
    return F.raise_error(F.concat(F.lit(f"{MARK}{step}{MARK}"), cause, F.lit(MARK)))


def aggregate(rows: DataFrame, aggregates: Sequence[Aggregate]) -> Sequence[Any]:
    """Their values, from one scan."""
    return rows.agg(*(function(value) for function, value in aggregates)).collect()[0]


def refusing(step: str, condition: Column, cause: str, names: Sequence[str]) -> Column:
    """True, or else the run fails and shows the row's values of these fields."""
    texts = (F.coalesce(column(name).cast("string"), F.lit("null")) for name in names)
    shown = F.concat_ws(", ", *(F.concat(F.lit(f"{n} = "), text) for n, text in zip(names, texts, strict=True)))
    return F.when(condition, raise_in_step(step, F.concat(F.lit(f"{cause}: "), shown)).cast("boolean")).otherwise(True)
