"""Text to typed values, as column expressions. CSV columns, translators and number metrics share it.

A cast alone is too lenient: Spark reads `12D` as 12.0 and `05:58` as a time today, and rounds surplus decimals.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.core.spellings import BOOLEAN, DATE, FLOATING, INTEGER, TIMESTAMP
from envelope_engine.runtime.expressions import F, with_short_cut


@dataclass(frozen=True)
class Formats:
    """Spark datetime patterns, tried in order. With none, ISO 8601."""

    dates: Sequence[str] = ()
    timestamps: Sequence[str] = ()


ISO_8601 = Formats()


def matches(text: Column, pattern: str) -> Column:
    return text.rlike(rf"\A *(?:{pattern}) *\z")


def convert(text: Column, to: T.DataType, formats: Formats = ISO_8601) -> Column:
    """Null where the text does not fit the type."""
    if isinstance(to, T.StringType | T.BinaryType):
        return text.cast(to)
    patterns = formats.dates if isinstance(to, T.DateType) else formats.timestamps
    if patterns and isinstance(to, T.DateType | T.TimestampType):
        return F.coalesce(*(F.try_to_timestamp(F.trim(text), F.lit(pattern)) for pattern in patterns)).cast(to)
    value = F.trim(text)
    if isinstance(to, T.DateType):
        value = F.split_part(F.replace(value, F.lit("T"), F.lit(" ")), F.lit(" "), F.lit(1))
    fits = matches(text, _pattern(to))
    if isinstance(to, T.IntegralType | T.DoubleType | T.FloatType):
        fits = _is_bare_number(text, to) | fits
    typed = F.when(fits, value.try_cast(to))
    return with_short_cut(typed, "as_printed", text, to) if isinstance(to, T.IntegralType) else typed


def _is_bare_number(text: Column, to: T.DataType) -> Column:
    """Spares most numbers the pattern. A cast of such text is strict, hexadecimal fractions like 0x1p3 aside."""
    bare = F.ascii(text).between(ord("+"), ord("9")) & F.ascii(F.substring(text, -1, 1)).between(ord("0"), ord("9"))
    return bare if isinstance(to, T.IntegralType) else bare & ~text.contains("x") & ~text.contains("X")


def does_not_fit(text: Column, value: Column) -> Column:
    """Blank text is a missing value, not a wrong one."""
    return value.isNull() & F.coalesce(F.trim(text) != "", F.lit(False))


def _pattern(to: T.DataType) -> str:
    match to:
        case T.IntegralType():
            return INTEGER
        case T.DecimalType(scale=0):
            return rf"{INTEGER}(?:\.0*)?"
        case T.DecimalType():
            return rf"[+-]?(?:[0-9]+\.?|[0-9]*\.[0-9]{{1,{to.scale}}}0*)"
        case T.FractionalType():
            return FLOATING
        case T.BooleanType():
            return BOOLEAN
        case T.DateType():
            # Spreadsheets save a date with midnight after it.
            return rf"{DATE}(?:[T ]00:00(?::00(?:\.0+)?)?Z?)?"
        case T.TimestampType() | T.TimestampNTZType():
            return TIMESTAMP
    raise RunError(f"text cannot be read as {to.simpleString()}; use a flat type")


def from_joda(pattern: str) -> str:
    """A Joda datetime pattern as Spark spells it."""

    def respell(letters: re.Match[str]) -> str:
        if letters[0].startswith("Z"):
            return "VV" if len(letters[0]) > 2 else "[XXX][XX][X]"
        return letters[0].lower() if letters[0].startswith("Y") else letters[0]

    return re.sub(r"'[^']*'|Y+|Z+", respell, pattern)
