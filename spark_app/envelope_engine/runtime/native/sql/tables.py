"""What a query becomes: a SELECT for DuckDB, with Spark's names and types beside it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.rules import Value, unless
from envelope_engine.runtime.native.types import BOOLEAN, nullable

# A step that is read twice stands twice in its reader's text.
MAX_TEXT = 20_000_000
_numbers = count()


def new_alias() -> str:
    return f"t{next(_numbers)}"


def schema_of(names: Iterable[str], types: Iterable[T.DataType]) -> T.StructType:
    return T.StructType([T.StructField(name, kind) for name, kind in zip(names, types, strict=True)])


def projection(values: Iterable[str], prefix: str = "c") -> list[str]:
    return [f"{sql} AS {prefix}{index}" for index, sql in enumerate(values)]


@dataclass(frozen=True)
class Relation:
    """The columns of `text` are named c0, c1 and so on. If it is sorted, its sort keys follow as s0, s1 and so on."""

    text: str
    schema: T.StructType
    # Each sort key's direction. The text itself does not sort, since most readers need no order.
    order: tuple[str, ...] = ()
    is_costly: bool = False
    # It aggregates with no groups.
    has_one_row: bool = False
    # Some of its rows are sorted, and the keys only keep those in order.
    is_order_arbitrary: bool = False
    # If files' footers tell.
    most_rows: int | None = None

    def __post_init__(self) -> None:
        if len(self.text) > MAX_TEXT:
            raise NeedsSpark("a very long chain of queries")

    def values(self, alias: str) -> list[Value]:
        return [Value(f"{alias}.c{index}", nullable(field.dataType)) for index, field in enumerate(self.schema)]

    def renamed(self, names: Sequence[str]) -> "Relation":
        return replace(self, schema=schema_of(names, (field.dataType for field in self.schema)))

    def unsorted(self) -> "Relation":
        columns = ", ".join(value.sql for value in self.values("r"))
        return replace(self, text=f"SELECT {columns} FROM ({self.text}) AS r", order=()) if self.order else self

    def order_by(self, alias: str) -> str:
        keys = ", ".join(f"{alias}.s{index} {direction}" for index, direction in enumerate(self.order))
        return keys and f" ORDER BY {keys}"

    def select(self, selected: Iterable[str]) -> str:
        """The query for some expressions over `values("r")`, in the rows' order."""
        return f"SELECT {', '.join(selected)} FROM ({self.text}) AS r{self.order_by('r')}"

    def first(self, rows: int) -> "Relation":
        """Any of those that tie."""
        return replace(self, text=f"{self.select(['*'])} LIMIT {rows}", is_costly=True)

    def slice_without_ties(self, skipped: int, rows: int | None) -> "Relation":
        """Where rows tie across one of its ends, only Spark knows which of them it keeps. Unsorted rows all tie."""
        order = self.order_by("r")
        places = f"rank() OVER ({order}) AS first_place, count(*) OVER ({order}) AS last_place"
        ends = [skipped] if rows is None else [skipped, skipped + rows]
        ranked = f"SELECT *, {places} FROM ({(self.first(ends[1] + 1) if ends[1:] else self).text}) AS r"
        is_tie = " OR ".join(f"(first_place <= {end} AND last_place > {end})" for end in ends)
        is_within = f"first_place > {skipped}" + "".join(f" AND last_place <= {end}" for end in ends[1:])
        kept = unless(is_tie, "a LIMIT among rows that tie", is_within, BOOLEAN)
        text = f"SELECT * EXCLUDE (first_place, last_place) FROM ({ranked}) AS r WHERE {kept}"
        return replace(self, text=text, is_costly=True, has_one_row=False)
