"""`infer-schema` for CSV, in one pass. Unlike Spark's, it keeps leading zeros, long numbers and times of day."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine import conversion
from envelope_engine.columns import aggregate, column
from envelope_engine.expressions import F

WHOLE = "-?(?:0|[1-9][0-9]*)"
# A double holds 15 digits of a whole number exactly.
REAL = r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?|NaN|-?Inf(?:inity)?"
CANDIDATES: list[T.DataType] = [
    T.IntegerType(),
    T.LongType(),
    T.DecimalType(38, 0),
    T.DoubleType(),
    T.BooleanType(),
    T.DateType(),
    T.TimestampType(),
]
BIT = {kind: 1 << index for index, kind in enumerate(CANDIDATES)}
INT, LONG, DECIMAL, DOUBLE, BOOLEAN, DATE, TIMESTAMP = BIT.values()
# Further bits: it is a number in some country's spelling, it stands for a missing value, and it does not.
NUMERAL, ONLY_GAPS, NO_GAPS = (1 << index for index in range(len(CANDIDATES), len(CANDIDATES) + 3))
SEPARATED = "-?(?:[1-9][0-9]{0,2}(?:[.,'][0-9]{3})+(?:[.,][0-9]+)?|[0-9]+,[0-9]+)"
# What people and spreadsheets write for a missing value.
GAPS = sorted(
    spelt
    for words in (
        "n/a|na|n.a.|n/d|n.d.|k.a.|null|(null)|<null>|none|nil|nan|nat|missing|unknown|undefined|not available|tbd",
        "-|--|---|\u2013|\u2014|.|..|...|?|??|\\n|error|#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#error!|#nv|#wert!",
    )
    for word in words.split("|")
    for spelt in {word, word.upper(), word.title(), word.capitalize()}
)
LIKE_A_DATE = r"(?:\d{1,4}[-/.]\d{1,2}[-/.]|\d{1,2}[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}(?:[ T].*)?"


def why_it_stays_text(values: Sequence[str]) -> str | None:
    """For values that people read as dates, but whose meaning would be a guess."""
    if values and all(re.fullmatch(LIKE_A_DATE, value.strip()) for value in values):
        return f"although values like '{values[0]}' look like dates; set date-format or timestamp-format"
    return None


@dataclass(frozen=True)
class Inferred:
    """What all of a column's values have in common."""

    bits: int

    @property
    def _first_fit(self) -> T.DataType | None:
        return next((kind for kind in CANDIDATES if self.bits & BIT[kind]), None)

    @property
    def type(self) -> T.DataType:
        return (self.bits & NO_GAPS and self._first_fit) or T.StringType()

    @property
    def is_text(self) -> bool:
        """Whatever further rows hold."""
        return not (self._first_fit or self.bits & NUMERAL)

    @property
    def has_separators(self) -> bool:
        return bool(self.bits & NUMERAL and not self._first_fit)

    @property
    def has_gaps(self) -> bool:
        """Among values that would otherwise have a type."""
        return bool(self._first_fit and not self.bits & (NO_GAPS | ONLY_GAPS))


def infer(rows: DataFrame, numbers: Mapping[str, Column], formats: conversion.Formats) -> dict[str, Inferred]:
    """For each column that has values. `numbers` gives its text with numbers respelt."""
    asked = [(F.bit_and, _fitting_types(column(name), number, formats)) for name, number in numbers.items()]
    return {
        name: Inferred(bits) for name, bits in zip(numbers, aggregate(rows, asked), strict=True) if bits is not None
    }


def is_gap(text: Column) -> Column:
    return F.trim(text).isin(*GAPS)


def _fitting_types(text: Column, number: Column, formats: conversion.Formats) -> Column:
    trimmed = F.trim(number)
    digits = F.length(F.replace(trimmed, F.lit("-"), F.lit("")))
    whole = (
        F.when(trimmed.try_cast("int").isNotNull(), INT | LONG | DECIMAL | DOUBLE)
        .when(digits <= 15, LONG | DECIMAL | DOUBLE)
        .when(trimmed.try_cast("bigint").isNotNull(), LONG | DECIMAL)
        .when(digits <= 38, DECIMAL)
        .otherwise(0)
    )
    date, timestamp = (
        F.when(conversion.convert(text, kind, formats).isNotNull(), BIT[kind]).otherwise(0) for kind in CANDIDATES[-2:]
    )
    return (
        F.when(text.isNull() | (trimmed == ""), F.lit(None).cast("int"))
        .when(conversion.matches(number, WHOLE), whole + (NUMERAL | NO_GAPS))
        .when(conversion.matches(number, REAL), DOUBLE | NUMERAL | NO_GAPS)
        .when(conversion.matches(text, conversion.BOOLEAN), BOOLEAN | NO_GAPS)
        .when(is_gap(text), NO_GAPS - 1)
        .when(conversion.matches(text, SEPARATED), NUMERAL | NO_GAPS)
        .otherwise(date + timestamp + NO_GAPS)
    )
