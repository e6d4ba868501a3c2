"""Computes each aggregate that a step's metrics ask for once, and all in one scan unless they are very many."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.spec.formats.limits import MAX_GROUPS

# An aggregate's value, once the scan has run.
Later = Callable[[], Any]
INFINITY = float("inf")
MOST_SHOWN = 40
# Past these, a query takes longer to plan than another scan would. Spark copies each row for each distinct count.
AGGREGATES_A_SCAN, DISTINCT_COUNTS_A_SCAN = 1000, 25


@dataclass(frozen=True)
class ScanValue:
    """An expression over the step's rows. Equal keys mean equal expressions."""

    key: Hashable
    column: Column

    def then(self, name: Hashable, change: Callable[[Column], Column]) -> "ScanValue":
        return ScanValue((self.key, name), change(self.column))


@dataclass(frozen=True)
class MetricSettings:
    """What `quality` says of all metrics."""

    sample_size: int = 1
    skips_non_numbers: bool = False
    counts_nulls_as_empty: bool = False


@dataclass
class _Part:
    """The aggregates of one query, and their inputs."""

    keys: list[Hashable] = field(default_factory=list)
    inputs: set[Hashable] = field(default_factory=set)
    distinct: int = 0


class Scan:
    """Metrics ask it for aggregates first, and read their values once it has run."""

    def __init__(self, context: Context, rows: DataFrame, rules: MetricSettings) -> None:
        self.rules = rules
        self.context = context
        self.session = context.session
        self.rows = rows
        self._inputs: dict[Hashable, tuple[str, Column]] = {}
        self._aggregates: dict[Hashable, Column] = {}
        self._results: dict[Hashable, Any] = {}
        self._scans = [_Part()]
        self._misfits: dict[Hashable, Later] = {}
        # On Spark, each part of an expression is a call to the JVM.
        self.number, self.finite = cache(self._number), cache(self._finite)

    def field(self, name: str) -> T.StructField:
        return find_field(self.rows, name)

    def raw(self, name: str) -> ScanValue:
        return ScanValue(self.field(name).name, column(self.field(name).name))

    def text(self, name: str) -> ScanValue:
        is_text = self.field(name).dataType == T.StringType()
        return self.raw(name) if is_text else self.raw(name).then("text", lambda value: value.cast("string"))

    def _number(self, name: str) -> ScanValue:
        """A double, or null for text that is not a number."""
        kind = self.field(name).dataType
        if kind == T.StringType():
            return self.raw(name).then("number", lambda text: conversion.convert(text, T.DoubleType()))
        if not isinstance(kind, T.NumericType):
            raise RunError(f"the column '{name}' holds {kind.simpleString()}, not numbers")
        # A float's digits, not its bits: 0.1 stays 0.1.
        source = self.text(name) if kind == T.FloatType() else self.raw(name)
        return source.then("number", lambda value: value.cast("double"))

    def _finite(self, name: str) -> ScanValue:
        """Without NaN and infinity, and with 0.0 for -0.0."""
        if isinstance(self.field(name).dataType, T.IntegralType | T.DecimalType):
            return self.number(name)
        return self.number(name).then("finite", lambda number: F.when(F.abs(number) < INFINITY, number + 0.0))

    def ask(self, function: Callable[..., Column], *values: ScanValue, **options: Any) -> Later:
        """Each input becomes a column first, so that it is computed once however many aggregates take it."""
        key = (function, *(value.key for value in values), *options.items())
        if key not in self._aggregates:
            names = [self._inputs.setdefault(v.key, (f"\ue000{len(self._inputs)}", v.column))[0] for v in values]
            self._aggregates[key] = function(*map(F.col, names), **options)
            is_distinct = function is F.count_distinct
            scan = self._scans[-1]
            if len(scan.keys) >= AGGREGATES_A_SCAN or (is_distinct and scan.distinct >= DISTINCT_COUNTS_A_SCAN):
                self._scans.append(scan := _Part())
            scan.keys.append(key)
            scan.inputs.update(value.key for value in values)
            scan.distinct += is_distinct
        return lambda: self._results[key]

    def count(self, value: ScanValue) -> Later:
        return self.ask(F.count, value)

    def count_where(self, condition: ScanValue) -> Later:
        return self.count(condition.then("true", lambda holds: F.when(holds, 1)))

    def misfit(self, name: str, converted: ScanValue) -> Later:
        """One of a text column's values that does not convert, if there is any. Only then does it take a scan."""
        text = self.raw(name)
        values, fitting = self.count(text), self.count(converted)

        def find() -> Any:
            misfits = self.rows.where(conversion.does_not_fit(text.column, converted.column))
            return misfits.agg(F.min(F.substring(text.column, 1, MOST_SHOWN))).collect()[0][0]

        if (name, converted.key) not in self._misfits:
            self._misfits[name, converted.key] = cache(lambda: find() if values() > fitting() else None)
        return self._misfits[name, converted.key]

    def count_rows(self) -> Later:
        return self.count(ScanValue(("rows",), F.lit(1)))

    def run(self) -> None:
        for part in (part for part in self._scans if part.keys):
            needed = (value.alias(name) for key, (name, value) in self._inputs.items() if key in part.inputs)
            named = (self._aggregates[key].alias(f"a{index}") for index, key in enumerate(part.keys))
            self._results |= zip(part.keys, self.rows.select("*", *needed).agg(*named).collect()[0], strict=True)

    def run_by(self, names: Sequence[str]) -> Iterator[str]:
        """In place of `run`. Gives each group's name, while the aggregates have that group's values."""
        keys = [self.text(name).column.alias(f"\ue000key{number}") for number, name in enumerate(names)]
        needed = (value.alias(name) for name, value in self._inputs.values())
        named = (aggregate.alias(f"a{index}") for index, aggregate in enumerate(self._aggregates.values()))
        grouped = self.rows.select("*", *keys, *needed).groupBy(*(f"\ue000key{n}" for n in range(len(names))))
        if len(found := grouped.agg(*named).take(MAX_GROUPS + 1)) > MAX_GROUPS:
            raise RunError(f"{', '.join(names)} makes more than the limit of {MAX_GROUPS:,} groups")
        for row in found:
            self._results = dict(zip(self._aggregates, row[len(names) :], strict=True))
            yield ", ".join(
                f"{name} is null" if key is None else f"{name}={key}" for name, key in zip(names, row, strict=False)
            )
