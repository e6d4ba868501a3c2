"""PySpark's DataFrame, as far as components use it. Each call is a small query, which passes the same rules."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, cast

from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType
from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.functions import Column, as_column, call, lit, named, ordering
from envelope_engine.runtime.native.sql import translate
from envelope_engine.runtime.native.sql.generators import is_generator
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.types import is_nested

JOINS = {"inner": ("", ""), "left": ("LEFT", ""), "right": ("RIGHT", ""), "full": ("FULL", "")}
JOINS |= {"left_semi": ("LEFT", "SEMI"), "left_anti": ("LEFT", "ANTI")}
OTHER_NAMES = {"outer": "full", "semi": "left_semi", "anti": "left_anti"}
ALL = Column(exp.Star())


def _select(table: str, columns: Sequence[Column | str] = (ALL,), **clauses: object) -> exp.Select:
    items = [
        each.node
        if type(each.node) in (exp.Star, exp.Aliases) or (is_generator(each.node) and not each.name)
        else exp.Alias(this=each.node, alias=exp.Identifier(this=each.name))
        for each in map(as_column, columns)
    ]
    return exp.Select(expressions=items, from_=exp.From(this=_table(table)), **clauses)


def _union() -> exp.Union:
    return exp.Union(this=_select("this"), expression=_select("other"), distinct=False)


def _table(name: str) -> exp.Table:
    return exp.Table(this=exp.Identifier(this=name))


@dataclass(frozen=True, eq=False)
class Frame:
    database: Database
    table: Relation

    @property
    def schema(self) -> StructType:
        return self.table.schema

    @property
    def columns(self) -> list[str]:
        return self.schema.fieldNames()

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def _derived(self, tree: exp.Expr, other: "Frame | None" = None) -> "Frame":
        return Frame(self.database, translate(tree, {"this": self.table, "other": (other or self).table}))

    def select(self, *columns: Column | str) -> "Frame":
        return self._derived(_select("this", columns))

    def agg(self, *aggregates: Column) -> "Frame":
        return self.select(*aggregates)

    def where(self, condition: Column) -> "Frame":
        return self._derived(_select("this", where=exp.Where(this=condition.node)))

    def withColumns(self, columns: Mapping[str, Column]) -> "Frame":
        added = {name.lower(): value.alias(name) for name, value in columns.items()}
        kept = [added.pop(name.lower()) if name.lower() in added else named(name) for name in self.columns]
        return self.select(*kept, *added.values())

    def withColumn(self, name: str, value: Column) -> "Frame":
        return self.withColumns({name: value})

    def drop(self, *names: str) -> "Frame":
        dropped = set(map(str.lower, names))
        return self.select(*(named(name) for name in self.columns if name.lower() not in dropped))

    def toDF(self, *names: str) -> "Frame":
        return Frame(self.database, self.table.renamed(names))

    def distinct(self) -> "Frame":
        return self._derived(_select("this", distinct=exp.Distinct()))

    def orderBy(self, *keys: Column | str) -> "Frame":
        return self._derived(_select("this", order=ordering(list(map(as_column, keys)))))

    def limit(self, rows: int) -> "Frame":
        return Frame(self.database, self.table.first(rows))

    def groupBy(self, *keys: Column | str) -> "Grouped":
        return Grouped(self, list(map(as_column, keys)))

    def join(self, other: "Frame", on: Column | Sequence[Any], how: str) -> "Frame":
        """On conditions, or on the names of columns that both have."""
        plain = (
            re.sub("(?<=left|full)_?outer|(?<=right)_?outer", "", how.lower())
            .replace("lefts", "left_s")
            .replace("lefta", "left_a")
        )
        if (plain := OTHER_NAMES.get(plain, plain)) not in JOINS:
            raise NeedsSpark(f"a component's {how} join")
        (side, kind), on = JOINS[plain], [on] if isinstance(on, Column) else on
        names = [exp.Identifier(this=each) for each in on if isinstance(each, str)]
        join = exp.Join(
            this=_table("other"), on=None if names else reduce(and_, on).node, using=names, side=side, kind=kind
        )
        return self._derived(_select("this", joins=[join]), other)

    def union(self, other: "Frame") -> "Frame":
        """In any order."""
        this, other = (Frame(self.database, each.table.unsorted()) for each in (self, other))
        return this._derived(_union(), other)

    def unionByName(self, other: "Frame") -> "Frame":
        if len(other.schema) != len(self.schema):
            raise NeedsSpark("a union of different columns")
        return self._derived(_union(), other.select(*map(named, self.columns)))

    def _as_it_is(self, *_: object) -> "Frame":
        return self

    # They only say how Spark is to spread the rows.
    hint = coalesce = repartition = _as_it_is

    def collect(self) -> list[Any]:
        if any(is_nested(field.dataType) for field in self.schema):
            raise NeedsSpark("nested values on the driver")
        row = Row(*self.columns)
        return [row(*each) for each in self.database.rows(self.table.select(v.sql for v in self.table.values("r")))]

    def take(self, rows: int) -> list[Any]:
        return self.limit(rows).collect()

    def count(self) -> int:
        return int(self.agg(call("COUNT", ALL)).collect()[0][0])

    def isEmpty(self) -> bool:
        return not self.select(lit(1)).take(1)


@dataclass(frozen=True)
class Grouped:
    rows: Frame
    keys: Sequence[Column]

    def agg(self, *aggregates: Column) -> Frame:
        group = exp.Group(expressions=[exp.Literal.number(index + 1) for index in range(len(self.keys))])
        return self.rows._derived(_select("this", [*self.keys, *aggregates], group=group))

    def count(self) -> Frame:
        return self.agg(call("COUNT", ALL).alias("count"))


def rows_of(database: Database, relation: Relation) -> DataFrame:
    return cast(DataFrame, Frame(database, relation))


def relation_of(rows: DataFrame) -> Relation:
    return cast(Frame, rows).table
