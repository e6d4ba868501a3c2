"""`infer-schema` for CSV, in one pass. Unlike Spark's, it keeps leading zeros, long numbers and times of day."""

import re
from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine import conversion
from envelope_engine.columns import aggregate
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
AMBIGUOUS = {
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]|\d{1,2}[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}(?:[ T].*)?": (
        "although values like '{}' look like dates; set date-format or timestamp-format"
    ),
    r"-?\d+(?:\.\d{3})*(?:,\d+)*(?:\.\d+)?": "since values like '{}' have a decimal comma or a thousands separator",
}


def why_it_stays_text(values: Sequence[str]) -> str | None:
    """For values that people read as dates or numbers, but whose meaning would be a guess."""
    for pattern, hint in AMBIGUOUS.items():
        marked = [value for value in values if re.search("[-/., ]", value.strip(" -"))]
        if marked and all(re.fullmatch(pattern, value.strip()) for value in values):
            return hint.format(marked[0])
    return None


def infer_types(rows: DataFrame, texts: Mapping[str, Column], formats: conversion.Formats) -> dict[str, T.DataType]:
    """For each column that has values, the first type that they all fit."""
    common = aggregate(rows, [(F.bit_and, _fitting_types(text, formats)) for text in texts.values()])
    return {
        name: next((kind for kind in CANDIDATES if bits & BIT[kind]), T.StringType())
        for name, bits in zip(texts, common, strict=True)
        if bits is not None
    }


def _fitting_types(text: Column, formats: conversion.Formats) -> Column:
    trimmed = F.trim(text)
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
        .when(conversion.matches(text, WHOLE), whole)
        .when(conversion.matches(text, REAL), DOUBLE)
        .when(conversion.matches(text, conversion.BOOLEAN), BOOLEAN)
        .otherwise(date + timestamp)
    )
