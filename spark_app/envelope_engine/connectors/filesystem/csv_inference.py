"""`infer-schema` for CSV, in one pass. Unlike Spark's, it keeps leading zeros, long numbers and times of day."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core import spellings
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.session import Session
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import aggregate, column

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
# Planning a column's expression takes as long as running it on many thousands of rows.
MOST_SIDE_BY_SIDE = 100
STACKED = T.StructType().add("place", T.LongType()).add("text", T.StringType())
# From a value's text to that of its number, as Spark spells it.
Respell = Callable[[Column], Column]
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


def infer(
    session: Session, rows: DataFrame, names: Sequence[str], number_in: Respell, formats: conversion.Formats
) -> dict[str, Inferred]:
    """For each of these columns that has values."""
    found: Iterable[Sequence[Any]]
    if len(names) <= MOST_SIDE_BY_SIDE:
        asked = [(F.bit_and, _fitting_types(column(name), number_in(column(name)), formats)) for name in names]
        found = enumerate(aggregate(rows, asked))
    else:
        values = session.transfer.from_batches(
            STACKED, _stacked(session.transfer.batches(rows.select(*map(column, names))))
        )
        bits = F.bit_and(_fitting_types(column("text"), number_in(column("text")), formats))
        found = sorted(values.groupBy("place").agg(bits.alias("bits")).collect())
    return {names[place]: Inferred(bits) for place, bits in found if bits is not None}


def _stacked(batches: Iterable[Any]) -> Iterator[Any]:
    """Each column's different values below one another, so that one expression serves any number of columns."""
    for batch in batches:
        texts = [values.unique().cast(pa.string()) for values in batch.columns]
        places = [pa.repeat(place, len(values)) for place, values in enumerate(texts)]
        yield pa.record_batch([pa.concat_arrays(places), pa.concat_arrays(texts)], STACKED.names)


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
        .when(conversion.matches(text, spellings.BOOLEAN), BOOLEAN | NO_GAPS)
        .when(is_gap(text), NO_GAPS - 1)
        .when(conversion.matches(text, SEPARATED), NUMERAL | NO_GAPS)
        .otherwise(date + timestamp + NO_GAPS)
    )
